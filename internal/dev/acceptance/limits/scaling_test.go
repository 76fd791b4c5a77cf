//go:build linux && !race

package limits

import (
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/checkpoint"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
	"github.com/runnel-ml/runnel/ops"
	"github.com/runnel-ml/runnel/savedmodel"
)

// cost reports the least processor time that f takes in a few tries, which other work on the machine changes little.
// Each try starts with no memory to reuse, so that small and large sizes alike pay for touching their pages.
func cost(b *testing.B, what string, tries int, f func() error) {
	used := func() time.Duration {
		var usage syscall.Rusage
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
			b.Fatal(err)
		}
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	least := time.Hour
	for range tries {
		debug.FreeOSMemory()
		start := used()
		if err := f(); err != nil {
			b.Fatal(err)
		}
		least = min(least, used()-start)
	}
	b.ReportMetric(least.Seconds()*1000, what+"-ms")
	b.ReportMetric(0, "ns/op")
}

func layer(b builder, x edge, i int) edge {
	w, bias := optest.Random(uint64(i), dense.Float32, width, width), optest.Random(uint64(i), dense.Float32, width)
	return b.Op("Relu", b.Op("BiasAdd", b.Op("MatMul", x, w), bias))
}

// repeated returns a graph that is n steps, one after another.
func repeated(step func(b builder, x edge, i int) edge) func(builder, edge, int) edge {
	return func(b builder, x edge, n int) edge {
		for i := range n {
			x = step(b, x, i)
		}
		return x
	}
}

var shapes = []struct {
	name  string
	usual int
	build func(b builder, x edge, n int) edge
}{
	{"layers", 1000, repeated(layer)},
	{"residuals", 1000, repeated(func(b builder, x edge, i int) edge { return b.Op("AddV2", x, layer(b, x, i)) })},
	{"chain", 5000, repeated(func(b builder, x edge, _ int) edge { return b.Op("Sin", x) })},
	{"branches", 1000, func(b builder, x edge, n int) edge {
		parts := make(edges, n)
		for i := range parts {
			parts[i] = layer(b, x, i)
		}
		return b.Apply("ConcatV2", nil, append(parts, b.Edge(1))...)[0]
	}},
	{"sum", 1000, func(b builder, x edge, n int) edge {
		parts := make(edges, n)
		for i := range parts {
			parts[i] = b.Op("Sin", b.Op("Mul", x, float64(i)))
		}
		return b.Apply("AddN", nil, parts...)[0]
	}},
	{"variables", 500, repeated(func(b builder, x edge, i int) edge {
		attrs := op.Attrs{"shared_name": fmt.Sprint("v", i), "dtype": dense.Float32, "shape": op.Shape{}}
		v := b.Op("VarHandleOp", attrs)
		b.Node("AssignVariableOp", v, x)
		return b.Op("AddV2", x, b.Read(v))
	})},
	{"functions", 500, repeated(func(b builder, x edge, i int) edge {
		return b.Call(func(b builder, a edges) edges { return edges{layer(b, a[0], i)} }, x)[0]
	})},
	{"conditions", 500, repeated(func(b builder, x edge, i int) edge {
		then := func(b builder, a edges) edges { return edges{layer(b, a[0], i)} }
		return b.If(b.Op("Sum", b.Op("Cos", x), []int{0, 1}), then, func(_ builder, a edges) edges { return a }, x)[0]
	})},
	{"nesting", 200, func(b builder, x edge, n int) edge { return nested(b, x, n, 1) }},
	{"recursion", 400, func(b builder, x edge, n int) edge { return recursive(b, x, n, 1) }},
	{"loop", 10_000, func(b builder, x edge, n int) edge {
		return b.Repeat(n, func(b builder, a edges) edges { return edges{layer(b, a[1], 0)} }, x)[0]
	}},
	{"list", 10_000, func(b builder, x edge, n int) edge {
		floats := op.Attrs{"element_dtype": dense.Float32}
		list := b.Repeat(n, func(b builder, a edges) edges {
			return edges{b.Op("TensorListSetItem", a[1], a[0], a[2]), layer(b, a[2], 0)}
		}, b.Op("TensorListReserve", -1, n, floats), x)[0]
		return b.Op("TensorListStack", list, -1, floats)
	}},
	{"megabytes", 100, func(b builder, x edge, n int) edge {
		const side = 512 // makes a megabyte
		x = b.Op("Tile", x, []int{1, side / width})
		for i := range n {
			x = b.Op("Tanh", b.Op("MatMul", x, optest.Random(uint64(i), dense.Float32, side, side)))
		}
		return x
	}},
}

