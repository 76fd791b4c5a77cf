//go:build cgo && linux

package main

// #include "abi.h"
import "C"

import (
	"strconv"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
)

// This file is the unified API: the same calls run an op, or add it to a function. A TF_AbstractTensor is a
// tensorHandle in the first case, and a symbol in the second.

// executionContext is a TF_ExecutionContext. Either it has an eager context, or it traces.
type executionContext struct {
	eager      *eagerContext
	graph      *graphObject
	name       string
	parameters []string
}

type symbol struct{ output C.TF_Output }

// abstractOp is a TF_AbstractOp. It is described once it has a type, and in a trace also a name.
type abstractOp struct {
	context *executionContext
	opName  string
	eager   *eagerOp
	traced  *description
}

type outputList []ref

//export TF_SetTracingImplementation
func TF_SetTracingImplementation(name *C.char, s *C.TF_Status) {
	defer report(s)
	if kind := goString(name); kind != "graphdef" && kind != "mlir" { // here the two are the same
		invalid("the tracing implementation is %q, but must be graphdef or mlir", kind)
	}
}

//export TF_CreateFunction
func TF_CreateFunction(name *C.char, s *C.TF_Status) ref {
	defer report(s)
	return newRef(&executionContext{graph: newGraph(), name: goString(name)})
}

//export TF_NewEagerExecutionContext
func TF_NewEagerExecutionContext(options ref, s *C.TF_Status) ref {
	defer report(s)
	return newRef(&executionContext{eager: newContext(deref[contextOptions](options))})
}

//export TF_DeleteExecutionContext
func TF_DeleteExecutionContext(ctx ref) {
	defer contain()
	if ctx == 0 {
		return
	}
	if c := take[executionContext](ctx); c.eager != nil {
		c.eager.close()
	} else {
		c.graph.release()
	}
}

//export TF_ExecutionContextGetTFEContext
func TF_ExecutionContextGetTFEContext(ctx ref, s *C.TF_Status) ref {
	defer report(s)
	c := deref[executionContext](ctx)
	if c.eager == nil {
		invalid("the context traces %q, and so has no TFE_Context", c.name)
	}
	return c.eager.self
}

func (c *executionContext) mustTrace() *executionContext {
	if c.graph == nil {
		invalid("the context is eager, and this needs one from TF_CreateFunction")
	}
	return c
}

//export TF_AddFunctionParameter
func TF_AddFunctionParameter(ctx ref, dtype int32, shape C.TF_Shape, s *C.TF_Status) ref {
	defer report(s)
	c := deref[executionContext](ctx).mustTrace()
	name, dims := c.freeName("input_"+strconv.Itoa(len(c.parameters))), (*int)(unsafe.Pointer(shape.dims))
	output := c.graph.parameter(name, attrDType(dtype), shapeOf(dims, int32(shape.rank)))
	c.parameters = append(c.parameters, c.graph.tensorName(output))
	return newRef(&symbol{output})
}

func (c *executionContext) freeName(base string) string {
	name := base
	for i := c.graph.source().Len(); c.graph.Node(name) != nil; i++ {
		name = base + "_" + strconv.Itoa(i)
	}
	return name
}

func outputOf(t ref) C.TF_Output { return deref[symbol](t).output }

//export TF_FinalizeFunction
func TF_FinalizeFunction(ctx, outputs ref, s *C.TF_Status) ref {
	defer report(s)
	c := deref[executionContext](ctx).mustTrace()
	defer TF_DeleteExecutionContext(ctx)
	fetches := xslices.Map(xslices.Map(*deref[outputList](outputs), outputOf), c.graph.tensorName)
	cut := graphdef.Cut{Name: c.name, Feeds: c.parameters, Fetches: fetches}
	return newFunction(must(c.graph.source().Excerpt(graphdef.Excerpt{Cut: cut})))
}

//export TF_DeleteAbstractFunction
func TF_DeleteAbstractFunction(f ref) { TF_DeleteFunction(f) }

//export TF_ExecutionContextRegisterFunction
func TF_ExecutionContextRegisterFunction(ctx, f ref, s *C.TF_Status) {
	defer report(s)
	if c := deref[executionContext](ctx); c.eager != nil {
		c.eager.addFunction(deref[function](f).def)
	} else {
		c.graph.addFunctions(deref[function](f).def)
	}
}

//export TF_NewAbstractOp
func TF_NewAbstractOp(ctx ref) ref {
	defer contain()
	return newRef(&abstractOp{context: deref[executionContext](ctx)})
}

