package move

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/fold"
)

// Update is the way that a scatter combines an element with a new value.
type Update uint8

// The updates. Adding joins strings. For bools it is "or", and subtracting is "exclusive or". Where either value is NaN,
// Min and Max keep the old one, as TensorFlow's scatters do, and MinOrNew and MaxOrNew take the new one, as its segment
// reductions do.
const (
	Assign Update = iota
	Add
	Sub
	Mul
	Div
	Min
	Max
	MinOrNew
	MaxOrNew
)

// Op returns the arithmetic of any update but Assign.
func (how Update) Op() fold.Op {
	return [...]fold.Op{
		Add: fold.Sum, Sub: fold.Minus, Mul: fold.Prod, Div: fold.Over, Min: fold.Min, Max: fold.Max,
		MinOrNew: fold.MinOrNew, MaxOrNew: fold.MaxOrNew,
	}[how]
}

// Scatter updates row rows[i] of dst with row i of src, in order, and skips the rows that are negative. A row has
// width elements. If src has just one element, that serves for all. After an error, dst is unchanged.
func Scatter(how Update, dst, src dense.Tensor, rows []int64, width int) error {
	if err := checkUpdate(how, src); err != nil || width == 0 || dst.Len() == 0 {
		return err
	}
	j := scatterJob{how, dst, src, fold.Placement{Rows: rows, Width: width, Step: width}}
	if src.Len() == 1 {
		j.Step = 0
		if width > 1 {
			j.src = (*dense.Pool)(nil).Flat(src.DType(), width)
			Fill(j.src, src)
		}
	}
	// Each thread has its own rows of dst and reads all the indices, which pays only for wide rows.
	n, threads := dst.Len()/width, 1
	if len(rows)*width > 8*team.Grain(1) {
		threads = min(team.Size(), width/16)
	}
	if threads > 1 {
		scatterLoop.Run(team.Never, n, team.Tiles(n, threads), j)
	} else {
		j.run(0, n)
	}
	return nil
}

func checkUpdate(how Update, src dense.Tensor) error {
	dtype := src.DType()
	switch {
	case how == Assign, how == Add && dtype == dense.String, how <= Sub && dtype == dense.Bool:
	case dtype.IsBoxed(), dtype == dense.Bool && how < Min, dtype.IsComplex() && how >= Min:
		name := [...]string{Add: "add", Sub: "subtract", Mul: "multiply", Div: "divide", Min: "order"}[min(how, Min)]
		return status.Errorf(status.NotFound, "no kernel to %s elements of %s", name, dtype)
	case how == Div && dtype.Storage().IsInteger():
		if i := FirstZero(src); i >= 0 {
			return status.Invalidf("integer division by zero, at element %d of the updates", i)
		}
	}
	return nil
}

type scatterJob struct {
	how      Update
	dst, src dense.Tensor
	fold.Placement
}

var scatterLoop = team.Loop[scatterJob]{Body: (*scatterJob).run}

// run updates the rows lo to hi of dst, by a few of src at a time.
func (j *scatterJob) run(lo, hi int) {
	part, p := Flat(j.dst, lo*j.Width, (hi-lo)*j.Width), j.Placement
	p.First = int64(lo)
	for done, most := 0, team.Grain(j.Width); done < len(j.Rows); done += most {
		p.Rows = j.Rows[done:min(done+most, len(j.Rows))]
		scatter(j.how, part, j.src, done*j.Step, p)
	}
}

