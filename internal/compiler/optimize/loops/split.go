package loops

import (
	"maps"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/kernels/fused"
	"github.com/runnel-ml/runnel/internal/op"
)

// A dense layer on a few rows waits for its weights, and a loop reads them again in each turn. But where no later turn
// feeds the layer anything that it has computed, one product can serve all turns. So the loop is split in stages: each
// is a loop that records, turn by turn, the values that later ones read, and the layers run between them.

// The layers that pay for a stage.
const (
	minSplitTrips   = 4
	minSplitWeights = 1 << 15
	maxSplitRows    = 32
)

// splitter splits one loop. Edges are those of its body, unless they are said to be outside it.
type splitter struct {
	*rewriter
	loop    *node
	body    *graph.Graph
	trips   int
	state   map[*node]int  // the index of each input of the body
	batched map[*node]bool // the layers that run between stages
	stage   map[*node]int  // the first in which a node's results are known
	records map[edge]edge  // outside: the values of an edge in all turns, along a new first axis
}

func splitLoop(r *rewriter, n *node) []edge {
	stuck := func(m *node) bool { return m.Op != "Placeholder" && (!m.Pure() || !r.Rewritable(m)) }
	if n.Bodies == nil || Trips(n) < minSplitTrips || n.Bodies[1].Conditional() != nil || n.MustRun() ||
		slices.ContainsFunc(n.Bodies[1].Nodes, stuck) {
		return nil
	}
	loop := *n // a copy, which may be changed and then given up
	loop.Bodies = []*graph.Graph{n.Bodies[0], n.Bodies[1].Clone()}
	s := &splitter{
		rewriter: r, loop: &loop, body: loop.Bodies[1], trips: Trips(n),
		state: map[*node]int{}, batched: map[*node]bool{}, stage: map[*node]int{}, records: map[edge]edge{},
	}
	for i, in := range s.body.Inputs {
		s.state[in] = i
	}
	for _, m := range slices.Clone(s.body.Nodes) {
		switch {
		case !s.pays(m) || s.feeds(m, m.In[0]):
		case s.feeds(m, m.In[len(m.In)-1]):
			s.batched[s.detachResidual(m)] = true
		default:
			s.batched[m] = true
		}
	}
	if len(s.batched) == 0 {
		return nil
	}
	s.assignStages()
	recorded := s.crossings()
	if !s.canRecord(recorded) {
		return r.Decline("the values that pass between its layers have open shapes, or are too large to keep for all turns")
	}
	results := slices.Clone(n.In)
	for stage := range slices.Max(slices.Collect(maps.Values(s.stage))) + 1 {
		for _, m := range s.body.Nodes {
			if s.batched[m] && s.stage[m] == stage {
				s.emitLayer(m)
			}
		}
		s.emitStage(stage, recorded, results)
	}
	return results
}

// pays reports whether m is a layer that gains from running on all turns at once.
func (s *splitter) pays(m *node) bool {
	if m.Op != "_Dense" || !s.Infallible(m) || !m.Out(0).Shape().Known() || !m.In[1].Shape().Known() {
		return false
	}
	for i, e := range m.In {
		if !perTurn(m, i) && !s.fixed(e) {
			return false
		}
	}
	dims := m.Out(0).Shape().Dims
	return dense.Count(m.In[1].Shape().Dims) >= minSplitWeights && dense.Count(dims[:len(dims)-1]) <= maxSplitRows
}

// perTurn reports whether input i of a layer has a row for each of the result's.
func perTurn(layer *node, i int) bool {
	return i == 0 || i == len(layer.In)-1 && fused.EpilogueOf(layer.Node).Residual
}

// fixed reports whether e is the same in every turn.
func (s *splitter) fixed(e edge) bool {
	i, isState := s.state[e.Node]
	return e.Node.Op == "Const" || isState && rewrite.Invariant(s.loop, i)
}

// sources returns the edges that m takes its value from, in this turn or the one before.
func (s *splitter) sources(m *node) []edge {
	if i, isState := s.state[m]; isState {
		return s.body.Outputs[i : i+1]
	}
	return m.In
}

// feeds reports whether e depends on m, in any number of turns.
func (s *splitter) feeds(m *node, e edge) bool {
	seen := map[*node]bool{}
	for todo := []edge{e}; len(todo) > 0 && !seen[m]; {
		n := todo[len(todo)-1].Node
		if todo = todo[:len(todo)-1]; !seen[n] {
			seen[n], todo = true, append(todo, s.sources(n)...)
		}
	}
	return seen[m]
}

// detachResidual leaves to m only what follows its product, as when it adds to a running total. It returns the product.
func (s *splitter) detachResidual(m *node) *node {
	attrs, epilogue, last := maps.Clone(m.Attrs), fused.EpilogueOf(m.Node), len(m.In)-1
	attrs["N"], attrs["epilogue"] = last-2, fused.Epilogue{Bias: epilogue.Bias}
	product := rewrite.NewNode(m, m.Op, attrs, m.In[:last]...)
	added := []*node{product}
	if epilogue.Activation.Kind == vec.KindNone {
		rewrite.Become(m, "AddV2", nil, product.Out(0), m.In[last])
	} else {
		added = append(added, rewrite.NewNode(m, "AddV2", nil, product.Out(0), m.In[last]))
		rewrite.Become(m, "_Activation", op.Attrs{"activation": epilogue.Activation}, added[1].Out(0))
	}
	for _, n := range added {
		n.Facts[0], n.Compiled = m.Facts[0], m.Compiled
	}
	s.body.Nodes = slices.Insert(s.body.Nodes, slices.Index(s.body.Nodes, m), added...)
	return product
}

