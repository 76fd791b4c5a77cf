package autodiff

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
	"github.com/runnel-ml/runnel/internal/runtime/trace"
	"github.com/runnel-ml/runnel/internal/runtime/vjp"
)

// A symbolic branch or loop is differentiated one tape at a time, innermost first. Each body is split into a forward
// graph, which also returns the values that its gradient reads, and a backward graph. The widened op is then issued
// under the remaining tapes, which may widen it again; that is all that higher orders need.

// split is a body and its gradient.
type split struct {
	forward  *trace.Trace // returns the body's outputs, and then the saved values
	backward *trace.Trace // takes a gradient for each flowing output; returns one, or nil, for each input of the body
	outputs  int
	flowing  []bool // the outputs that depend on a wanted input
	from     []int  // for each capture of backward: an input of the body or, counting on from those, a saved value
}

// reach returns which outputs of g depend on the given inputs through tensors that can have gradients.
func reach(g *graph.Graph, inputs []bool) []bool {
	reached := map[*graph.Node]bool{}
	carries := func(e graph.Edge) bool { return reached[e.Node] && tensor.Differentiable(e.DType()) }
	for i, n := range g.Inputs {
		reached[n] = inputs[i]
	}
	for _, n := range g.Nodes {
		reached[n] = reached[n] || slices.ContainsFunc(n.In, carries)
	}
	return xslices.Map(g.Outputs, carries)
}

// splitBody differentiates a body whose inputs have the given facts. Inputs for which direct is set are at hand when
// the gradient runs, and need not be saved.
func splitBody(
	s *eager.Scope, body *graph.Graph, facts []op.Fact, wanted, flowing []bool, direct func(int) bool,
) *split {
	inner, args := trace.Start(s, "forward").AllowReleased(), make([]*tensor.Handle, len(body.Inputs))
	for i, n := range body.Inputs {
		args[i] = trace.Arg(inner, n.OutTypes[0], facts[i])
	}
	outputs, recording := Record(inner, pickWhere(args, wanted), func(s *eager.Scope, r *Recording) []*tensor.Handle {
		r.deferred = true
		return vjp.Replay(s, body, args)
	})
	targets := pickWhere(outputs, flowing)
	p := &split{outputs: len(outputs), flowing: flowing}
	p.backward = trace.Gradient(inner, targets, func(s *eager.Scope, cotangents []*tensor.Handle) []*tensor.Handle {
		grads := spread(xslices.Map(recording.Backward(s, targets, cotangents, Nil, false), s.Densify), wanted)
		for i, g := range grads {
			if g == nil && wanted[i] && !direct(i) { // a loop's next round needs one
				grads[i] = vjp.Zeros(s, args[i])
			}
		}
		return grads
	})
	var saved []*tensor.Handle
	for _, h := range p.backward.Captures {
		at := slices.Index(args, h)
		if at < 0 || !direct(at) {
			at, saved = len(args)+len(saved), append(saved, h)
		}
		p.from = append(p.from, at)
	}
	p.forward = trace.Finish(inner, append(outputs, saved...))
	return p
}

func (p *split) saved() []*tensor.Handle { return p.forward.Results[p.outputs:] }

func (p *split) runForward(s *eager.Scope, in []*tensor.Handle) []*tensor.Handle {
	return p.forward.Replay(s, in, p.forward.Captures)
}

// runBackward takes a gradient for each output of the body that flows.
func (p *split) runBackward(s *eager.Scope, cotangents, in, saved []*tensor.Handle) []*tensor.Handle {
	values := slices.Concat(in, saved)
	return p.backward.Replay(s, cotangents, xslices.Map(p.from, func(i int) *tensor.Handle { return values[i] }))
}

// connected reports whether a gradient, or its failure, reaches input i.
func (p *split) connected(i int) bool {
	return i < len(p.backward.Results) && p.backward.Results[i] != nil
}

func pickWhere[T any](list []T, mask []bool) (picked []T) {
	for i, v := range list[:min(len(list), len(mask))] {
		if mask[i] {
			picked = append(picked, v)
		}
	}
	return picked
}

// spread undoes pickWhere, with nil in the other places.
func spread(picked []*tensor.Handle, mask []bool) []*tensor.Handle {
	list := make([]*tensor.Handle, len(mask))
	for i := range mask {
		if mask[i] {
			list[i], picked = picked[0], picked[1:]
		}
	}
	return list
}

