package conv

import (
	"encoding/binary"
	"math"
	"math/bits"
	"sync"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

// The gradient that comes through a max pool and a ReLU is mostly zeros. The sparse method lists the other elements of
// dy, and makes only their products: for the input, each with its channel's weights, added to its window; for the filter,
// each with its window, added to its channel's weights. That is right if the other operand is finite.

const (
	sparseUnit = 16 // divides the length of a run, which is a contiguous part of a window

	// What an element that is not zero costs, in multiplications: for each term, and besides for each run.
	sparseTermCost = 2
	sparseRunCost  = 100

	sparseBlock = 1 << 14 // elements of dy that are listed at a time
)

// runs returns the length of the runs of a window, and the digits of their offsets in an image that needs no padding.
func (s *Shape) runs() (length int, digits [3]step) {
	_, within := s.steps(4)
	if copy(digits[:], within[:]); s.Width.Dilation > 1 {
		return s.InChannels, digits
	}
	digits[2].count = 1
	return s.Width.Window * s.InChannels, digits
}

// isSparse reports whether a sample of dy has so many zeros that the sparse method would cost less than the given cost.
func (s *Shape) isSparse(dy []float32, cost float64) bool {
	const samples, sampleLength = 16, 128
	length, _ := s.runs()
	if dy = dy[:s.Batch*s.outSize()]; s.Groups > 1 || length%sparseUnit != 0 || len(dy) < 8*samples*sampleLength {
		return false
	}
	each := float64(s.filterRows()*sparseTermCost + (1+s.filterRows()/length)*sparseRunCost)
	allowed := int(min(0.5, (cost/float64(len(dy))-sparseUnit)/each) * samples * sampleLength)
	for i := range samples {
		_, place := math.Modf(float64(i+1) * math.Phi) // which spreads them over the places in an image too
		for _, v := range dy[int(place*float64(len(dy)-sampleLength)):][:sampleLength] {
			allowed -= int((math.Float32bits(v)&math.MaxInt32 + math.MaxInt32) >> 31)
		}
		if allowed < 0 {
			return false
		}
	}
	return true
}

// isFinite may also refuse vast numbers.
func isFinite(x []float32) bool {
	total := vec.Sum(x)
	return total-total == 0
}

var notEqual = sync.OnceValue(func() vec.Kernel { return vec.OpNotEqual.Kernel(dense.Float32) })

// sparseSums are the rows and terms of a sparse kernel, for one block at a time.
type sparseSums struct {
	rows    []sparseRow
	terms   []sparseTerm
	flags   []byte
	buffers [2]*scratch.Buffer
}

func newSparseSums(rows, terms int) (s sparseSums) {
	const termWords = int(unsafe.Sizeof(sparseTerm{})) / int(unsafe.Sizeof(0))
	var words []int
	words, s.buffers[0] = scratch.Get[int](2*rows + termWords*terms)
	s.rows = unsafe.Slice((*sparseRow)(pointer(words)), rows)
	s.terms = unsafe.Slice((*sparseTerm)(pointer(words[2*rows:])), terms)
	s.flags, s.buffers[1] = scratch.Get[byte](terms + 64)
	return s
}

func (s *sparseSums) release() {
	s.buffers[0].Release()
	s.buffers[1].Release()
}

// list makes a row for each row of the matrix values that is not all zeros. Offsets are by row and by column.
func (s *sparseSums) list(values []float32, rowOffsets, columnOffsets []int) {
	notEqual()(pointer(s.flags[:len(values)]), pointer(values), pointer(zeros[:]), nil, len(values), 0b10)
	rows, terms, width, n := s.rows[:0], s.terms, len(columnOffsets), 0
	for r, offset := range rowOffsets {
		before := n
		for first := 0; first < width; first += 64 {
			at := r*width + first
			row, columns := values[at:], columnOffsets[first:]
			for mask := packFlags(s.flags[at:], min(64, width-first)); mask != 0; mask &= mask - 1 {
				c := bits.TrailingZeros64(mask)
				terms[n].offset, terms[n].value = columns[c], row[c]
				n++
			}
		}
		if n > before {
			rows = append(rows, sparseRow{offset, n - before})
		}
	}
	s.rows = rows
}

// packFlags returns a bit for each of the first n bytes, which are 0 or 1. It may read up to 64.
func packFlags(flags []byte, n int) (mask uint64) {
	const ones, gather = 0x0101010101010101, 0x0102040810204080
	for i := 0; i < n; i += 8 {
		mask |= (binary.LittleEndian.Uint64(flags[i:]) & ones) * gather >> 56 << (i & 63)
	}
	return mask & (math.MaxUint64 >> (64 - n))
}

// add computes the sums for runs of the given length, whose offsets count from the starts of dst and src.
func (s *sparseSums) add(dst, src []float32, length int) {
	if len(s.rows) == 0 {
		return
	}
	a, vectors := sparseArgs{rows: &s.rows[0], terms: &s.terms[0], rowCount: len(s.rows)}, length/gradients.vector
	for done, parts := 0, ints.CeilDiv(vectors, maxVectors); parts > 0; parts-- {
		n := (vectors - done) / parts
		a.dst, a.src = pointer(dst[done*gradients.vector:]), pointer(src[done*gradients.vector:])
		gradients.sparse[n-1](scratch.OnStack(&a))
		done += n
	}
}

// filled returns s for so many images whose padding has been made part of them.
func (s *Shape) filled(batch int) Shape {
	to := *s
	for _, a := range []*Axis{&to.Depth, &to.Height, &to.Width} {
		a.In, a.Pad = max(a.reach(), a.Pad+a.In), 0
	}
	to.Batch = batch
	return to
}

func sparseInputGradient(stop team.Stop, s *Shape, dx, w, dy []float32) {
	out, image := s.OutChannels, s.filled(1)
	length, digits := image.runs()
	starts, _ := image.steps(4)
	windows, windowBuffer := offsets(starts[:]...)
	defer windowBuffer.Release()
	runs, runBuffer := offsets(digits[:]...)
	defer runBuffer.Release()
	channels, channelBuffer := offsets(step{out, 4 * length})
	defer channelBuffer.Release()
	weights, buffer := scratch.Get[float32](s.filterRows() * out) // for each run, a row for each output channel
	defer buffer.Release()
	for r := range runs {
		gemm.Copy(weights[r*length*out:], length, gemm.RowMajor(w[r*length*out:], length, out).Transposed())
	}
	block := min(len(windows), max(1, sparseBlock/out))
	stop.For(s.Batch, team.Grain(s.outSize()), func(lo, hi int) {
		sums := newSparseSums(block, block*out)
		defer sums.release()
		var padded []float32
		if image.inSize() != s.inSize() {
			var buffer *scratch.Buffer
			padded, buffer = scratch.Get[float32](image.inSize())
			defer buffer.Release()
		}
		for n := lo; n < hi; n++ {
			to := padded
			if to == nil {
				to = dx[n*s.inSize():][:s.inSize()]
			}
			clear(to)
			for first := 0; first < len(windows); first += block {
				pixels := windows[first:min(first+block, len(windows))]
				sums.list(dy[n*s.outSize()+first*out:][:len(pixels)*out], pixels, channels)
				for r, run := range runs {
					stop.Check()
					sums.add(to[run/4:], weights[r*length*out:], length)
				}
			}
			if padded != nil {
				crop(s, &image, dx[n*s.inSize():], padded)
			}
		}
	})
}

// crop copies an image of the shape s from one that has the shape padded.
func crop(s, padded *Shape, dst, src []float32) {
	size := s.Width.In * s.InChannels
	for row := range s.Depth.In * s.Height.In {
		from := (row/s.Height.In+s.Depth.Pad)*padded.Height.In + row%s.Height.In + s.Height.Pad
		copy(dst[row*size:][:size], src[(from*padded.Width.In+s.Width.Pad)*s.InChannels:])
	}
}

func sparseFilterGradient(stop team.Stop, s *Shape, dw, x, dy []float32) {
	out, rows := s.OutChannels, s.filterRows()
	channels, channelBuffer := offsets(step{out, 4 * rows})
	defer channelBuffer.Release()
	transposed, buffer := scratch.Get[float32](rows * out)
	defer buffer.Release()
	block := max(256, sparseBlock/out)
	sum(stop, transposed, s.Batch, max(1, block/s.outPixels()), func(total []float32, lo, hi int) {
		part, padded, imageBuffer := images(stop, s, x, lo, hi)
		defer imageBuffer.Release()
		length, digits := part.runs()
		starts, _ := part.steps(4)
		windows, windowBuffer := offsets(starts[:]...)
		defer windowBuffer.Release()
		runs, runBuffer := offsets(digits[:]...)
		defer runBuffer.Release()
		sums := newSparseSums(out, block*out)
		defer sums.release()
		byChannel, buffer := scratch.Get[float32](block * out)
		defer buffer.Release()
		for first := 0; first < len(windows); first += block {
			pixels := windows[first:min(first+block, len(windows))]
			gemm.Copy(byChannel, len(pixels), gemm.RowMajor(dy[lo*s.outSize()+first*out:], len(pixels), out).Transposed())
			sums.list(byChannel[:len(pixels)*out], channels, pixels)
			for r, run := range runs {
				stop.Check()
				sums.add(total[r*length:], padded[run/4:], length)
			}
		}
	})
	gemm.Copy(dw, out, gemm.RowMajor(transposed, out, rows).Transposed())
}
