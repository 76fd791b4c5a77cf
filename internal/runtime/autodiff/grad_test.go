package autodiff_test

import (
	"cmp"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/ops"
	"github.com/runnel-ml/runnel/ops/raw"
)

func TestUnconnectedAndMissingGradients(t *testing.T) {
	for _, w := range ways {
		grads := w.Run(newScope(t), func(s scope, x tensors) tensors {
			_, poisoned := runnel.Grad(s, x[:1], func(s scope) tensor { return ops.Add(s, x[0], runnel.Scalar(1)) })
			g := func(s scope) tensor {
				missing := raw.PreventGradient(s, x[2])
				return ops.AddN(s, ops.Square(s, x[0]), ops.StopGradient(s, x[1]), ops.Neg(s.NoGrad(), x[1]), missing)
			}
			_, plain := runnel.Grad(s, x, g)
			_, zeros := runnel.Grad(s, x[1:2], g, runnel.ZerosIfUnconnected())
			_, none := runnel.Grad(s, x[1:2], g, runnel.NilIfUnconnected())
			return append(plain, zeros[0], none[0], poisoned[0])
		}, tensors{vector(3), vector(4), vector(5)})
		prints(t, grads[0], "[6]")
		fails(t, grads[1].Err(), runnel.InvalidArgument, "no gradient reaches source 1")
		prints(t, grads[3], "[0]")
		if grads[2].Err() == nil || grads[4] != nil || grads[5].Err() == nil {
			t.Errorf("%s: got %v, %v and %v", w.Name, grads[2], grads[4], grads[5])
		}
	}
}

func TestLateFailureReachesTheGradient(t *testing.T) {
	s := newScope(t).Async()
	x, open := gated(t, s, vector(-1))
	f := func(s scope) tensors {
		return tensors{ops.Add(s, x, raw.CheckNumerics(s.NoGrad(), ops.Log(s.NoGrad(), x), "late"))}
	}
	_, ones := runnel.VJP(s, tensors{x}, f, nil)
	_, weighted := runnel.VJP(s, tensors{x}, f, tensors{vector(2)})
	open()
	fails(t, ones[0].Err(), runnel.InvalidArgument, "late")
	fails(t, weighted[0].Err(), runnel.InvalidArgument, "late")
}

func TestCotangentsAreChecked(t *testing.T) {
	s, x := newScope(t), vector(1, 2)
	for want, cotangents := range map[string]tensors{"2 cotangents for 1": {x, x}, "float64[1] for": {vector(1)}} {
		_, grads := runnel.VJP(s, tensors{x}, func(s scope) tensors { return tensors{ops.Neg(s, x)} }, cotangents)
		fails(t, grads[0].Err(), runnel.InvalidArgument, want)
	}
}

func TestTapeOutlivesRelease(t *testing.T) {
	s, x := newScope(t), large(3)
	out, tape := runnel.Record(s, tensors{x}, func(s scope) tensors {
		square := ops.Square(s, x)
		defer square.Release()
		return tensors{ops.Square(s, square)}
	})
	for range 2 {
		large(7).Release()
		prints(t, ops.Max(s, tape.Grad(s, out[0])[0]), "108")
	}
	tape.Release()
	fails(t, tape.Grad(s, out[0])[0].Err(), runnel.FailedPrecondition, "released")
}

func TestGradientsAreSeparateHandles(t *testing.T) {
	s, a, b := newScope(t), large(1), large(2)
	_, grads := runnel.Grad(s, tensors{a, b}, func(s scope) tensor { return ops.Add(s, a, b) })
	grads[0].Release()
	large(5)
	prints(t, ops.Max(s, grads[1]), "1")
}

