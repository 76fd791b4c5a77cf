//go:build cgo && linux

package main

// #include "abi.h"
import "C"

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/format/wire"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/device"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// eagerOp is a TFE_Op, and also its TFE_OpAttrs.
type eagerOp struct {
	self      ref
	context   *eagerContext
	name      string
	signature *op.Signature
	function  bool
	device    string
	attrs     op.Attrs
	inputs    []*tensorHandle
	arguments int       // how many the inputs stand for; past all of them once a list is given one tensor at a time
	prepared  *eager.Op // until an attribute changes
}

func (c *eagerContext) signature(name string) (sig *op.Signature, function bool) {
	sig, err := op.SignatureOf(name)
	if err == nil {
		return sig, false
	}
	def := c.function(name)
	if def == nil {
		check(err)
	}
	return must(wire.Signature(def.GetSignature())), true
}

func (o *eagerOp) reset(name string) {
	o.dropInputs()
	o.name, o.device, o.attrs, o.prepared, o.function = name, "", nil, nil, false
	if known, ok := o.context.plainOps.Load(name); ok {
		o.signature, o.prepared = known.(*plainOp).signature, &known.(*plainOp).Op
	} else if o.signature, o.function = o.context.signature(name); !o.function {
		o.context.plainOps.Store(name, &plainOp{eager.Op{Name: name}, o.signature})
	}
}

// plainOp is an op with no attribute set. All such TFE_Ops of a context share it, and so what it was last bound to.
type plainOp struct {
	eager.Op
	signature *op.Signature
}

func (o *eagerOp) dropInputs() {
	for _, h := range o.inputs {
		h.release()
	}
	clear(o.inputs)
	o.inputs, o.arguments = o.inputs[:0], 0
}

func (o *eagerOp) setDevice(name string) {
	must(device.Parse(name))
	o.device = name
}

// set follows TensorFlow: the first value stays, and an op ignores the attributes that it does not declare.
func (o *eagerOp) set(name string, value any) {
	if _, set := o.attrs[name]; set || !o.function && !declares(o.signature, name) {
		return
	}
	if o.attrs == nil {
		o.attrs = op.Attrs{}
	}
	o.attrs[name], o.prepared = value, nil
}

// nextArgument returns the one that the next input is for, or the zero Arg.
func (o *eagerOp) nextArgument() (arg op.Arg) {
	if o.arguments < len(o.signature.Inputs) {
		arg = o.signature.Inputs[o.arguments]
		o.arguments++
	}
	return arg
}

func (o *eagerOp) addInput(h *tensorHandle) {
	if o.nextArgument().IsList() {
		o.arguments = len(o.signature.Inputs)
	}
	o.inputs = append(o.inputs, h.retain())
}

// execute fills results, and returns how many there are. It uses up the inputs.
func (o *eagerOp) execute(results []ref) int {
	if d := o.customPlacement(); d != nil {
		count := d.execute(o, results)
		o.dropInputs()
		return count
	}
	scope := o.context.scope()
	if o.device != "" {
		scope = scope.On(o.device)
	}
	in := make([]*tensor.Handle, 0, 4)
	for i, h := range o.inputs {
		if h.custom != nil {
			o.inputs[i] = h.custom.device.copyOut(h, scope.Device())
			h.release()
		}
		in = append(in, o.inputs[i].tensor)
	}
	if len(results) < len(o.signature.Outputs) && !slices.ContainsFunc(o.signature.Outputs, op.Arg.IsList) {
		o.lacksRoom(len(o.signature.Outputs), results) // before any side effect
	}
	if o.prepared == nil {
		o.prepared = &eager.Op{Name: o.name, Attrs: o.attrs}
	}
	out := must(scope.Run(o.prepared, make([]*tensor.Handle, 0, 4), in...))
	if len(results) < len(out) {
		o.lacksRoom(len(out), results)
	}
	var known map[*tensor.Handle]*tensorHandle // a function may return an input, or one tensor twice
	if o.function || len(o.attrs) > 0 && slices.ContainsFunc(o.signature.Attrs, namesFunctions) {
		known = map[*tensor.Handle]*tensorHandle{}
		for _, h := range o.inputs {
			known[h.tensor] = h
		}
	}
	for i, t := range out {
		h := known[t]
		if h != nil {
			h.retain()
		} else if h = newHandle(t); known != nil {
			known[t] = h
		}
		results[i] = h.self
	}
	o.dropInputs()
	return len(out)
}

func namesFunctions(attr op.AttrDef) bool { return attr.NamesFunctions() }

func (o *eagerOp) lacksRoom(count int, results []ref) {
	invalid("%s has %d outputs, but there is room for %d", o.name, count, len(results))
}