// Branch implements eager.Recorder.
func (r *Recording) Branch(
	s *eager.Scope, selector *tensor.Handle, indexed bool, branches []eager.BranchFunc,
) ([]*tensor.Handle, error) {
	c, err := trace.Branch(s, selector, indexed, branches)
	switch {
	case err != nil:
		return nil, err
	case showInputs(s, c.Inputs[1:]):
		return r.branch(s, c.Inputs, indexed, c.Bodies)
	}
	return c.Emit(s)
}

// Loop implements eager.Recorder.
func (r *Recording) Loop(
	s *eager.Scope, state []*tensor.Handle, cond eager.CondFunc, body eager.BodyFunc,
) ([]*tensor.Handle, error) {
	c, err := trace.Loop(s, state, cond, body)
	switch {
	case err != nil:
		return nil, err
	case showInputs(s, c.Inputs):
		return r.loop(s, c.Inputs, len(state), c.Bodies[0], c.Bodies[1])
	}
	return c.Emit(s)
}

// showInputs shows the inputs of a control op to each of the scope's tapes, and returns whether one of them tracks one.
func showInputs(s *eager.Scope, in []*tensor.Handle) (found bool) {
	for _, t := range s.Tapes() {
		r := t.(*Recording)
		r.noteStrays(in)
		found = found || slices.ContainsFunc(in, r.tracks)
	}
	return found
}

// recordControl records a control op that was issued on s, on this tape only. Grad gets a gradient for each flowing
// output.
func (r *Recording) recordControl(
	s *eager.Scope, name string, in, out []*tensor.Handle, flowing []bool, grad eager.BodyFunc,
) {
	for i, flows := range flowing {
		if !flows { // the op that was issued could not tell
			out[i].Forget(r.watch)
		}
	}
	out = pickWhere(out, flowing)
	def := &op.Def{Saves: op.SavesNothing, Grad: vjp.GradientOf(func(b *vjp.Backward) []*tensor.Handle {
		return grad(b.Scope, vjp.OrZeros(b.Scope, b.Upstreams, out))
	})}
	s.Lineage(in).Mark(out)
	r.record(&op.Node{Op: name, Def: def, InTypes: tensor.DTypes(in), OutTypes: tensor.DTypes(out)}, in, out)
}

// branch issues and records a branch whose bodies take in[1:]. The recording is the innermost tape of s.
func (r *Recording) branch(
	s *eager.Scope, in []*tensor.Handle, indexed bool, bodies []*graph.Graph,
) ([]*tensor.Handle, error) {
	selector, args := in[0], in[1:]
	others, wanted := s.WithoutInnermostTape(), xslices.Map(args, r.tracks)
	flowing := make([]bool, len(bodies[0].Outputs))
	for _, body := range bodies {
		for i, reached := range reach(body, wanted) {
			flowing[i] = flowing[i] || reached
		}
	}
	facts := xslices.Map(args, (*tensor.Handle).Fact)
	splits := xslices.Map(bodies, func(body *graph.Graph) *split {
		return splitBody(s, body, facts, wanted, flowing, func(int) bool { return true })
	})
	out, err := others.Branch(selector, indexed, xslices.Map(splits, func(taken *split) eager.BranchFunc {
		return func(s *eager.Scope) []*tensor.Handle {
			values := taken.runForward(s, args)
			results := slices.Clone(values[:taken.outputs])
			for _, p := range splits {
				if p == taken {
					results = append(results, values[p.outputs:]...)
				} else {
					for _, h := range p.saved() {
						results = append(results, filler(s, h))
					}
				}
			}
			return results
		}
	}))
	if err != nil {
		return nil, err
	}
	saved, rest := map[*split][]*tensor.Handle{}, out[len(flowing):]
	connected := make([]bool, len(args))
	for _, p := range splits {
		saved[p], rest = rest[:len(p.saved())], rest[len(p.saved()):]
		for i := range connected {
			connected[i] = connected[i] || p.connected(i)
		}
	}
	r.recordControl(s, "If", args, out, flowing, func(s *eager.Scope, cotangents []*tensor.Handle) []*tensor.Handle {
		grads, err := s.Branch(selector, indexed, xslices.Map(splits, func(p *split) eager.BranchFunc {
			return func(s *eager.Scope) []*tensor.Handle {
				return vjp.OrZeros(s, pickWhere(p.runBackward(s, cotangents, args, saved[p]), connected),
					pickWhere(args, connected))
			}
		}))
		if err != nil {
			return tensor.FailAll(args, err)
		}
		return spread(grads, connected)
	})
	return out[:len(flowing)], nil
}

// filler returns a cheap value of h's dtype, for a branch that has no use for h.
func filler(s *eager.Scope, h *tensor.Handle) *tensor.Handle {
	if h.DType() == dense.Variant {
		return emptyList(s, tensor.Literal(dense.Scalar[float32](0)))
	}
	return tensor.Literal(dense.New(h.DType()))
}