// scatter updates dst with the rows of src from a flat index on.
func scatter(how Update, dst, src dense.Tensor, from int, p fold.Placement) {
	switch dtype := dst.DType().Storage(); {
	case how == Assign && dtype == dense.String && p.Width == 1:
		assignEach(dense.Data[string](dst), dense.Data[string](src)[from:], p)
	case how == Assign:
		assign(dst, src, from, p)
	case dtype.IsHalf():
		fold.ScatterHalves(how.Op(), dtype, dense.Data[uint16](dst), dense.Data[uint16](src)[from:], p)
	case dtype == dense.Bool && how == Add:
		scatterReals[uint8](fold.Max, dst, src, from, p)
	case dtype == dense.Bool && how == Sub:
		eachRow(dst, src, from, p, func(dst, src []uint8) {
			for i, v := range src {
				dst[i] ^= v
			}
		})
	case dtype == dense.String:
		eachRow(dst, src, from, p, func(dst, src []string) {
			for i, v := range src {
				dst[i] += v
			}
		})
	case dtype.IsComplex() && how <= Sub: // works on the parts
		part := [...]dense.DType{8: dense.Float32, 16: dense.Float64}[dtype.Size()]
		p.Width, p.Step = 2*p.Width, 2*p.Step
		dst, src = dense.At(part, dst.Pointer(), nil, 2*dst.Len()), dense.At(part, src.Pointer(), nil, 2*src.Len())
		scatter(how, dst, src, 2*from, p)
	case dtype.IsComplex() && p.Width >= vectorWidth:
		scaleComplexes(how, dst, src, from, p)
	case how == Div && dtype.IsInteger() && p.Width >= vectorWidth:
		divideIntegers(dst, src, from, p)
	case dtype == dense.Complex64:
		eachRow(dst, src, from, p, func(dst, src []complex64) { fold.Arithmetic(how.Op(), dst, src) })
	case dtype == dense.Complex128:
		eachRow(dst, src, from, p, func(dst, src []complex128) { fold.Arithmetic(how.Op(), dst, src) })
	default:
		realScatters[dtype](how.Op(), dst, src, from, p)
	}
}

var realScatters = [...]func(op fold.Op, dst, src dense.Tensor, from int, p fold.Placement){
	dense.Float32: scatterReals[float32], dense.Float64: scatterReals[float64], dense.Bool: scatterReals[uint8],
	dense.Int8: scatterReals[int8], dense.Int16: scatterReals[int16],
	dense.Int32: scatterReals[int32], dense.Int64: scatterReals[int64],
	dense.Uint8: scatterReals[uint8], dense.Uint16: scatterReals[uint16],
	dense.Uint32: scatterReals[uint32], dense.Uint64: scatterReals[uint64],
}

func scatterReals[T dense.Real](op fold.Op, dst, src dense.Tensor, from int, p fold.Placement) {
	fold.Scatter(op, dense.Data[T](dst), dense.Data[T](src)[from:], p)
}

func eachRow[T any](dst, src dense.Tensor, from int, p fold.Placement, update func(dst, src []T)) {
	d, s := dense.Data[T](dst), dense.Data[T](src)[from:]
	for i, row := range p.Rows {
		if at := int(row-p.First) * p.Width; row >= p.First && at < len(d) {
			update(d[at:][:p.Width], s[i*p.Step:][:p.Width])
		}
	}
}

// assignEach is assign for rows of one string.
func assignEach(dst, src []string, p fold.Placement) {
	for i, row := range p.Rows {
		if at := uint64(row - p.First); at < uint64(len(dst)) {
			dst[at] = src[i*p.Step]
		}
	}
}

func assign(dst, src dense.Tensor, from int, p fold.Placement) {
	size := dst.DType().Size()
	whole := p.First == 0 && p.Width*size <= tileBytes && !dst.DType().IsBoxed()
	for i := 0; i < len(p.Rows); i++ {
		if whole {
			i += active.scatterRows.run(src.Bytes()[(from+i*p.Step)*size:], dst.Bytes(), p.Rows[i:], p.Step*size, p.Width*size)
		} else if at := int(p.Rows[i]-p.First) * p.Width; p.Rows[i] >= p.First && at < dst.Len() {
			dense.Copy(dst, at, src, from+i*p.Step, p.Width)
		}
	}
}
