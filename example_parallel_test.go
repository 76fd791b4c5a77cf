package runnel_test

import (
	"context"
	"fmt"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/ops"
)

// parallel runs each op on several devices. Each of its tensors holds one component for each of them.
type parallel struct {
	*runnel.Device
	devices []string
}

// component returns the part of t for one device. An ordinary tensor is the same for all.
func (p *parallel) component(t *runnel.Tensor, device int) *runnel.Tensor {
	if parts, ok := p.Unwrap(t); ok {
		return parts.([]*runnel.Tensor)[device]
	}
	return t
}

func (p *parallel) Execute(s *runnel.Scope, op *runnel.Op) ([]*runnel.Tensor, error) {
	inputs := op.Inputs()
	if op.Name() == runnel.CopyToHost {
		return []*runnel.Tensor{p.component(inputs[0], 0)}, nil
	}
	var byDevice [][]*runnel.Tensor
	for d, name := range p.devices {
		for i, t := range inputs {
			op.SetInput(i, p.component(t, d))
		}
		outputs, err := op.SetDevice(name).Run(s, nil) // at the same time, if s is asynchronous
		if err != nil {
			return nil, err
		}
		byDevice = append(byDevice, outputs)
	}
	var wrapped []*runnel.Tensor
	for i, first := range byDevice[0] {
		var parts []*runnel.Tensor
		for _, outputs := range byDevice {
			parts = append(parts, outputs[i])
		}
		wrapped = append(wrapped, p.Wrap(parts, first.DType(), first.Shape()))
	}
	return wrapped, nil
}

func ExampleCustomDevice_parallel() {
	rt := runnel.New(runnel.WithCPUs(2))
	p := &parallel{devices: rt.Devices()}
	var err error
	if p.Device, err = rt.AddDevice("PARALLEL:0", p); err != nil {
		panic(err)
	}
	s := rt.Scope(context.Background()).Async()
	x := p.Wrap([]*runnel.Tensor{runnel.Scalar(2.0), runnel.Scalar(3.0)}, runnel.Float64, runnel.Shape{})
	y := ops.Add(s, ops.Square(s, x), 1)
	for d := range p.devices {
		fmt.Println(p.component(y, d), p.component(y, d).Device())
	}
	// Output:
	// 5 /job:localhost/replica:0/task:0/device:CPU:0
	// 10 /job:localhost/replica:0/task:0/device:CPU:1
}
