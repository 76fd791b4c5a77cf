package op

import (
	"slices"
	"sync/atomic"

	"github.com/runnel-ml/runnel/internal/base/dense"
)

// inferences remembers a few answers that a node's shape function gave before its kernel, so that inputs which recur
// need not be checked again. It is safe for concurrent use.
type inferences struct {
	kept   [4]atomic.Pointer[inference]
	misses atomic.Uint32
}

// An inference is the output shapes for some inputs. It is immutable, and shares no memory with those.
type inference struct {
	in  []examined
	out []Shape
}

// examined is all that a shape function saw of an input.
type examined struct {
	dims  []int
	value string // empty unless it asked
}

const (
	noteEvery        = 8   // misses, so that a node which runs once, or whose shapes never recur, pays little
	maxExaminedBytes = 128 // of one value
	maxExamined      = 64  // inputs: the bits of Infer.valued
)

// find returns the inference for the inputs, or nil.
func (m *inferences) find(in []dense.Tensor) *inference {
	for i := range m.kept {
		if known := m.kept[i].Load(); known != nil && known.matches(in) {
			return known
		}
	}
	return nil
}

func (known *inference) matches(in []dense.Tensor) bool {
	if len(in) != len(known.in) {
		return false
	}
	for i, t := range in {
		if e := &known.in[i]; !slices.Equal(e.dims, t.Shape()) || e.value != "" && e.value != string(t.Bytes()) {
			return false
		}
	}
	return true
}

// note is given each answer that find did not have, and keeps some. Bit i of valued is set if it rests on the value of
// input i.
func (m *inferences) note(in []dense.Tensor, valued uint64, out []Shape) {
	misses := m.misses.Add(1)
	if misses%noteEvery != 0 || len(in) > maxExamined {
		return
	}
	for i, t := range in {
		if valued>>i&1 != 0 && (t.DType().IsBoxed() || len(t.Bytes()) > maxExaminedBytes) {
			return
		}
	}
	known := &inference{make([]examined, len(in)), slices.Clone(out)}
	for i, t := range in {
		known.in[i].dims = slices.Clone(t.Shape())
		if valued>>i&1 != 0 {
			known.in[i].value = string(t.Bytes())
		}
	}
	for i := range out {
		known.out[i].Dims = slices.Clip(slices.Clone(out[i].Dims))
	}
	m.kept[(misses/noteEvery-1)%uint32(len(m.kept))].Store(known)
}
