package fuse

import (
	"encoding/binary"
	"math"
	"slices"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
)

// Flushing returns the stage that gives layers zeros in place of subnormal weights. TensorFlow takes those for zeros
// too, and many processors multiply them slowly.
func Flushing() *rewrite.Stage {
	type memory struct {
		data unsafe.Pointer
		n    int
	}
	flushed := map[memory]dense.Tensor{} // so that all readers of some weights share one copy
	flush := func(r *rewriter, n *node) []edge {
		w, constant := n.In[1].Value()
		if !constant || !hasSubnormal(w.Bytes()) {
			return nil
		}
		key := memory{w.Pointer(), w.Len()}
		if !flushed[key].Valid() {
			flushed[key] = withoutSubnormals(w)
		}
		return r.Again(n, slices.Concat(n.In[:1], []edge{r.Constant(flushed[key].Reshape(w.Shape()))}, n.In[2:])...)
	}
	layers := []string{"_Dense", "_Conv", "_DepthwiseConv"}
	return &rewrite.Stage{
		Name: "flushing", Rules: []rewrite.Rule{rewrite.On("flush-weights", flush, layers...)},
		Needs: func(n *node) bool {
			return n.Is(layers...) && rewrite.IsConstant(n.In[1]) && hasSubnormal(n.In[1].Fact().Value.Bytes())
		},
	}
}

// hasSubnormal looks at the bytes of two float32 numbers at a time, since every weight of every model passes through it.
func hasSubnormal(w []byte) bool {
	const (
		both             = 1<<32 + 1
		sign, magnitudes = both << 31, both * (1<<31 - 1)
		exponents        = both * 0x7f800000
	)
	// Adding magnitudes carries into the sign's place unless a number is zero, and adding exponents if it is normal.
	subnormal := func(pair uint64) uint64 {
		pair &= magnitudes
		return (pair + magnitudes) &^ (pair + exponents)
	}
	var found uint64
	word := func(b []byte) uint64 { return binary.NativeEndian.Uint64(b) }
	for ; len(w) >= 32; w = w[32:] {
		found |= subnormal(word(w)) | subnormal(word(w[8:])) | subnormal(word(w[16:])) | subnormal(word(w[24:]))
	}
	for ; len(w) >= 4; w = w[4:] {
		found |= subnormal(uint64(binary.NativeEndian.Uint32(w)))
	}
	return found&sign != 0
}

func withoutSubnormals(w dense.Tensor) dense.Tensor {
	numbers := slices.Clone(dense.Data[float32](w))
	for i, v := range numbers {
		if bits := math.Float32bits(v); bits&0x7f800000 == 0 {
			numbers[i] = math.Float32frombits(bits & (1 << 31))
		}
	}
	return dense.Of(numbers)
}
