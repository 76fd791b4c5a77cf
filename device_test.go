package runnel_test

import (
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/ops"
)

func TestCustomDevices(t *testing.T) {
	for _, w := range ways {
		s := newScope(t, runnel.WithCPUs(2))
		device := &parallel{devices: s.Runtime().Devices()}
		device.Device = must(s.Runtime().AddDevice("PARALLEL:0", device))
		x := device.Wrap(tensors{vector(1), vector(2)}, runnel.Float64, runnel.Shape{1})
		v := runnel.NewVariable(s.On("PARALLEL"), vector(3))
		out := w.Run(s, func(s scope, x tensors) tensors {
			_, grads := runnel.Grad(s, x, func(s scope) tensor { return ops.Mul(s, ops.Square(s, x[0]), v) })
			return grads
		}, tensors{x})
		prints(t, out[0], "[6]")
		prints(t, s.CopyTo(out[0], "CPU:1"), "[6]")
		parts, _ := device.Unwrap(out[0])
		prints(t, ops.Concat(s, 0, parts.(tensors)...), "[6 12]")

		inside := w.Run(s, func(s scope, x tensors) tensors {
			return tensors{ops.Neg(s.On("PARALLEL"), x[0])}
		}, tensors{vector(4)})
		isOn(t, inside[0], "PARALLEL:0")
		prints(t, inside[0], "[-4]")
	}
	rt := runnel.New()
	must(rt.AddDevice("WRONG:0", runnel.CustomDeviceFunc(func(scope, *runnel.Op) (tensors, error) { return nil, nil })))
	fails(t, ops.Neg(rt.Scope(t.Context()).On("WRONG"), vector(1)).Err(), runnel.InvalidArgument, "returned outputs")
	_, err := rt.AddDevice("CPU:0", runnel.CustomDeviceFunc(nil))
	fails(t, err, runnel.AlreadyExists)
}
