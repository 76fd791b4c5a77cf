package move

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

// Update is the way that a scatter combines an element with a new value.
type Update uint8

// The updates. Adding joins strings, and is "or" for bools. Where either value is NaN, Min and Max keep the old one, as
// TensorFlow's scatters do, and MinOrNew and MaxOrNew take the new one, as its segment reductions do.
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

// Scatter updates row rows[i] of dst with row i of src, in order, and skips the rows that are negative. A row has
// width elements. If src has just one element, that serves for all. After an error, dst is unchanged.
func Scatter(how Update, dst, src dense.Tensor, rows []int64, width int) error {
	if err := checkUpdate(how, src); err != nil || width == 0 {
		return err
	}
	if src.Len() == 1 && (width > 1 || len(rows) > 1) {
		row := (*dense.Pool)(nil).Flat(src.DType(), width)
		Fill(row, src)
		scatter(how, dst, row, placement{rows, width, 0})
		return nil
	}
	scatter(how, dst, src, placement{rows, width, width})
	return nil
}

func checkUpdate(how Update, src dense.Tensor) error {
	dtype := src.DType()
	switch {
	case how == Assign, how == Add && (dtype == dense.String || dtype == dense.Bool):
	case dtype.IsBoxed(), dtype == dense.Bool && how < Min, dtype.IsComplex() && how >= Min:
		name := [...]string{Add: "add", Sub: "subtract", Mul: "multiply", Div: "divide", Min: "order"}[min(how, Min)]
		return status.Errorf(status.NotFound, "no kernel to %s elements of %s", name, dtype)
	case how == Div && dtype.Storage().IsInteger():
		for i := range src.Len() {
			if src.Int(i) == 0 {
				return status.Invalidf("integer division by zero, at element %d of the updates", i)
			}
		}
	}
	return nil
}

// placement says where the rows of a source go.
type placement struct {
	rows        []int64
	width, step int
}

func scatter(how Update, dst, src dense.Tensor, p placement) {
	if how == Assign {
		for i, row := range p.rows {
			if row >= 0 {
				dense.Copy(dst, int(row)*p.width, src, i*p.step, p.width)
			}
		}
		return
	}
	switch dst.DType().Storage() {
	case dense.Float32:
		eachRow(how, dst, src, p, updateFloat32)
	case dense.Float64:
		eachRow(how, dst, src, p, updateReal[float64])
	case dense.Float16:
		eachRow(how, dst, src, p, updateF16)
	case dense.BFloat16:
		eachRow(how, dst, src, p, updateBF16)
	case dense.Int8:
		eachRow(how, dst, src, p, updateReal[int8])
	case dense.Int16:
		eachRow(how, dst, src, p, updateReal[int16])
	case dense.Int32:
		eachRow(how, dst, src, p, updateReal[int32])
	case dense.Int64:
		eachRow(how, dst, src, p, updateReal[int64])
	case dense.Uint8:
		eachRow(how, dst, src, p, updateReal[uint8])
	case dense.Uint16:
		eachRow(how, dst, src, p, updateReal[uint16])
	case dense.Uint32:
		eachRow(how, dst, src, p, updateReal[uint32])
	case dense.Uint64:
		eachRow(how, dst, src, p, updateReal[uint64])
	case dense.Complex64:
		eachRow(how, dst, src, p, updateNumber[complex64])
	case dense.Complex128:
		eachRow(how, dst, src, p, updateNumber[complex128])
	case dense.Bool:
		eachRow(how, dst, src, p, updateBool)
	default:
		eachRow(how, dst, src, p, joinStrings)
	}
}

func eachRow[T any](how Update, dst, src dense.Tensor, p placement, update func(how Update, dst, src []T)) {
	d, s := dense.Data[T](dst), dense.Data[T](src)
	for i, row := range p.rows {
		if row >= 0 {
			update(how, d[int(row)*p.width:][:p.width], s[i*p.step:][:p.width])
		}
	}
}

func updateFloat32(how Update, dst, src []float32) {
	switch {
	case how == Add && len(dst) >= 8:
		vec.Add(dst, dst, src)
	case how == Sub && len(dst) >= 8:
		vec.Sub(dst, dst, src)
	default:
		updateReal(how, dst, src)
	}
}

func updateReal[T dense.Real](how Update, dst, src []T) {
	switch how {
	case Min:
		for i, v := range src[:len(dst)] {
			if v < dst[i] {
				dst[i] = v
			}
		}
	case Max:
		for i, v := range src[:len(dst)] {
			if v > dst[i] {
				dst[i] = v
			}
		}
	case MinOrNew, MaxOrNew:
		for i, v := range src[:len(dst)] {
			if (how == MinOrNew && dst[i] < v) || (how == MaxOrNew && dst[i] > v) {
				continue
			}
			dst[i] = v
		}
	default:
		updateNumber(how, dst, src)
	}
}

func updateNumber[T dense.Number](how Update, dst, src []T) {
	src = src[:len(dst)]
	switch how {
	case Add:
		for i, v := range src {
			dst[i] += v
		}
	case Sub:
		for i, v := range src {
			dst[i] -= v
		}
	case Mul:
		for i, v := range src {
			dst[i] *= v
		}
	default:
		for i, v := range src {
			dst[i] /= v
		}
	}
}

func updateF16(how Update, dst, src []dense.F16) {
	updateHalf(how, dst, src, dense.F16.Float32, dense.ToF16)
}

func updateBF16(how Update, dst, src []dense.BF16) {
	updateHalf(how, dst, src, dense.BF16.Float32, dense.ToBF16)
}

func updateHalf[H any](how Update, dst, src []H, widen func(H) float32, narrow func(float32) H) {
	for i, v := range src {
		pair := [2]float32{widen(dst[i]), widen(v)}
		updateReal(how, pair[:1], pair[1:])
		dst[i] = narrow(pair[0])
	}
}

func updateBool(how Update, dst, src []bool) {
	for i, v := range src {
		if v == (how != Min && how != MinOrNew) {
			dst[i] = v
		}
	}
}

func joinStrings(_ Update, dst, src []string) {
	for i, v := range src {
		dst[i] += v
	}
}