//export TFE_NewOp
func TFE_NewOp(ctx ref, name *C.char, s *C.TF_Status) ref {
	defer report(s)
	return deref[eagerContext](ctx).newOp(goString(name)).self
}

func (c *eagerContext) newOp(name string) *eagerOp {
	o := &eagerOp{context: c, inputs: make([]*tensorHandle, 0, 2)}
	o.reset(name)
	o.self = newRef(o)
	return o
}

//export TFE_DeleteOp
func TFE_DeleteOp(o ref) {
	defer contain()
	if o != 0 {
		take[eagerOp](o).dropInputs()
	}
}

//export TFE_OpReset
func TFE_OpReset(o ref, name, deviceName *C.char, s *C.TF_Status) {
	defer report(s)
	reused := deref[eagerOp](o)
	reused.reset(goString(name))
	reused.setDevice(goString(deviceName))
}

//export TFE_Execute
func TFE_Execute(o ref, results *ref, count *int32, s *C.TF_Status) {
	defer report(s)
	*count = int32(deref[eagerOp](o).execute(array(results, *count)))
}

//export TFE_OpGetName
func TFE_OpGetName(o ref, s *C.TF_Status) *C.char {
	defer report(s)
	return intern(deref[eagerOp](o).name)
}

//export TFE_OpGetContext
func TFE_OpGetContext(o ref, s *C.TF_Status) ref {
	defer report(s)
	return deref[eagerOp](o).context.self
}

//export TFE_OpSetDevice
func TFE_OpSetDevice(o ref, name *C.char, s *C.TF_Status) {
	defer report(s)
	deref[eagerOp](o).setDevice(goString(name))
}

//export TFE_OpGetDevice
func TFE_OpGetDevice(o ref, s *C.TF_Status) *C.char {
	defer report(s)
	return intern(must(device.Parse(deref[eagerOp](o).device)).String())
}

//export TFE_OpAddInput
func TFE_OpAddInput(o, input ref, s *C.TF_Status) {
	defer report(s)
	deref[eagerOp](o).addInput(deref[tensorHandle](input))
}

//export TFE_OpAddInputList
func TFE_OpAddInputList(o ref, inputs *ref, count int32, s *C.TF_Status) {
	defer report(s)
	target, list := deref[eagerOp](o), xslices.Map(array(inputs, count), deref[tensorHandle])
	switch arg := target.nextArgument(); {
	case arg.NumberAttr != "":
		target.set(arg.NumberAttr, len(list))
	case arg.TypeListAttr != "":
		target.set(arg.TypeListAttr, xslices.Map(list, (*tensorHandle).dtype))
	case arg.Name != "" && !target.function:
		invalid("input %s of %s is not a list", arg.Name, target.name)
	}
	target.inputs = append(target.inputs, xslices.Map(list, (*tensorHandle).retain)...)
}

//export TFE_OpGetFlatInputCount
func TFE_OpGetFlatInputCount(o ref, s *C.TF_Status) int32 {
	defer report(s)
	return int32(len(deref[eagerOp](o).inputs))
}

//export TFE_OpGetFlatInput
func TFE_OpGetFlatInput(o ref, index int32, s *C.TF_Status) ref {
	defer report(s)
	inputs := deref[eagerOp](o).inputs
	if index < 0 || int(index) >= len(inputs) {
		invalid("there is no input %d among %d", index, len(inputs))
	}
	return inputs[index].self
}

// argumentLength returns the number of tensors that the named one of args stands for.
func argumentLength(args []op.Arg, attrs op.Attrs, name string) int32 {
	i := slices.IndexFunc(args, func(arg op.Arg) bool { return arg.Name == name })
	if i < 0 {
		invalid("the op has no argument %q", name)
	}
	if !args[i].IsList() {
		return 1
	}
	attr := args[i].NumberAttr + args[i].TypeListAttr
	if attrs[attr] == nil {
		fail(status.NotFound, "the length of %s is not known until attribute %s is", name, attr)
	}
	return int32(eager.ListLength(attrs[attr]))
}

//export TFE_OpGetInputLength
func TFE_OpGetInputLength(o ref, name *C.char, s *C.TF_Status) (length int32) {
	defer report(s)
	length = -1
	asked := deref[eagerOp](o)
	return argumentLength(asked.signature.Inputs, asked.attrs, goString(name))
}

//export TFE_OpGetOutputLength
func TFE_OpGetOutputLength(o ref, name *C.char, s *C.TF_Status) (length int32) {
	defer report(s)
	length = -1
	asked := deref[eagerOp](o)
	return argumentLength(asked.signature.Outputs, asked.attrs, goString(name))
}
