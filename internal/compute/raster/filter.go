package raster

import (
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
)

// Tap is an input's share in an output.
type Tap struct {
	Index  int
	Weight float32
}

// Filter is a linear map from some inputs to some outputs, each of which is a run of numbers of one length.
type Filter struct {
	length, inputs int
	taps           []Tap // whose indices count numbers
	counts, starts []int // of the taps of each output
}

// NewFilter returns the filter to whose taps design appends those of each output.
func NewFilter(stop team.Stop, inputs, outputs, length int, design func(taps []Tap, output int) []Tap) *Filter {
	f := &Filter{length: length, inputs: inputs, counts: limit.Make[int](outputs), starts: limit.Make[int](outputs)}
	var own []Tap
	for o := range outputs {
		stop.Check()
		own = design(own[:0], o)
		if o == 0 {
			f.taps = limit.Make[Tap](min(outputs*(len(own)+1), piece))[:0]
		}
		f.starts[o], f.counts[o], f.taps = len(f.taps), len(own), limit.Grow(f.taps, len(own))
		for _, t := range own {
			if uint(t.Index) >= uint(inputs) {
				panic("raster: a tap is outside the input")
			}
			f.taps = append(f.taps, Tap{t.Index * length, t.Weight})
		}
	}
	return f
}

// Transposed returns the adjoint of f.
func (f *Filter) Transposed() *Filter {
	t := &Filter{
		length: f.length, inputs: len(f.counts), taps: limit.Make[Tap](len(f.taps)),
		counts: limit.Make[int](f.inputs), starts: limit.Make[int](f.inputs),
	}
	for _, tap := range f.taps {
		t.counts[tap.Index/f.length]++
	}
	for i := 1; i < f.inputs; i++ {
		t.starts[i] = t.starts[i-1] + t.counts[i-1]
	}
	clear(t.counts)
	for o := range f.counts {
		for _, tap := range f.tapsOf(o) {
			i := tap.Index / f.length
			t.taps[t.starts[i]+t.counts[i]] = Tap{o * f.length, tap.Weight}
			t.counts[i]++
		}
	}
	return t
}

func (f *Filter) tapsOf(output int) []Tap { return f.taps[f.starts[output]:][:f.counts[output]] }

// Reads returns for each input whether any output depends on it.
func (f *Filter) Reads() []bool {
	reads := make([]bool, f.inputs)
	for _, tap := range f.taps {
		reads[tap.Index/f.length] = true
	}
	return reads
}

// Apply fills dst with the outputs of f, from the given one on.
func Apply[T Sample](stop team.Stop, f *Filter, dst []float32, x []T, output int) {
	if len(f.taps) == 0 {
		clear(dst)
		return
	}
	n, most := f.length, max(piece/f.length/(1+len(f.taps)/len(f.counts)), 1)
	for ; len(dst) > 0; stop.Check() {
		count := min(len(dst)/n, most)
		if kernels.lanes > 0 && n >= kernels.lanes {
			samplingOf[T]().mix(scratch.OnStack(&mixArgs{
				dst: first(dst, count*n), x: first(x, f.inputs*n), length: n, count: count,
				taps: first(f.taps[min(f.starts[output], len(f.taps)-1):], 1), counts: first(f.counts[output:], count),
			}))
		} else {
			for o := range count {
				mixPortable(dst[o*n:][:n], x, f.tapsOf(output+o))
			}
		}
		dst, output = dst[count*n:], output+count
	}
}

func mixPortable[T Sample](dst []float32, x []T, taps []Tap) {
	for i := range dst {
		var sum float32
		for _, t := range taps {
			sum += float32(x[t.Index+i]) * t.Weight
		}
		dst[i] = sum
	}
}