func elementShape(like *tensor.Handle) *tensor.Handle {
	if shape := like.Shape(); shape.Ranked {
		return tensor.Literal(dense.OfInts(dense.Int32, shape.Dims))
	}
	return tensor.Int32(op.Unknown)
}

func emptyList(s *eager.Scope, like *tensor.Handle) *tensor.Handle {
	return s.Apply("EmptyTensorList", op.Attrs{"element_dtype": like.DType()}, elementShape(like), tensor.Int32(-1))
}

// loop is like branch, for graphs that take in, of which the first n vary. The widened loop
// counts its rounds and pushes each saved value on a list; the gradient is a loop that pops them.
func (r *Recording) loop(
	s *eager.Scope, in []*tensor.Handle, n int, cond, body *graph.Graph,
) ([]*tensor.Handle, error) {
	others, wanted := s.WithoutInnermostTape(), xslices.Map(in, r.tracks)
	for changed := true; changed; {
		changed = false
		for i, reached := range reach(body, wanted)[:n] {
			changed, wanted[i] = changed || reached && !wanted[i], wanted[i] || reached
		}
	}
	facts := xslices.Map(in, (*tensor.Handle).Fact)
	for i := range n {
		facts[i] = body.Inputs[i].Facts[0]
	}
	flowing, fixed := wanted[:n], in[n:]
	p := splitBody(s, body, facts, wanted, flowing, func(i int) bool { return i >= n })
	if err := tensor.FirstFailure(p.forward.Results); err != nil {
		return nil, err
	}
	state := append(slices.Clone(in[:n]), zero)
	for _, h := range p.saved() {
		state = append(state, emptyList(others, h))
	}
	out, err := others.TryLoop(state,
		func(s *eager.Scope, state []*tensor.Handle) *tensor.Handle {
			return vjp.Replay(s, cond, slices.Concat(state[:n], fixed))[0]
		},
		func(s *eager.Scope, state []*tensor.Handle) []*tensor.Handle {
			values := p.runForward(s, slices.Concat(state[:n], fixed))
			next := append(slices.Clone(values[:n]), s.One(addV2, state[n], one))
			for i, list := range state[n+1:] {
				next = append(next, s.Apply("TensorListPushBack", nil, list, values[p.outputs+i]))
			}
			return next
		})
	if err != nil {
		return nil, err
	}
	r.recordControl(s, "While", in, out, flowing, func(s *eager.Scope, cotangents []*tensor.Handle) []*tensor.Handle {
		return p.loopBackward(s, in, n, cotangents, out[n], out[n+1:])
	})
	return out[:n], nil
}

// loopBackward runs the rounds in reverse. Its state is the count, the lists, the gradients of the varying inputs, and
// the sums of those of the fixed ones.
func (p *split) loopBackward(
	s *eager.Scope, in []*tensor.Handle, n int, cotangents []*tensor.Handle,
	count *tensor.Handle, lists []*tensor.Handle,
) []*tensor.Handle {
	summed := make([]bool, len(in))
	for i := n; i < len(in); i++ {
		summed[i] = p.connected(i)
	}
	first, sums := 1+len(lists), 1+len(lists)+len(cotangents)
	state := slices.Concat([]*tensor.Handle{count}, lists, cotangents)
	for _, h := range pickWhere(in, summed) {
		state = append(state, vjp.Zeros(s, h))
	}
	state, err := s.TryLoop(state,
		func(s *eager.Scope, state []*tensor.Handle) *tensor.Handle {
			return s.Apply("Greater", nil, state[0], zero)
		},
		func(s *eager.Scope, state []*tensor.Handle) []*tensor.Handle {
			next, saved := []*tensor.Handle{s.Apply("Sub", nil, state[0], one)}, slices.Clone(p.saved())
			for i, like := range saved {
				popped, _ := s.Execute("TensorListPopBack", op.Attrs{"element_dtype": like.DType()}, state[1+i],
					elementShape(like))
				next, saved[i] = append(next, popped[0]), popped[1]
			}
			grads := p.runBackward(s, state[first:sums], in, saved)
			next = append(next, pickWhere(grads, p.flowing)...)
			for i, g := range pickWhere(grads, summed) {
				next = append(next, s.One(addN, state[sums+i], g))
			}
			return next
		})
	if err != nil {
		return tensor.FailAll(in, err)
	}
	grads := spread(state[sums:], summed)
	copy(grads, spread(state[first:sums], p.flowing))
	return grads
}