//export TF_DeleteAbstractOp
func TF_DeleteAbstractOp(o ref) {
	defer contain()
	if o == 0 {
		return
	}
	if a := take[abstractOp](o); a.eager != nil {
		TFE_DeleteOp(a.eager.self)
	}
}

//export TF_AbstractOpSetOpType
func TF_AbstractOpSetOpType(o ref, name *C.char, s *C.TF_Status) {
	defer report(s)
	switch a := deref[abstractOp](o); {
	case a.traced != nil:
		fail(status.FailedPrecondition, "the op already has a type and a name")
	case a.eager != nil:
		a.eager.reset(goString(name))
	case a.context.eager != nil:
		a.eager = a.context.eager.newOp(goString(name))
	default:
		a.opName = goString(name)
	}
}

//export TF_AbstractOpSetOpName
func TF_AbstractOpSetOpName(o ref, name *C.char, s *C.TF_Status) {
	defer report(s)
	a := deref[abstractOp](o)
	if a.context.mustTrace(); a.traced != nil || a.opName == "" {
		fail(status.FailedPrecondition, "an op is given its name once, and after its type")
	}
	a.traced = a.context.graph.describe(a.opName, goString(name))
}

func (a *abstractOp) mustBeDescribed() *abstractOp {
	if a.eager == nil && a.traced == nil {
		fail(status.FailedPrecondition, "the op first needs a type, and in a function also a name")
	}
	return a
}

//export TF_AbstractOpSetAttrType
func TF_AbstractOpSetAttrType(o ref, name *C.char, dtype int32, s *C.TF_Status) {
	defer report(s)
	if a := deref[abstractOp](o).mustBeDescribed(); a.eager != nil {
		a.eager.set(goString(name), attrDType(dtype))
	} else {
		a.traced.set(goString(name), attrDType(dtype))
	}
}

//export TF_ExecuteOperation
func TF_ExecuteOperation(o ref, count int32, inputs *ref, outputs ref, s *C.TF_Status) {
	defer report(s)
	a, list := deref[abstractOp](o).mustBeDescribed(), deref[outputList](outputs)
	if a.eager != nil {
		a.eager.dropInputs()
		for _, h := range xslices.Map(array(inputs, count), deref[tensorHandle]) {
			a.eager.addInput(h)
		}
		*list = (*list)[:a.eager.execute(*list)]
		return
	}
	d := a.traced
	d.inputs, d.def.Name, a.traced = xslices.Map(array(inputs, count), outputOf), a.context.freeName(d.def.Name), nil
	added := d.finish()
	*list = xslices.Map(added.described().Outs(), func(e graph.Edge) ref { return newRef(&symbol{added.port(e.Index)}) })
}

//export TF_DeleteAbstractTensor
func TF_DeleteAbstractTensor(t ref) {
	defer contain()
	if t == 0 {
		return
	}
	if h, ok := t.object().(*tensorHandle); ok {
		h.release()
	} else {
		take[symbol](t)
	}
}

//export TF_CreateAbstractTensorFromEagerTensor
func TF_CreateAbstractTensorFromEagerTensor(h ref, s *C.TF_Status) ref {
	defer report(s)
	return deref[tensorHandle](h).self
}

//export TF_AbstractTensorGetEagerTensor
func TF_AbstractTensorGetEagerTensor(t ref, s *C.TF_Status) ref {
	defer report(s)
	return deref[tensorHandle](t).self
}

//export TF_NewOutputList
func TF_NewOutputList() ref {
	defer contain()
	return newRef(new(outputList))
}

//export TF_DeleteOutputList
func TF_DeleteOutputList(list ref) { discard[outputList](list) }

//export TF_OutputListSetNumOutputs
func TF_OutputListSetNumOutputs(list ref, count int32, s *C.TF_Status) {
	defer report(s)
	if eager.ListLength(count) != int(count) {
		invalid("an op cannot have %d outputs", count)
	}
	*deref[outputList](list) = make(outputList, count)
}

//export TF_OutputListNumOutputs
func TF_OutputListNumOutputs(list ref) int32 {
	defer contain()
	return int32(len(*deref[outputList](list)))
}

//export TF_OutputListGet
func TF_OutputListGet(list ref, index int32) ref {
	defer contain()
	return (*deref[outputList](list))[index]
}

//export TF_OutputListPushBack
func TF_OutputListPushBack(list, t ref, s *C.TF_Status) {
	defer report(s)
	l := deref[outputList](list)
	*l = append(*l, t)
}