// assignStages ends because no batched layer is on a cycle.
func (s *splitter) assignStages() {
	for changed := true; changed; {
		changed = false
		for _, m := range s.body.Nodes {
			stage := 0
			for _, e := range s.sources(m) {
				stage = max(stage, s.stage[e.Node])
			}
			if s.batched[m] {
				stage++
			}
			changed = changed || stage != s.stage[m]
			s.stage[m] = stage
		}
	}
}

// isView reports whether e is only another shape for its node's first input, which each stage can take for itself.
func (s *splitter) isView(e edge) bool {
	return e.Node.Is(rewrite.Views...) && e.Shape().Known() && s.Infallible(e.Node) &&
		!slices.ContainsFunc(e.Node.In[1:], func(e edge) bool { return e.Node.Op != "Const" })
}

// crossings lists the edges whose values in all turns are needed outside their own stage.
func (s *splitter) crossings() (recorded []edge) {
	seen := map[edge]bool{}
	for _, m := range s.body.Nodes {
		for i, e := range s.sources(m) {
			for s.isView(e) {
				e = e.Node.In[0]
			}
			local := s.stage[e.Node] == s.stage[m] || s.fixed(e) || IsCounter(s.loop, s.body, e)
			if !seen[e] && (s.batched[e.Node] || s.batched[m] && perTurn(m, i) || !local) {
				seen[e], recorded = true, append(recorded, e)
			}
		}
	}
	return recorded
}

func (s *splitter) canRecord(recorded []edge) bool {
	bytes := 0.0
	for _, e := range recorded {
		if !e.Shape().Known() || e.DType().IsBoxed() || e.DType().IsQuantized() || slices.Contains(e.Shape().Dims, 0) {
			return false
		}
		bytes += float64(s.trips) * float64(dense.Count(e.Shape().Dims)) * float64(e.DType().Size())
	}
	return bytes <= maxSpeculativeBytes && affordable(int(bytes), 1, 1, true)
}

func (s *splitter) allTurns(e edge) []int { return append([]int{s.trips}, e.Shape().Dims...) }

// emitLayer emits a batched layer, whose inputs have been recorded.
func (s *splitter) emitLayer(m *node) {
	in := make([]edge, len(m.In))
	for i, e := range m.In {
		switch {
		case perTurn(m, i):
			for s.isView(e) {
				e = e.Node.In[0]
			}
			in[i] = s.Reshape(s.records[e], s.allTurns(m.In[i])...)
		case e.Node.Op == "Const":
			in[i] = s.Constant(e.Fact().Value)
		default:
			in[i] = s.loop.In[s.state[e.Node]]
		}
	}
	if dims := m.Out(0).Shape().Dims; m.Bool("transpose_b") && dense.Count(dims) == dims[len(dims)-1] {
		s.records[m.Out(0)] = s.emitTurnedLayer(m, in)
	} else {
		s.records[m.Out(0)] = s.Again(m, in...)[0]
	}
}

// emitTurnedLayer emits a layer of one row in each turn, with transposed weights such as tied embeddings. The loop read
// those in place. So does this, by making them the left operand, of which no packed copy is kept.
func (s *splitter) emitTurnedLayer(m *node, in []edge) edge {
	rows := s.Reshape(in[0], s.trips, rewrite.LastDim(in[0]))
	y := s.Emit("MatMul", op.Attrs{"transpose_b": true}, in[1], rows)[0]
	y = s.Reshape(s.Op("Transpose", y, s.Ints(1, 0)), s.allTurns(m.Out(0))...)
	for _, term := range in[2:] {
		y = s.Op("AddV2", y, term)
	}
	if activation := fused.EpilogueOf(m.Node).Activation; activation.Kind != vec.KindNone {
		return s.Emit("_Activation", op.Attrs{"activation": activation}, y)[0]
	}
	return y
}

// emitStage emits the loop of a stage, unless it has nothing to do. It sets the results that the stage computes.
func (s *splitter) emitStage(stage int, recorded, results []edge) {
	p := newPart(s, stage)
	finals, records := map[int]int{}, map[edge]int{} // their places in the new loop's state
	for i, in := range s.body.Inputs {
		switch e := in.Out(0); {
		case s.stage[in] != stage || s.fixed(e):
		case IsCounter(s.loop, s.body, e):
			results[i] = s.Constant(dense.Scalar(int64(s.trips)).As(e.DType()))
		default:
			finals[i] = slices.Index(p.Inputs, p.value(e).Node)
		}
	}
	for _, e := range recorded {
		if s.stage[e.Node] == stage && !s.batched[e.Node] {
			records[e] = p.record(e)
		}
	}
	if len(finals)+len(records) == 0 {
		return
	}
	outputs := p.emit()
	for i, at := range finals {
		results[i] = outputs[at]
	}
	for e, at := range records {
		s.records[e] = outputs[at]
	}
}