func TestSparseGradients(t *testing.T) {
	for _, w := range ways {
		s := newScope(t)
		table := runnel.NewVariable(s, runnel.Zeros(runnel.Float32, 5, 2))
		lookUp := runnel.Trace(func(s scope, rows tensor) tensor { return ops.Gather(s, table, rows, 0) })
		grads := w.Run(s, func(s scope, rows tensors) tensors {
			_, sparse := runnel.Grad(s, []*runnel.Variable{table}, func(s scope) tensor {
				return ops.Add(s, lookUp.Call(s, rows[0]), ops.Gather(s, table.Read(s), rows[1], 0))
			})
			_, mixed := runnel.Grad(s, []*runnel.Variable{table}, func(s scope) tensor {
				return ops.Add(s, ops.Sum(s, lookUp.Call(s, rows[0])), ops.Sum(s, table))
			})
			return tensors{sparse[0], mixed[0], ops.Neg(s, sparse[0])}
		}, tensors{runnel.FromSlice([]int32{1, 3}), runnel.FromSlice([]int64{3, 4})})
		values, indices, sparse := grads[0].Sparse()
		if _, _, mixed := grads[1].Sparse(); !sparse || mixed || values.Shape().String() != "[4,2]" {
			t.Fatalf("%s: got the rows %v of %v; sparse and dense sum to sparse: %v", w.Name, indices, values, mixed)
		}
		prints(t, grads[0], "[[0 0] [1 1] [0 0] [2 2] [1 1]]")
		prints(t, grads[1], "[[1 1] [2 2] [1 1] [2 2] [1 1]]")
		prints(t, ops.Sum(s, grads[2]), "-8")
	}
}

func liveBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // which empties the pools
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestTapeHoldsLittle(t *testing.T) {
	const uses, size = 10000, 4 << 14
	s, x, before, peak := newScope(t), large(1), liveBytes(), 0
	everyRow := ops.Range(s, int32(0), 1<<14, 1)
	probe := func(s scope, y tensor) tensor {
		peak = max(peak, liveBytes())
		return runnel.CustomGrad(s, tensors{y}, tensors{y}, func(_ scope, up tensors) tensors {
			peak = max(peak, liveBytes())
			return up
		})[0]
	}
	_, grads := runnel.Grad(s, tensors{x}, func(s scope) tensor {
		y := probe(s, x)
		for use := range uses {
			if use%50 == 0 {
				y = ops.Add(s, y, ops.Gather(s, x, everyRow, 0))
			} else {
				y = ops.Add(s, y, x)
			}
		}
		return probe(s, y)
	})
	prints(t, ops.Min(s, grads[0]), "10001")
	if held := peak - before; held > 100*size {
		t.Errorf("the tape held %d bytes, which is %d tensors", held, held/size)
	}
}

func TestCustomGradientSurvivesTracing(t *testing.T) {
	halved := runnel.Trace(func(s scope, x tensor) tensor {
		y := ops.Square(s, x)
		return runnel.CustomGrad(s, tensors{x}, tensors{y}, func(s scope, up tensors) tensors {
			return tensors{ops.Mul(s, up[0], y)}
		})[0]
	})
	everyWay(t, func(s scope, x tensors) tensors {
		y, grads := runnel.Grad(s, x, func(s scope) tensor { return halved.Call(s, x[0]) })
		return tensors{y, grads[0]}
	}, tensors{vector(3)}, "[9]", "[9]")

	s, x := newScope(t), vector(1)
	for want, given := range map[string]tensors{"0 tensors for 1": {}, "float64[2] for": {vector(1, 2)}} {
		_, grads := runnel.Grad(s, tensors{x}, func(s scope) tensor {
			return runnel.CustomGrad(s, tensors{x}, tensors{x}, func(scope, tensors) tensors { return given })[0]
		})
		fails(t, grads[0].Err(), runnel.InvalidArgument, want)
	}
}

// A gradient that ran a branch or a loop again would draw other numbers than the forward pass did.
func TestGradientSeesTheForwardRandomNumbers(t *testing.T) {
	g := ops.NewGenerator(newScope(t), 1)
	everyWay(t, func(s scope, x tensors) tensors {
		noisy := func(s scope, y tensor) tensor { return ops.Mul(s, y, g.UniformLike(s, y)) }
		y, grads := runnel.Grad(s, x, func(s scope) tensor {
			return ops.While(s, [2]tensor{runnel.Scalar[int32](0), x[0]},
				func(s scope, v [2]tensor) tensor { return ops.Less(s, v[0], 3) },
				func(s scope, v [2]tensor) [2]tensor {
					return [2]tensor{ops.Add(s, v[0], 1), ops.Switch(s, v[0],
						func(s scope) tensor { return noisy(s, v[1]) },
						func(scope) tensor { return v[1] },
						func(s scope) tensor { return noisy(s, noisy(s, v[1])) })}
				})[1]
		})
		return tensors{ops.Less(s, ops.Abs(s, ops.Sub(s, y, grads[0])), 1e-12)}
	}, tensors{vector(1, 1)}, "[true true]")
}

