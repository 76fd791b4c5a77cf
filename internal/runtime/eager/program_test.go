package eager_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/ops"
)

// program is a seeded sequence of ops on int32 vectors and two variables, some of which fail.
type program struct {
	seed     uint64
	dividing bool   // it divides, which fails on data
	midway   func() // called halfway, if set
	vars     [2]*runnel.Variable
}

const programWidth = 128 // enough for buffers to be counted, and so forwarded

// outcome is what a program leaves behind, printed.
type outcome struct {
	results []string // empty where poisoned
	vars    []string
	failed  bool // a side effect
}

func (p *program) run(s scope, args tensors) tensors {
	r := rand.New(rand.NewPCG(p.seed, 3))
	values := slices.Clone(args)
	pick := func() tensor { return values[r.IntN(len(values))] }
	cancelled, cancel := context.WithCancel(s.Context())
	cancel()
	for step := range 30 {
		if step == 15 && p.midway != nil {
			p.midway()
		}
		s, a, b, v := s, pick(), pick(), p.vars[r.IntN(2)]
		if r.IntN(40) == 0 {
			s = s.WithContext(cancelled)
		}
		var y tensor
		switch kind := r.IntN(40); {
		case kind == 0:
			y = ops.Add(s, a, runnel.FromSlice([]int32{1, 2, 3}))
		case kind < 3 && p.dividing:
			y = ops.FloorDiv(s, a, ops.Mod(s, b, 97))
		case kind < 10:
			_ = v.AssignAdd(s, a) // the executor remembers a failure
		case kind < 14:
			_ = v.Assign(s, a)
		case kind < 20:
			y = v.Read(s)
		case kind < 26:
			y = ops.Sub(s, a, v)
		case kind < 33:
			product := ops.Mul(s, a, b)
			y = ops.Neg(s, product)
			product.Release()
		default:
			y = ops.Maximum(s, ops.Add(s, a, step), b)
		}
		if y != nil {
			values = append(values, y)
		}
	}
	return values[len(args):]
}

func (p program) outcome(ctx context.Context, rt *runnel.Runtime, way string) outcome {
	plain := rt.Scope(context.Background())
	counting := ops.Range(plain, int32(1), programWidth+1, 1)
	p.vars = [2]*runnel.Variable{
		runnel.NewVariable(plain, counting), runnel.NewVariable(plain, ops.Neg(plain, counting)),
	}
	s, run := rt.Scope(ctx), p.run
	if way != "sync" && way != "traced" {
		s = s.Async()
	}
	if way == "traced" || way == "traced async" {
		run = runnel.Trace(p.run).Call
	}
	results := run(s, tensors{counting, ops.Square(plain, counting)})
	o := outcome{failed: s.WithContext(context.Background()).Wait() != nil}
	text := func(t tensor) string {
		if values, err := runnel.Data[int32](t); err == nil {
			return fmt.Sprint(values)
		}
		return ""
	}
	for _, t := range results {
		o.results = append(o.results, text(t))
	}
	o.vars = []string{text(p.vars[0].Read(plain)), text(p.vars[1].Read(plain))}
	return o
}

func (o outcome) equal(other outcome) bool {
	return slices.Equal(o.results, other.results) && slices.Equal(o.vars, other.vars) && o.failed == other.failed
}

// within reports whether each result is either poisoned or the same as in the other.
func (o outcome) within(other outcome) bool {
	return slices.EqualFunc(o.results, other.results, func(a, b string) bool { return a == "" || a == b })
}

func checkProgram(t *testing.T, rt *runnel.Runtime, seed uint64) (poisoned, sound int) {
	p := program{seed: seed, dividing: seed%3 == 0}
	want := p.outcome(t.Context(), rt, "sync")
	for _, way := range []string{"async", "traced", "traced async"} {
		got := p.outcome(t.Context(), rt, way)
		// In a graph, an op that fails on its data fails the whole call.
		whole := p.dividing && way != "async" && slices.Contains(want.results, "") && slices.Max(got.results) == ""
		if !got.equal(want) && !whole {
			t.Errorf("seed %d: %s gives\n%v\nbut sync gives\n%v", seed, way, got, want)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	p.midway = cancel
	if got := p.outcome(ctx, rt, "async"); !got.within(want) || got.results[len(got.results)-1] != "" {
		t.Errorf("seed %d: cancelled halfway, async gives\n%v\nbut sync gives\n%v", seed, got, want)
	}
	poisoned = len(slices.DeleteFunc(slices.Clone(want.results), func(s string) bool { return s != "" }))
	return poisoned, len(want.results) - poisoned
}

func TestProgramsAgreeInEveryWay(t *testing.T) {
	rt, poisoned, sound := runnel.New(runnel.WithQueueLimit(8)), 0, 0
	for seed := range uint64(150) {
		p, s := checkProgram(t, rt, seed)
		poisoned, sound = poisoned+p, sound+s
	}
	if poisoned < sound/20 || sound < poisoned {
		t.Errorf("%d results were poisoned and %d were not, which tests too little", poisoned, sound)
	}
}

func TestManyGoroutines(t *testing.T) {
	const goroutines, rounds = 64, 20
	rt := runnel.New(runnel.WithCacheSizes(8, 2))
	shared := rt.Scope(t.Context()).Async()
	total, weights := runnel.NewVariable(shared, runnel.Scalar[float32](0)), large(2)
	scaled := runnel.Trace(func(s scope, x tensor) tensor { return ops.Mul(s, ops.Sum(s, x), ops.Mean(s, weights)) })
	var group sync.WaitGroup
	for g := range goroutines {
		group.Go(func() {
			checkProgram(t, rt, uint64(1000+g))
			s := []scope{shared, rt.Scope(t.Context()), rt.Scope(t.Context()).Async()}[g%3]
			for round := range rounds {
				x := ops.Fill(s, float32(g), 1+round%5, 64)
				y, grads := runnel.Grad(s, tensors{x}, func(s scope) tensor { return scaled.Call(s, x) })
				z := scaled.Call(s, x)
				x.Release()
				want := fmt.Sprint(g * (1 + round%5) * 128)
				prints(t, y, want)
				prints(t, z, want)
				prints(t, ops.Max(s, grads[0]), "2")
				if err := total.AssignAdd(s, runnel.Scalar[float32](1)); err != nil {
					t.Error(err)
				}
				if g == 0 {
					rt.ClearCaches()
				}
			}
			if err := s.Wait(); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	prints(t, total.Read(shared), fmt.Sprint(goroutines*rounds))
}
