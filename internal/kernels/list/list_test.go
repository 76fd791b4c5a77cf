package list_test

import (
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	_ "github.com/runnel-ml/runnel/internal/kernels"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

var (
	doubles  = op.Attrs{"element_dtype": dense.Float64}
	anyShape = scalar(-1)
)

func scalar(i int) dense.Tensor       { return dense.Scalar(int32(i)) }
func ints(v ...int) dense.Tensor      { return dense.OfInts(dense.Int32, v) }
func longs(v ...int) dense.Tensor     { return dense.OfInts(dense.Int64, v) }
func vec(v ...float64) dense.Tensor   { return dense.Of(v) }
func pairs(v ...float64) dense.Tensor { return dense.Of(v, len(v)/2, 2) }

func TestLists(t *testing.T) {
	run := func(name string, in ...dense.Tensor) dense.Tensor { return optest.Run(t, name, doubles, in...)[0] }
	plain := func(name string, in ...dense.Tensor) dense.Tensor { return optest.Run(t, name, nil, in...)[0] }
	full := run("TensorListFromTensor", pairs(1, 2, 3, 4), ints(2))
	sparse := run("TensorListSetItem", run("TensorListReserve", anyShape, scalar(2)), scalar(1), vec(5, 6))
	for name, c := range map[string]struct{ list, want dense.Tensor }{
		"set":  {run("TensorListSetItem", full, scalar(0), vec(7, 8)), pairs(7, 8, 3, 4)},
		"push": {run("TensorListPushBack", full, vec(7, 8)), pairs(1, 2, 3, 4, 7, 8)},
		"pop":  {run("TensorListPopBack", full, anyShape), pairs(1, 2)},
		"regrown": {plain("TensorListResize", plain("TensorListResize", full, scalar(1)), scalar(2)),
			pairs(1, 2, 0, 0)},
		"unset":   {sparse, pairs(0, 0, 5, 6)},
		"scatter": {run("TensorListScatterV2", pairs(1, 2), ints(1), anyShape, scalar(3)), pairs(0, 0, 1, 2, 0, 0)},
		"into":    {run("TensorListScatterIntoExistingList", full, pairs(9, 9), ints(2)), pairs(1, 2, 3, 4, 9, 9)},
		"joined":  {run("TensorListConcatLists", full, full), pairs(1, 2, 3, 4, 1, 2, 3, 4)},
		"batch": {run("TensorListPushBackBatch", full.Reshape([]int{1}), pairs(7, 8)).Row(0),
			pairs(1, 2, 3, 4, 7, 8)},
		"sum":    {plain("AddN", full, sparse, full), pairs(2, 4, 11, 14)},
		"zeros":  {plain("ZerosLike", sparse), pairs(0, 0, 0, 0)},
		"intact": {full, pairs(1, 2, 3, 4)},
	} {
		t.Run(name, func(t *testing.T) { optest.Close(t, run("TensorListStack", c.list, anyShape), c.want, 0) })
	}
	optest.Close(t, run("TensorListGetItem", sparse, scalar(0), anyShape), vec(0, 0), 0)
	optest.Close(t, run("TensorListGather", full, ints(1, 1), ints(2)), pairs(3, 4, 3, 4), 0)
	ragged := plain("TensorListResize", run("TensorListSplit", vec(1, 2, 3), ints(-1), longs(1, 0, 2)), scalar(4))
	joined := optest.Run(t, "TensorListConcatV2", doubles, ragged, ints(-1), longs(0, 0, 0, 1))
	optest.Close(t, joined[0], vec(1, 2, 3, 0), 0)
	optest.Close(t, joined[1], longs(1, 0, 2, 1), 0)

	optest.Table(t,
		optest.Call("TensorListGetItem", doubles, full, scalar(2), anyShape).Fails("index 2 is out of range"),
		optest.Call("TensorListSetItem", doubles, full, scalar(0), vec(1)).Fails("cannot put float64[1]"),
		optest.Call("TensorListPushBack", doubles, run("EmptyTensorList", anyShape, scalar(0)), vec(1)).
			Fails("a full list"),
		optest.Call("TensorListPopBack", doubles, run("EmptyTensorList", anyShape, scalar(-1)), anyShape).
			Fails("an empty list"),
		optest.Call("TensorListStack", doubles, ragged, anyShape).Fails("are incompatible"),
		optest.Call("TensorListGather", doubles, full, ints(-1), anyShape).Fails("index -1 is out of range"),
		optest.Call("TensorListReserve", doubles, anyShape, scalar(-1)).Fails("cannot be negative"),
		optest.Call("TensorListSplit", doubles, vec(1, 2), anyShape, longs(1)).Fails("add up to 1"),
		optest.Call("TensorListScatterV2", doubles, pairs(1, 2), ints(3), anyShape, scalar(3)).
			Fails("index 3 is out of range"),
		optest.Call("TensorListConcatV2", doubles, ragged, anyShape, longs()).Fails("element 3 is unset"),
	)
}

// tape differentiates a chain of ops, each of which takes the first output of the one before as its first input.
type tape struct {
	t     *testing.T
	steps []*op.Backward
}

type value struct{ dense.Tensor }

func (v value) Shape() op.Shape { return op.Dims(v.Tensor.Shape()...) }

func (p *tape) Const(t dense.Tensor) op.Value            { return value{t} }
func (p *tape) Constant(v op.Value) (dense.Tensor, bool) { return v.(value).Tensor, true }

func (p *tape) Emit(name string, attrs op.Attrs, inputs ...op.Value) (outputs []op.Value, _ error) {
	var in []dense.Tensor
	for _, v := range inputs {
		in = append(in, v.(value).Tensor)
	}
	for _, t := range optest.Run(p.t, name, attrs, in...) {
		outputs = append(outputs, value{t})
	}
	return outputs, nil
}

func (p *tape) run(name string, attrs op.Attrs, in ...dense.Tensor) dense.Tensor {
	g := &op.Backward{Builder: p}
	var types []dense.DType
	for _, t := range in {
		g.Inputs, g.Wanted, types = append(g.Inputs, value{t}), append(g.Wanted, true), append(types, t.DType())
	}
	g.Node, g.Outputs = op.Must(op.Bind(name, attrs, types)), op.Must(p.Emit(name, attrs, g.Inputs...))
	g.Upstreams, p.steps = make([]op.Value, len(g.Outputs)), append(p.steps, g)
	return g.Outputs[0].(value).Tensor
}

// back takes back the last op, and returns the gradient of one of its inputs.
func (p *tape) back(upstream dense.Tensor, input int) dense.Tensor {
	g := p.steps[len(p.steps)-1]
	p.steps, g.Upstreams[0] = p.steps[:len(p.steps)-1], value{upstream}
	return op.Must(g.Run())[input].Values.(value).Tensor
}

func TestListGradients(t *testing.T) {
	x := pairs(1, 2, 3, 4)
	type step struct {
		name string
		rest []dense.Tensor
	}
	from, stack := step{"TensorListFromTensor", []dense.Tensor{anyShape}},
		step{"TensorListStack", []dense.Tensor{anyShape}}
	for _, c := range []struct {
		steps []step
		want  dense.Tensor // given that the upstream gradient is the output itself
	}{
		{[]step{from, {"TensorListSetItem", []dense.Tensor{scalar(0), vec(7, 8)}}, stack}, pairs(0, 0, 3, 4)},
		{[]step{from, {"TensorListPushBack", []dense.Tensor{vec(7, 8)}}, stack}, x},
		{[]step{from, {"TensorListPopBack", []dense.Tensor{anyShape}}, stack}, pairs(1, 2, 0, 0)},
		{[]step{from, {"TensorListGetItem", []dense.Tensor{scalar(1), anyShape}}}, pairs(0, 0, 3, 4)},
		{[]step{from, {"TensorListGather", []dense.Tensor{ints(1, 1), anyShape}}}, pairs(0, 0, 6, 8)},
		{[]step{from, {"TensorListScatterIntoExistingList", []dense.Tensor{x, ints(0, 3)}}, stack}, pairs(0, 0, 3, 4)},
		{[]step{{"TensorListScatter", []dense.Tensor{ints(2, 0), anyShape}}, stack}, x},
		{[]step{{"TensorListSplit", []dense.Tensor{anyShape, longs(2, 0)}}, {"TensorListConcat", nil}}, x},
	} {
		p, y := &tape{t: t}, x
		for _, s := range c.steps {
			y = p.run(s.name, doubles, append([]dense.Tensor{y}, s.rest...)...)
		}
		for range c.steps {
			y = p.back(y, 0)
		}
		optest.Close(t, y, c.want, 0)
	}
}

func TestOptionals(t *testing.T) {
	p, attrs := &tape{t: t}, op.Attrs{"output_types": []dense.DType{dense.Float64}, "output_shapes": []op.Shape{{}}}
	some, none := p.run("OptionalFromValue", nil, vec(1, 2)), optest.Run(t, "OptionalNone", nil)[0]
	optest.Close(t, p.run("OptionalGetValue", attrs, optest.Run(t, "AddN", nil, some, some)[0]), vec(2, 4), 0)
	optest.Close(t, p.back(p.back(vec(5, 6), 0), 0), vec(5, 6), 0)
	optest.Close(t, optest.Run(t, "OptionalHasValue", nil, none)[0], dense.Scalar(false), 0)
	optest.Fails(t, status.InvalidArgument, "expected an optional with 1 values", "OptionalGetValue", attrs, none)
	optest.Fails(t, status.InvalidArgument, "cannot add optional", "AddN", nil, some, none)
}

func TestTensorArrays(t *testing.T) {
	p, typed, flow := &tape{t: t}, op.Attrs{"dtype": dense.Float64}, dense.Scalar[float32](0)
	array := func(attrs op.Attrs) dense.Tensor { return optest.Run(t, "TensorArrayV3", attrs, scalar(2))[0] }

	a := array(op.Attrs{"dtype": dense.Float64, "dynamic_size": true, "clear_after_read": false})
	p.run("TensorArrayScatterV3", nil, a, ints(2, 0), pairs(1, 2, 3, 4), flow)
	optest.Close(t, optest.Run(t, "TensorArraySizeV3", nil, a, flow)[0], scalar(3), 0)
	optest.Close(t, p.run("TensorArrayReadV3", typed, a, scalar(0), flow), vec(3, 4), 0)
	optest.Close(t, p.run("TensorArrayGatherV3", typed, a, ints(0), flow), pairs(3, 4), 0)
	p.back(pairs(1, 1), 2)
	optest.Close(t, p.back(p.back(vec(5, 6), 2), 2), pairs(0, 0, 6, 7), 0)

	a = array(typed)
	p.run("TensorArraySplitV3", nil, a, vec(1, 2, 3), longs(1, 2), flow)
	optest.Close(t, p.run("TensorArrayConcatV3", typed, a, flow), vec(1, 2, 3), 0)
	optest.Close(t, p.back(p.back(vec(4, 5, 6), 1), 1), vec(4, 5, 6), 0)
	optest.Fails(t, status.InvalidArgument, "was cleared", "TensorArrayReadV3", typed, a, scalar(0), flow)
	optest.Fails(t, status.InvalidArgument, "already been written",
		"TensorArrayWriteV3", nil, a, scalar(0), vec(1), flow)
	optest.Fails(t, status.InvalidArgument, "index 2 is out of range",
		"TensorArrayWriteV3", nil, array(typed), scalar(2), vec(1), flow)
	optest.Fails(t, status.InvalidArgument, "has not been written",
		"TensorArrayReadV3", typed, array(typed), scalar(1), flow)
}

func TestStacks(t *testing.T) {
	env, typed := op.NewEnv(t.Context()), op.Attrs{"elem_type": dense.Float64}
	for version, size := range map[string][]dense.Tensor{"": nil, "V2": {scalar(2)}} {
		handle := op.Must(op.Eval(env, "Stack"+version, typed, size...))[0]
		for _, v := range []float64{1, 2} {
			op.Must(op.Eval(env, "StackPush"+version, nil, handle, vec(v)))
		}
		for _, v := range []float64{2, 1} {
			optest.Close(t, op.Must(op.Eval(env, "StackPop"+version, typed, handle))[0], vec(v), 0)
		}
		if _, err := op.Eval(env, "StackPop"+version, typed, handle); status.CodeOf(err) != status.InvalidArgument {
			t.Errorf("popping an empty stack gave %v", err)
		}
	}
	optest.Fails(t, status.NotFound, "there is no stack", "StackPop", typed, dense.Of([]string{"no", "such"}))
}