// The gradient of a tensor array is itself an array, which a loop's gradient shares with the ops around it.
func TestGradientThroughTensorArrayInLoop(t *testing.T) {
	everyWay(t, func(s scope, x tensors) tensors {
		y, tape := runnel.Record(s, x, func(s scope) tensors {
			array, flow := raw.TensorArrayV3(s, runnel.Scalar[int32](2), runnel.Float64)
			flow = ops.While(s, [2]tensor{runnel.Scalar[int32](0), flow},
				func(s scope, v [2]tensor) tensor { return ops.Less(s, v[0], 2) },
				func(s scope, v [2]tensor) [2]tensor {
					return [2]tensor{
						ops.Add(s, v[0], 1), raw.TensorArrayWriteV3(s, array, v[0], ops.Square(s, x[0]), v[1]),
					}
				})[1]
			return tensors{raw.TensorArrayGatherV3(s, array, runnel.FromSlice([]int32{0, 1}), flow, runnel.Float64)}
		})
		return tensors{y[0], tape.Grad(s, y[0])[0]}
	}, tensors{vector(3)}, "[[9] [9]]", "[12]")
}

func TestATermOnAnotherScopeIsNeverDropped(t *testing.T) {
	base := newScope(t)
	v, yes := runnel.NewVariable(base, vector(3)), runnel.Scalar(true)
	square := runnel.Trace(func(s scope, x tensor) tensor { return ops.Square(s, x) })
	positive := func(s scope, x tensor) tensor { return ops.Greater(s, ops.Sum(s, x), 0) }
	// Each term is added to x + v, and both are 3.
	for name, c := range map[string]struct {
		term func(outer, s scope, x tensor) tensor
		want string
	}{
		"a tensor": {func(outer, _ scope, x tensor) tensor { return ops.Square(outer, x) }, ""},
		"a variable": {func(outer, _ scope, _ tensor) tensor {
			return ops.Neg(outer, ops.Square(outer, v))
		}, ""},
		"a recorded tensor": {func(outer, s scope, x tensor) tensor { return ops.Square(outer, ops.Neg(s, x)) }, ""},
		"a call":            {func(outer, _ scope, x tensor) tensor { return square.Call(outer, x) }, ""},
		"an argument":       {func(outer, s scope, x tensor) tensor { return square.Call(s, ops.Neg(outer, x)) }, ""},
		"a branch": {func(outer, _ scope, x tensor) tensor {
			branch := func(s scope) tensor { return ops.Square(s, x) }
			return ops.Cond(outer, positive(outer, x), branch, branch)
		}, ""},
		"a capture": {func(outer, s scope, x tensor) tensor {
			y := ops.Neg(outer, x)
			branch := func(s scope) tensor { return ops.Square(s, y) }
			return ops.Cond(s, positive(s, x), branch, branch)
		}, ""},
		"a gradient": {func(outer, _ scope, x tensor) tensor {
			_, g := runnel.Grad(outer, tensors{x}, func(s scope) tensor { return ops.Square(s, x) })
			return g[0]
		}, ""},
		"the middle scope": {func(_, s scope, x tensor) tensor {
			_, g := runnel.Grad(s, tensors{x}, func(inner scope) tensor { return ops.Mul(inner, x, ops.Neg(s, x)) })
			return g[0]
		}, ""},

		"NoGrad":        {func(outer, _ scope, x tensor) tensor { return ops.Mul(outer.NoGrad(), x, v) }, "[[1] [1]]"},
		"stopped there": {func(outer, _ scope, x tensor) tensor { return ops.StopGradient(outer, x) }, "[[1] [1]]"},
		"stopped here": {func(outer, s scope, x tensor) tensor {
			return ops.StopGradient(s, ops.Neg(outer, x))
		}, "[[1] [1]]"},
		"a mask": {func(outer, s scope, x tensor) tensor {
			return ops.Where(s, ops.And(outer, positive(outer, x), yes), x, 0)
		}, "[[2] [1]]"},
		"a custom gradient": {func(outer, s scope, x tensor) tensor {
			return runnel.CustomGrad(s, tensors{x}, tensors{ops.Square(outer, x)},
				func(_ scope, upstream tensors) tensors { return upstream })[0]
		}, "[[2] [1]]"},
		"a constant result of a branch": {func(_, s scope, x tensor) tensor {
			branch := func(s scope) tensors { return tensors{ops.Neg(s, x), ops.Neg(s, vector(1))} }
			return ops.Cond(s, positive(s, x), branch, branch)[1]
		}, "[[1] [1]]"},
		"another source": {func(_, s scope, x tensor) tensor {
			y := ops.OnesLike(s, x)
			_, g := runnel.Grad(s, tensors{y}, func(inner scope) tensor { return ops.Mul(inner, y, ops.Square(s, x)) })
			return g[0]
		}, "[[7] [1]]"},
	} {
		for _, w := range ways {
			grads := w.Run(base, func(outer scope, x tensors) tensors {
				earlier := ops.Mul(outer, ops.Mul(outer, x[0], v), 0)
				_, grads := runnel.Grad(outer, tensors{x[0], v.Handle()}, func(s scope) tensor {
					return ops.AddN(s, x[0], v.Read(s), earlier, c.term(outer, s, x[0]))
				})
				return grads
			}, tensors{vector(3)})
			want := cmp.Or(c.want, "on another scope")
			if got := fmt.Sprint(grads); !strings.Contains(got, want) {
				t.Errorf("%s, %s: got %s, want %s", name, w.Name, got, want)
			}
		}
	}
	_, grads := runnel.Grad(base, []*runnel.Variable{v}, func(scope) tensor { return ops.Square(base, v) },
		runnel.ZerosIfUnconnected())
	fails(t, grads[0].Err(), runnel.FailedPrecondition, "on another scope")
}

