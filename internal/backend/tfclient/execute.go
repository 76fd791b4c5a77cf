//go:build linux || darwin

package tfclient

import (
	"runtime"
	"unsafe"

	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/format/wire"
	"github.com/runnel-ml/runnel/internal/op"
)

// stringBytes is the size of a TF_TString.
const stringBytes = 24

// Held is the content of a resource or variant tensor that TensorFlow made, and keeps until this is collected.
type Held struct {
	library *Library
	handle  object
}

func (*Held) String() string { return "an object of TensorFlow's" }

// Execute is Run for an op that is not bound yet. Attributes that follow from the inputs may be left out.
func (l *Library) Execute(name string, attrs op.Attrs, in ...dense.Tensor) ([]dense.Tensor, error) {
	n, err := op.Bind(name, attrs, xslices.Map(in, dense.Tensor.DType))
	if err != nil {
		return nil, err
	}
	return l.Run(n, in)
}

// Run runs a node. Data is copied both ways, since TensorFlow may keep or overwrite what it is given.
func (l *Library) Run(n *op.Node, in []dense.Tensor) ([]dense.Tensor, error) {
	var o object
	if err := l.try(func(s object) { o = l.TFE_NewOp(l.context, n.Op, s) }); err != nil {
		return nil, err
	}
	defer l.TFE_DeleteOp(o)
	for _, attr := range n.Sig.Attrs {
		if err := l.setAttr(o, attr.Name, n.Attrs[attr.Name]); err != nil {
			return nil, err
		}
	}
	for i, t := range in {
		if err := l.addInput(o, t); err != nil {
			return nil, status.Errorf(status.CodeOf(err), "input %d: %w", i, err)
		}
	}
	handles, count := make([]object, len(n.OutTypes)+1), int32(len(n.OutTypes))
	if err := l.try(func(s object) { l.TFE_Execute(o, handles, &count, s) }); err != nil {
		return nil, err
	}
	out := make([]dense.Tensor, len(n.OutTypes))
	var failure error
	for i, dtype := range n.OutTypes {
		var err error
		if out[i], err = l.take(handles[i], dtype); err != nil {
			failure = err
		}
	}
	if failure != nil {
		return nil, failure
	}
	return out, nil
}

func (l *Library) setAttr(o object, name string, value any) error {
	message, err := wire.AttrProto(value)
	if err != nil {
		return err
	}
	encoded, err := proto.Marshal(message)
	if err != nil {
		return status.Invalidf("attribute %s: %w", name, err)
	}
	return l.try(func(s object) { l.TFE_OpSetAttrValueProto(o, name, encoded, len(encoded), s) })
}

func (l *Library) addInput(o object, t dense.Tensor) error {
	if t.DType().IsOpaque() {
		held := l.heldIn(t)
		if held == nil {
			return status.Invalidf("the %s was made by a native op, and cannot be handed to TensorFlow: "+
				"prefer the fallback for the op that makes it", t.DType())
		}
		defer runtime.KeepAlive(held)
		return l.try(func(s object) { l.TFE_OpAddInput(o, held.handle, s) })
	}
	tensor, err := l.newTensor(t)
	defer l.TF_DeleteTensor(tensor)
	if err != nil {
		return err
	}
	var h object
	if err := l.try(func(s object) { h = l.TFE_NewTensorHandle(tensor, s) }); err != nil {
		return err
	}
	defer l.TFE_DeleteTensorHandle(h)
	return l.try(func(s object) { l.TFE_OpAddInput(o, h, s) })
}

func (l *Library) heldIn(t dense.Tensor) *Held {
	if t.Len() != 1 {
		return nil
	}
	content := dense.Data[any](t)[0]
	if wrapper, ok := content.(interface{ Unwrap() any }); ok {
		content = wrapper.Unwrap()
	}
	if held, ok := content.(*Held); ok && held.library == l {
		return held
	}
	return nil
}

func (l *Library) newTensor(t dense.Tensor) (object, error) {
	if t.DType() != dense.String {
		data := t.Bytes()
		tensor := l.TF_AllocateTensor(int32(t.DType()), t.Shape(), int32(t.Rank()), len(data))
		if tensor == 0 {
			return 0, status.Errorf(status.ResourceExhausted, "TensorFlow cannot allocate %s", t.Type())
		}
		copy(unsafe.Slice((*byte)(l.TF_TensorData(tensor)), len(data)), data)
		return tensor, nil
	}
	// Only a tensor that TensorFlow decodes itself frees its strings.
	message, err := wire.TensorProto(t)
	if err != nil {
		return 0, err
	}
	encoded, err := proto.Marshal(message)
	if err != nil {
		return 0, status.Invalidf("cannot encode %s: %w", t.Type(), err)
	}
	from := l.TF_NewBufferFromString(encoded, len(encoded))
	defer l.TF_DeleteBuffer(from)
	tensor := l.TF_AllocateTensor(int32(dense.Uint8), nil, 0, 1)
	return tensor, l.try(func(s object) { l.TF_TensorFromProto(from, tensor, s) })
}

// take turns a handle into a tensor, and takes over the handle.
func (l *Library) take(h object, dtype dense.DType) (dense.Tensor, error) {
	if dtype.IsOpaque() {
		held := &Held{l, h}
		runtime.AddCleanup(held, l.TFE_DeleteTensorHandle, h)
		return dense.Box(dtype, held), nil
	}
	defer l.TFE_DeleteTensorHandle(h)
	var tensor object
	if err := l.try(func(s object) { tensor = l.TFE_TensorHandleResolve(h, s) }); err != nil {
		return dense.Tensor{}, err
	}
	defer l.TF_DeleteTensor(tensor)
	shape := make([]int, l.TF_NumDims(tensor))
	for i := range shape {
		shape[i] = l.TF_Dim(tensor, int32(i))
	}
	if _, err := dense.Admit(dtype, shape); err != nil {
		return dense.Tensor{}, err
	}
	t, data := (*dense.Pool)(nil).New(dtype, shape), l.TF_TensorData(tensor)
	if dtype != dense.String {
		copy(t.Bytes(), unsafe.Slice((*byte)(data), len(t.Bytes())))
		return t, nil
	}
	elements := dense.Data[string](t)
	for i := range elements {
		element := unsafe.Add(data, i*stringBytes)
		elements[i] = string(unsafe.Slice(l.TF_StringGetDataPointer(element), l.TF_StringGetSize(element)))
	}
	return t, nil
}