// BenchmarkGraphs times reading a graph and running it for the first time, and then running it again.
func BenchmarkGraphs(b *testing.B) {
	for _, shape := range shapes {
		for _, n := range []int{shape.usual, 10 * shape.usual} {
			b.Run(fmt.Sprint(shape.name, "=", n), func(b *testing.B) {
				m := export(b, func(b builder, x edge) edge { return shape.build(b, x, n) })
				var run func() error
				cost(b, "load", 2, func() (err error) {
					if run, err = m.load(b); err != nil {
						return err
					}
					return run()
				})
				cost(b, "run", 5, run)
			})
		}
	}
}

// BenchmarkGradient times the gradient of a chain of ops: eagerly, traced and run for the first time, and run again.
func BenchmarkGradient(b *testing.B) {
	for _, n := range []int{1000, 10_000} {
		b.Run(fmt.Sprint("chain=", n), func(b *testing.B) {
			s, x := runnel.New().Scope(b.Context()), runnel.Zeros(runnel.Float32, 64, 64)
			cost(b, "eager", 2, func() error { return chainSlope(n)(s, x).Err() })
			var traced *runnel.Func[*runnel.Tensor, *runnel.Tensor]
			run := func() error { return traced.Call(s, x).Err() }
			cost(b, "load", 2, func() error { traced = runnel.Trace(chainSlope(n)); return run() })
			cost(b, "run", 5, run)
		})
	}
}

// BenchmarkSavedModel times a model of dense layers whose weights are variables: first many, then large ones.
func BenchmarkSavedModel(b *testing.B) {
	for _, size := range [][2]int{{500, width}, {5000, width}, {25, 1024}, {250, 1024}} {
		layers, side := size[0], size[1]
		b.Run(fmt.Sprintf("variables=%d,megabytes=%d", layers, layers*side*side*4>>20), func(b *testing.B) {
			s, dir := runnel.New().Scope(b.Context()), b.TempDir()+"/model"
			weights := make([]*runnel.Variable, layers)
			for i := range weights {
				weights[i] = runnel.NewVariable(s, ops.Fill(s, float32(i), side, side))
			}
			predict := savedmodel.Function{
				Inputs: map[string]runnel.Spec{"x": {DType: runnel.Float32, Shape: runnel.Shape{1, side}}},
				Body: func(s *runnel.Scope, in runnel.Named) runnel.Named {
					y := in["x"]
					for _, w := range weights {
						y = ops.Tanh(s, ops.MatMul(s, y, w.Read(s)))
					}
					return runnel.Named{"y": y}
				},
			}
			signatures := map[string]savedmodel.Function{savedmodel.DefaultSignature: predict}
			module := savedmodel.Module{Signatures: signatures}
			cost(b, "write", 1, func() error { return savedmodel.Save(s, dir, module) })
			var m *savedmodel.Model
			run := func() error {
				_, err := m.Predict(b.Context(), runnel.Zeros(runnel.Float32, 1, side))
				return err
			}
			cost(b, "load", 1, func() (err error) {
				if m, err = savedmodel.Load(b.Context(), os.DirFS(dir)); err != nil {
					return err
				}
				return run()
			})
			cost(b, "run", 5, run)
		})
	}
}

// BenchmarkCheckpoint writes a checkpoint, reads it back and compares. The larger size passes 2 GiB in one tensor, and
// 4 GiB in the file.
func BenchmarkCheckpoint(b *testing.B) {
	for _, megabytes := range []int{440, 4400} {
		b.Run(fmt.Sprint("megabytes=", megabytes), func(b *testing.B) {
			const small = 100
			dir, tensors := b.TempDir(), runnel.Named{"large": counting(megabytes<<20/2, 0)}
			for i := range small {
				tensors[fmt.Sprint("small", i)] = counting(megabytes<<20/2/small, uint32(i))
			}
			cost(b, "write", 1, func() error { return checkpoint.Save(b.Context(), dir+"/c", tensors) })
			var read runnel.Named
			cost(b, "read", 1, func() error {
				r, err := checkpoint.Open(os.DirFS(dir), "c")
				if err == nil {
					read, err = r.Read(b.Context(), r.Keys()...)
				}
				return err
			})
			for name, t := range tensors {
				if !slices.Equal(op.Must(runnel.View[uint32](t)), op.Must(runnel.View[uint32](read[name]))) {
					b.Errorf("%s has changed", name)
				}
			}
		})
	}
}

func counting(bytes int, first uint32) *runnel.Tensor {
	values := make([]uint32, bytes/4)
	for i := range values {
		values[i] = first + uint32(i)
	}
	return runnel.Borrow(values)
}
