package eager

import (
	"sync"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/dense"
	"github.com/runnel-ml/runnel/internal/op"
)

// This is the fast path: a native kernel on plain inputs, on the caller's goroutine, with no lock or look-up, and one
// allocation for the first output's handle, shape and elements. What is left of its time is mostly the collector's, so
// it allocates few bytes and stores few pointers.

// plain reports whether every handle is a ready tensor on the host CPU.
func plain(list []*Handle) bool {
	for _, h := range list {
		if h == nil || h.more != nil {
			return false
		}
	}
	return true
}

// shortcut returns the binding of an op that can take the fast path, or nil.
func (s *Scope) shortcut(o *Op, in []*Handle) *binding {
	if s.direct && plain(in) {
		if b := o.cached(s.rt, in); b != nil && b.simple() {
			return b
		}
	}
	return nil
}

func (s *Scope) runDirect(b *binding, dst, in []*Handle) ([]*Handle, error) {
	first, rest, err := s.callKernel(b, in)
	switch {
	case err != nil:
		err = s.failDirect(b, in, err)
		return append(dst, b.poison(err)...), err
	case first == nil:
		return dst, nil
	case rest == nil:
		return append(dst, first), nil
	}
	return append(append(dst, first), rest...), nil
}

func (s *Scope) failDirect(b *binding, in []*Handle, cause error) error {
	err := locate(cause, b.node.Op, in, callSite())
	if b.effect() {
		s.effectFailed(err)
	}
	return err
}

// frame is the state of one kernel call. Frames are reused, since whatever a kernel is given escapes to the heap.
type frame struct {
	call    op.Call
	in, out []dense.Tensor
}

var frames = sync.Pool{New: func() any { return new(frame) }}

// prepare returns the call of a node, whose inputs the caller must fill in.
func (f *frame) prepare(n *op.Node, env *op.Env) *op.Call {
	c := &f.call
	if len(n.InTypes) != len(c.In) || len(n.OutTypes) != len(c.Out) {
		if len(n.InTypes) > len(f.in) || len(n.OutTypes) > len(f.out) {
			f.in, f.out = make([]dense.Tensor, len(n.InTypes)+4), make([]dense.Tensor, len(n.OutTypes)+2)
		}
		c.In, c.Out = f.in[:len(n.InTypes)], f.out[:len(n.OutTypes)]
	}
	c.Node, c.Env = n, env
	return c
}

func (f *frame) recycle() {
	c := &f.call
	for i := range c.In {
		c.In[i] = dense.Tensor{}
	}
	for i := range c.Out {
		c.Out[i] = dense.Tensor{}
	}
	c.Node, c.Env, c.Cell, c.Dying = nil, nil, nil, 0
	frames.Put(f)
}

// small is a handle with room for a small value, so that both take one allocation.
type small struct {
	Handle
	cell dense.Cell
}

// callKernel returns the first output, if there is one, and the others.
func (s *Scope) callKernel(b *binding, in []*Handle) (first *Handle, rest []*Handle, err error) {
	if s.cancellable && s.env.Context.Err() != nil {
		return nil, nil, s.Err()
	}
	if b.arithmetic && allWords(in) {
		first, err = callOnWords(b, &s.env, in)
		return first, nil, err
	}
	if !pinAll(in, s.lenient) {
		return nil, nil, errReleased
	}
	f := frames.Get().(*frame)
	c := f.prepare(b.node, &s.env)
	for i, h := range in {
		c.In[i] = h.value
	}
	if len(c.Out) > 0 {
		room := new(small)
		first, c.Cell = &room.Handle, &room.cell
	}
	err = c.Run(b.kernel)
	unpinAll(in)
	if err == nil && first != nil {
		if first.hold(&c.Out[0]); len(c.Out) > 1 {
			rest = each(c.Out[1:], Wrap)
		}
	}
	f.recycle()
	return first, rest, err
}

// word is a handle with room for a scalar of up to eight bytes, in about half the size of a small.
type word struct {
	Handle
	bits uint64
}

// newWord returns a handle to a scalar, and where its element is.
func newWord(dtype dense.DType) (*Handle, *uint64) {
	w := new(word)
	w.value = dense.ScalarAt(dtype, unsafe.Pointer(&w.bits))
	w.dtype = dtype
	*(*uint32)(unsafe.Pointer(&w.state)) = inWord // no one else sees it yet, and an atomic store is slow
	return &w.Handle, &w.bits
}

func fitsWord(dtype dense.DType) bool { return dtype.Size() <= 8 }

func allWords(list []*Handle) bool {
	for _, h := range list {
		if h.state.Load()&(inWord|released) != inWord {
			return false
		}
	}
	return true
}

// isArithmetic reports whether a node could take only words and give one, and can keep none of them.
func isArithmetic(n *op.Node) bool {
	return !isEffect(n) && len(n.InTypes) <= maxWords && len(n.OutTypes) == 1 && fitsWord(n.OutTypes[0]) &&
		n.Def != nil && n.Def.Signature == nil // a kernel of the user's own may keep anything
}

const maxWords = 3

// wordFrame is a frame whose inputs and output are its own memory, so that a call stores no pointer to a handle.
type wordFrame struct {
	call op.Call
	bits [maxWords]uint64
	in   [maxWords]dense.Tensor
	out  [1]dense.Tensor
	cell dense.Cell
}

var wordFrames = sync.Pool{New: func() any { return new(wordFrame) }}

func callOnWords(b *binding, env *op.Env, in []*Handle) (h *Handle, err error) {
	f := wordFrames.Get().(*wordFrame)
	c := &f.call
	if c.Node != b.node || c.Env != env {
		c.Node, c.Env, c.In, c.Out = b.node, env, f.in[:len(in)], f.out[:]
		for i, h := range in {
			f.in[i] = dense.ScalarAt(h.dtype, unsafe.Pointer(&f.bits[i]))
		}
	}
	for i, h := range in {
		f.bits[i] = (*word)(unsafe.Pointer(h)).bits
	}
	c.Cell = &f.cell
	if err = c.Run(b.kernel); err == nil {
		if h = f.result(); c.Cell != nil || h.state.Load()&inWord == 0 { // an output in the cell keeps nothing else alive
			f.out[0] = dense.Tensor{}
		}
	}
	wordFrames.Put(f)
	return h, err
}

// result takes the output out of the frame.
func (f *wordFrame) result() *Handle {
	data, shape, dtype := f.out[0].Pointer(), f.out[0].Shape(), f.out[0].DType()
	if len(shape) == 0 && (f.call.Cell == nil || !f.out[0].Counted()) {
		h, bits := newWord(dtype)
		copy(unsafe.Slice((*byte)(unsafe.Pointer(bits)), 8), unsafe.Slice((*byte)(data), dtype.Size()))
		return h
	}
	t := f.out[0]
	if t.Counted() {
		return Wrap(t)
	}
	h, room, _ := Alloc(dtype, shape) // a tensor of that shape exists
	dense.Copy(room, 0, t, 0, t.Len())
	return h
}