func TestGoroutinesShareAScopeAndAVariable(t *testing.T) {
	s := newScope(t)
	v := runnel.NewVariable(s, vector(3))
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			for range 200 {
				nine := ops.Square(s, v)
				_, grads := runnel.Grad(s, []*runnel.Variable{v}, func(s scope) tensor {
					runtime.Gosched()
					return ops.Mul(s, nine, v)
				})
				prints(t, grads[0], "[9]")
				prints(t, runnel.Trace(func(s scope, x tensor) tensor {
					runtime.Gosched()
					return ops.Add(s, x, v)
				}).Call(s, nine), "[12]")
			}
		})
	}
	group.Wait()
}

func TestStateOnAnEnclosingScopeIsRefused(t *testing.T) {
	outer := newScope(t)
	v := runnel.NewVariable(outer, vector(3))
	for name, f := range map[string]func(s scope, x tensor) tensor{
		"a read in a trace":  func(s scope, x tensor) tensor { return ops.Add(s, x, v.Read(outer)) },
		"a write in a trace": func(_ scope, _ tensor) tensor { return runnel.Poison(v.Assign(outer, vector(4))) },
		"a write in a branch": func(s scope, x tensor) tensor {
			return ops.Cond(s, ops.Less(s, ops.Sum(s, x), 0),
				func(scope) tensor { _ = v.Assign(s, x); return x }, func(scope) tensor { return x })
		},
		"a read in a loop": func(s scope, x tensor) tensor {
			return ops.While(s, x, func(s scope, x tensor) tensor { return ops.Less(s, ops.Sum(s, x), 9) },
				func(inner scope, x tensor) tensor { return ops.Add(inner, x, v.Read(s)) })
		},
	} {
		_, err := runnel.Trace(f).Function(outer, vector(1))
		t.Run(name, func(t *testing.T) { fails(t, err, runnel.FailedPrecondition, "enclosing scope") })
	}
	prints(t, v.Read(outer), "[3]")
}

func TestExportKeepsCustomGradients(t *testing.T) {
	s := newScope(t)
	f := runnel.Trace(func(s scope, x tensor) tensor {
		y := ops.Square(s, x)
		branch := func(s scope) tensor {
			return runnel.CustomGrad(s, tensors{x}, tensors{y},
				func(s scope, upstream tensors) tensors { return tensors{ops.Mul(s, upstream[0], y)} })[0]
		}
		return ops.Cond(s, ops.Greater(s, ops.Sum(s, x), 0), branch, branch)
	})
	other, x := newScope(t), vector(3)
	for _, def := range must(must(f.Function(s, x)).Export("f")) {
		must(other.Runtime().AddFunctionDef(def, nil))
	}
	for _, w := range ways {
		got := w.Run(other, func(s scope, x tensors) tensors {
			first, second := runnel.Grad(s, x, func(s scope) tensor {
				_, grads := runnel.Grad(s, x, func(s scope) tensor { return must(s.Execute("f", nil, x...))[0] })
				return grads[0]
			})
			return tensors{first, second[0]}
		}, tensors{x})
		prints(t, got[0], "[9]")
		prints(t, got[1], "[6]")
	}
}
