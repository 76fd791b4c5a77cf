package eager

import (
	"maps"
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// A symbolic branch or loop is differentiated one tape at a time, innermost first. Each body is split into a forward
// graph, which also returns the values that its gradient reads, and a backward graph. The widened op is then issued
// under the remaining tapes, which may widen it again; that is all that higher orders need.

// deferredPass stands for the name of the backward pass, in a body's gradient, until that is replayed as part of one.
const deferredPass = "<deferred>"

// inPass returns the node as the scope's backward pass needs it. TensorFlow 1's tensor arrays keep one array of
// gradients for each pass, which the ops inside a body must share with those outside.
func (s *Scope) inPass(n *op.Node) *op.Node {
	prefix, deferred := strings.CutSuffix(n.Str("source"), deferredPass)
	if !deferred || s.pass == "" {
		return n
	}
	attrs := maps.Clone(n.Attrs)
	attrs["source"] = prefix + s.pass
	return &op.Node{Attrs: attrs, Op: n.Op, Sig: n.Sig, Def: n.Def, InTypes: n.InTypes, OutTypes: n.OutTypes}
}

// split is a body and its gradient.
type split struct {
	forward  *traced // returns the body's outputs, and then the saved values
	backward *traced // takes a gradient for each flowing output; returns one, or nil, for each input of the body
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
func (s *Scope) splitBody(body *graph.Graph, facts []op.Fact, wanted, flowing []bool, direct func(int) bool) *split {
	inner, args := s.startTrace("forward").tolerant(), make([]*tensor.Handle, len(body.Inputs))
	for i, n := range body.Inputs {
		args[i] = inner.trace.arg(n.OutTypes[0], facts[i])
	}
	outputs, recording := inner.Record(pickWhere(args, wanted), func(s *Scope, r *Recording) []*tensor.Handle {
		r.deferred = true
		outputs, _ := replayer{}.run(s, body, args)
		return outputs
	})
	targets := pickWhere(outputs, flowing)
	p := &split{outputs: len(outputs), flowing: flowing}
	p.backward = inner.traceGradient(targets, func(s *Scope, cotangents []*tensor.Handle) []*tensor.Handle {
		grads := spread(xslices.Map(recording.Backward(s, targets, cotangents, Nil, false), s.densify), wanted)
		for i, g := range grads {
			if g == nil && wanted[i] && !direct(i) { // a loop's next round needs one
				grads[i] = s.zerosFor(args[i])
			}
		}
		return grads
	})
	var saved []*tensor.Handle
	for _, h := range p.backward.captures {
		at := slices.Index(args, h)
		if at < 0 || !direct(at) {
			at, saved = len(args)+len(saved), append(saved, h)
		}
		p.from = append(p.from, at)
	}
	p.forward = inner.finish(append(outputs, saved...))
	return p
}

func (p *split) saved() []*tensor.Handle { return p.forward.results[p.outputs:] }

func (p *split) runForward(s *Scope, in []*tensor.Handle) []*tensor.Handle {
	return p.forward.replay(s, in, p.forward.captures)
}

// runBackward takes a gradient for each output of the body that flows.
func (p *split) runBackward(s *Scope, cotangents, in, saved []*tensor.Handle) []*tensor.Handle {
	values := slices.Concat(in, saved)
	return p.backward.replay(s, cotangents, xslices.Map(p.from, func(i int) *tensor.Handle { return values[i] }))
}

// connected reports whether a gradient, or its failure, reaches input i.
func (p *split) connected(i int) bool {
	return i < len(p.backward.results) && p.backward.results[i] != nil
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

// peel returns scopes with only the innermost tape and with only the others, and which inputs that tape tracks.
func (s *Scope) peel(in []*tensor.Handle) (innermost, others *Scope, wanted []bool) {
	last := len(s.tapes) - 1
	return s.derive(func(d *Scope) { d.tapes = s.tapes[last:] }),
		s.derive(func(d *Scope) { d.tapes = s.tapes[:last] }),
		xslices.Map(in, func(h *tensor.Handle) bool { return s.tapes[last].tape.Tracks(tapeID(h)) })
}

// recordControl records a control op on the one tape of s. Grad gets a gradient for each flowing output.
func (s *Scope) recordControl(name string, in, out []*tensor.Handle, flowing []bool, grad BodyFunc) {
	for i, flows := range flowing {
		if !flows { // the op that was issued could not tell
			out[i].Forget(s.tapes[0].watch)
		}
	}
	out = pickWhere(out, flowing)
	def := &op.Def{Saves: op.SavesNothing, Grad: GradientOf(func(b *Backward) []*tensor.Handle {
		for i, g := range b.Upstreams {
			if g == nil {
				b.Upstreams[i] = b.Scope.zerosFor(out[i])
			}
		}
		return grad(b.Scope, b.Upstreams)
	})}
	s.record(&binding{node: &op.Node{Op: name, Def: def, InTypes: tensor.DTypes(in), OutTypes: tensor.DTypes(out)}}, in, out)
}

// tapedBranch is Branch for bodies that take in[1:], under at least one tape.
func (s *Scope) tapedBranch(in []*tensor.Handle, indexed bool, bodies []*graph.Graph) ([]*tensor.Handle, error) {
	selector, args := in[0], in[1:]
	innermost, others, wanted := s.peel(args)
	flowing := make([]bool, len(bodies[0].Outputs))
	for _, body := range bodies {
		for i, reached := range reach(body, wanted) {
			flowing[i] = flowing[i] || reached
		}
	}
	splits := xslices.Map(bodies, func(body *graph.Graph) *split {
		return s.splitBody(body, xslices.Map(args, (*tensor.Handle).Fact), wanted, flowing, func(int) bool { return true })
	})
	out, err := others.Branch(selector, indexed, xslices.Map(splits, func(taken *split) BranchFunc {
		return func(s *Scope) []*tensor.Handle {
			values := taken.runForward(s, args)
			results := slices.Clone(values[:taken.outputs])
			for _, p := range splits {
				if p == taken {
					results = append(results, values[p.outputs:]...)
				} else {
					results = append(results, xslices.Map(p.saved(), s.filler)...)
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
	innermost.recordControl("If", args, out, flowing, func(s *Scope, cotangents []*tensor.Handle) []*tensor.Handle {
		grads, err := s.Branch(selector, indexed, xslices.Map(splits, func(p *split) BranchFunc {
			return func(s *Scope) []*tensor.Handle {
				return s.orZeros(pickWhere(p.runBackward(s, cotangents, args, saved[p]), connected),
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
func (s *Scope) filler(h *tensor.Handle) *tensor.Handle {
	if h.DType() == dense.Variant {
		return s.emptyList(tensor.Literal(dense.Scalar[float32](0)))
	}
	return tensor.Literal(dense.New(h.DType()))
}

func (s *Scope) orZeros(grads, of []*tensor.Handle) []*tensor.Handle {
	for i, g := range grads {
		if g == nil {
			grads[i] = s.zerosFor(of[i])
		}
	}
	return grads
}

func elementShape(like *tensor.Handle) *tensor.Handle {
	if shape := like.Shape(); shape.Ranked {
		return tensor.Literal(dense.OfInts(dense.Int32, shape.Dims))
	}
	return int32Of(op.Unknown)
}

func (s *Scope) emptyList(like *tensor.Handle) *tensor.Handle {
	return s.first("EmptyTensorList", op.Attrs{"element_dtype": like.DType()}, elementShape(like), int32Of(-1))
}

// tapedLoop is Loop for graphs that take in, of which the first n vary, under at least one tape. The widened loop
// counts its rounds and pushes each saved value on a list; the gradient is a loop that pops them.
func (s *Scope) tapedLoop(in []*tensor.Handle, n int, cond, body *graph.Graph) ([]*tensor.Handle, error) {
	innermost, others, wanted := s.peel(in)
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
	p := s.splitBody(body, facts, wanted, flowing, func(i int) bool { return i >= n })
	if err := tensor.FirstFailure(p.forward.results); err != nil {
		return nil, err
	}
	out, err := others.traceLoop(slices.Concat(in[:n], []*tensor.Handle{zero}, xslices.Map(p.saved(), others.emptyList)),
		func(s *Scope, state []*tensor.Handle) *tensor.Handle {
			results, _ := replayer{}.run(s.tolerant(), cond, slices.Concat(state[:n], fixed))
			return results[0]
		},
		func(s *Scope, state []*tensor.Handle) []*tensor.Handle {
			values := p.runForward(s, slices.Concat(state[:n], fixed))
			next := append(slices.Clone(values[:n]), s.One(addV2, state[n], one))
			for i, list := range state[n+1:] {
				next = append(next, s.first("TensorListPushBack", nil, list, values[p.outputs+i]))
			}
			return next
		})
	if err != nil {
		return nil, err
	}
	innermost.recordControl("While", in, out, flowing, func(s *Scope, cotangents []*tensor.Handle) []*tensor.Handle {
		return p.loopBackward(s, in, n, cotangents, out[n], out[n+1:])
	})
	return out[:n], nil
}

// loopBackward runs the rounds in reverse. Its state is the count, the lists, the gradients of the varying inputs, and
// the sums of those of the fixed ones.
func (p *split) loopBackward(
	s *Scope, in []*tensor.Handle, n int, cotangents []*tensor.Handle, count *tensor.Handle, lists []*tensor.Handle,
) []*tensor.Handle {
	summed := make([]bool, len(in))
	for i := n; i < len(in); i++ {
		summed[i] = p.connected(i)
	}
	first, sums := 1+len(lists), 1+len(lists)+len(cotangents)
	state := slices.Concat([]*tensor.Handle{count}, lists, cotangents, xslices.Map(pickWhere(in, summed), s.zerosFor))
	state, err := s.traceLoop(state,
		func(s *Scope, state []*tensor.Handle) *tensor.Handle { return s.first("Greater", nil, state[0], zero) },
		func(s *Scope, state []*tensor.Handle) []*tensor.Handle {
			next, saved := []*tensor.Handle{s.first("Sub", nil, state[0], one)}, slices.Clone(p.saved())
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
