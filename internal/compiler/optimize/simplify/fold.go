package simplify

import (
	"context"
	"math"
	"time"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/optimize/rewrite"
	"github.com/runnel-ml/runnel/internal/op"
)

// A Folder replaces what is known at compile time by constants, during one optimization.
type Folder struct {
	Context context.Context // if set, ends a long folding
	Env     *op.Env         // if set, variable handles are looked up in it now

	frozen  map[*op.Variable]dense.Tensor // set by Freeze
	folding time.Duration                 // spent in evaluate so far
}

// maxGrowth is how many bytes folding may add: a large Fill is cheaper to run than to keep.
const maxGrowth = 256 << 10

func (f *Folder) foldConstants(r *rewriter, n *node) []edge {
	if !n.Foldable() {
		return nil
	}
	budget := maxGrowth
	for _, e := range n.In {
		budget += e.Fact().Value.Len() * max(e.DType().Size(), n.OutTypes[0].Size())
	}
	for i, fact := range n.Facts {
		if fact.Shape.Known() && dense.Count(fact.Shape.Dims) > budget/n.OutTypes[i].Size() {
			return nil
		}
	}
	return constants(r, f.evaluate(n))
}

// foldShapes replaces a node whose outputs inference has worked out.
func foldShapes(r *rewriter, n *node) []edge { return constants(r, n.Inferred()) }

func constants(r *rewriter, values []dense.Tensor) []edge {
	if values == nil {
		return nil
	}
	return xslices.Map(values, r.Constant)
}

// foldVariableShape replaces the shape of a variable's value by the one that it is declared to have.
func foldVariableShape(r *rewriter, n *node) []edge {
	v := rewrite.VariableOf(n.In[0])
	if v == nil || !v.Initialized() || !v.Shape.Known() || dense.Count(v.Shape.Dims) > math.MaxInt32 {
		return nil
	}
	return []edge{r.Constant(dense.OfInts(n.OutTypes[0], v.Shape.Dims))}
}

// foldLike turns ZerosLike and OnesLike of a known shape into a Fill, which frees their input.
func foldLike(r *rewriter, n *node) []edge {
	shape, dtype := n.In[0].Shape(), n.OutTypes[0]
	if !shape.Known() || (!dtype.IsFloat() && !dtype.IsInteger()) {
		return nil
	}
	value := 0.0
	if n.Op == "OnesLike" {
		value = 1
	}
	return []edge{r.Op("Fill", r.Ints(shape.Dims...), r.Constant(dense.Scalar(value).As(dtype)))}
}

func dropTrueAssert(_ *rewriter, n *node) []edge {
	if t, ok := n.In[0].Value(); ok && t.Rank() == 0 && dense.Data[bool](t)[0] {
		return []edge{}
	}
	return nil
}

// foldingGrace is how long one optimization may spend in kernels before it heeds its context. Ordinary models need
// less. If they gave up at once, callers whose deadlines are shorter than a compilation would never get a plan.
const foldingGrace = 500 * time.Millisecond

// evaluate folds a node. It ends the optimization if the caller has given up and the grace is spent.
func (f *Folder) evaluate(n *node) []dense.Tensor {
	if f.Context == nil {
		return n.Fold(op.NewEnv(context.Background()))
	}
	start := time.Now()
	ctx := patient{f.Context, start.Add(foldingGrace - f.folding)}
	outputs := n.Fold(op.NewEnv(ctx))
	f.folding += time.Since(start)
	team.StopWith(ctx).Check()
	return outputs
}

// patient is a context for kernels, which poll Err, that hides its end until a time.
type patient struct {
	context.Context
	until time.Time
}

func (p patient) Err() error {
	if err := p.Context.Err(); err != nil && time.Now().After(p.until) {
		return err
	}
	return nil
}

// Freeze picks the variables that become constants: those whose handles reach nothing but ops that read.
func (f *Folder) Freeze(main *graph.Graph, valueOf func(*op.Variable) (dense.Tensor, bool)) bool {
	var read []*op.Variable
	written := map[*op.Variable]bool{}
	note := func(e edge, reads bool) {
		if v := rewrite.VariableOf(e); v != nil && reads {
			read = append(read, v)
		} else if v != nil {
			written[v] = true
		}
	}
	blind := false // whether some handle is made in a way that this analysis cannot follow
	main.Walk(func(g *graph.Graph) {
		for _, n := range g.Nodes {
			blind = blind || n.Op == "VarHandleOp" || (n.Calls() && n.Bodies == nil)
			for _, e := range n.In {
				passed := g == main && e.Node.Op == "Placeholder" && e.DType() == dense.Resource // it may be any variable
				blind = blind || (passed && n.Effect() != op.Reads)
				note(e, n.Effect() == op.Reads)
			}
		}
		for _, e := range g.Outputs {
			note(e, false)
		}
	})
	f.frozen = map[*op.Variable]dense.Tensor{}
	for _, v := range read {
		if !blind && !written[v] && !f.frozen[v].Valid() {
			if value, ok := valueOf(v); ok {
				f.frozen[v] = value
			}
		}
	}
	return len(f.frozen) > 0
}

func (f *Folder) resolveHandle(r *rewriter, n *node) []edge {
	if f.Env == nil || op.IsAnonymous(n.Str("shared_name")) {
		return nil
	}
	handle, err := n.Eval(f.Env, nil)
	if err != nil {
		return nil
	}
	return []edge{r.Constant(handle[0])}
}

func (f *Folder) readFrozen(r *rewriter, n *node) []edge {
	value := f.frozen[rewrite.VariableOf(n.In[0])]
	if !value.Valid() {
		return nil
	}
	switch {
	case n.Op == "VariableShape":
		return []edge{r.Constant(dense.OfInts(n.OutTypes[0], value.Shape()))}
	case n.Op == "VarIsInitializedOp":
		return []edge{r.Constant(dense.Scalar(true))}
	case value.DType() != n.OutTypes[0]:
		return nil
	case n.Op == "ResourceGather" && n.Int("batch_dims") >= 0:
		axis := r.Constant(dense.Scalar(int32(n.Int("batch_dims"))))
		return r.Emit("GatherV2", n.Only("batch_dims"), r.Constant(value), n.In[1], axis)
	case n.Op == "ReadVariableOp":
		return []edge{r.Constant(value)}
	}
	return nil
}
