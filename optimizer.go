package runnel

import (
	"cmp"
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/optimize"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// Pass is a set of the optimizer's passes, which combine with |.
type Pass uint32

// The passes. They cover those of TensorFlow's Grappler, and its auto-JIT.
const (
	PassInline     = Pass(optimize.Inline)     // replace calls, and branches whose choice is known, by their bodies
	PassPrune      = Pass(optimize.Prune)      // drop the results and state of loops and branches that nothing reads
	PassFold       = Pass(optimize.Fold)       // compute ops on constants, and on variables that never change
	PassShapes     = Pass(optimize.Shapes)     // replace arithmetic on known shapes by constants
	PassArithmetic = Pass(optimize.Arithmetic) // apply algebraic identities
	PassCSE        = Pass(optimize.CSE)        // merge common subexpressions
	PassDependency = Pass(optimize.Dependency) // remove identities and no-ops
	PassRemap      = Pass(optimize.Remap)      // fuse layers, norms and attention into single kernels
	PassLayout     = Pass(optimize.Layout)     // run NCHW ops as NHWC
	PassLoops      = Pass(optimize.Loops)      // hoist work out of loops
	PassPinToHost  = Pass(optimize.PinToHost)  // keep small integer arithmetic on the CPU
	PassMemory     = Pass(optimize.Memory)     // order ops for a low peak of memory and for updates in place
	PassJIT        = Pass(optimize.JIT)        // run chains of element-wise ops in one pass over memory

	// AllPasses is every pass, those that later releases add included.
	AllPasses = ^Pass(0)
)

// String lists the passes by name.
func (p Pass) String() string { return p.internal().String() }

func (p Pass) internal() optimize.Pass { return optimize.Pass(p) & optimize.All }

// OptimizerOptions says how functions and models are rewritten before they run. The zero value turns every pass on.
type OptimizerOptions struct {
	Disable   Pass
	MinNodes  int  // smaller graphs are left as they are
	Recompute bool // lets PassMemory compute cheap values twice rather than hold them for long
}

func (o OptimizerOptions) internal() eager.Switches {
	return eager.Switches{Disable: o.Disable.internal(), MinNodes: o.MinNodes, Recompute: o.Recompute}
}

func optimizerOf(w eager.Switches) OptimizerOptions {
	return OptimizerOptions{Disable: Pass(w.Disable), MinNodes: w.MinNodes, Recompute: w.Recompute}
}

// WithConfigProto returns o with the rewrite options and the JIT level of a serialized ConfigProto applied. What that
// leaves at its default stays as it is in o.
func (o OptimizerOptions) WithConfigProto(configProto []byte) (OptimizerOptions, error) {
	var config tfpb.ConfigProto
	if err := tfpb.Unmarshal(configProto, &config); err != nil {
		return o, status.Invalidf("not a serialized ConfigProto: %w", err)
	}
	var options optimize.Options
	o.internal().Apply(&options)
	options.Configure(&config)
	return optimizerOf(eager.SwitchesOf(options)), nil
}

// WithOptimizer sets how a runtime optimizes. [Scope.WithOptimizer] overrides it for some calls.
func WithOptimizer(o OptimizerOptions) Option {
	return func(c *runtimeConfig) { o.internal().Apply(&c.Optimize) }
}

// WithGraphPass adds a rewrite of your own for the functions that run on devices of a type, such as "CPU". It is given
// a serialized GraphDef before the built-in passes see it, and returns another in which the nodes named in keep mean
// the same. Passes run in the order they were added.
func WithGraphPass(deviceType string, pass func(graphDef []byte, keep []string) ([]byte, error)) Option {
	return func(c *runtimeConfig) {
		if pass == nil {
			c.Err = status.Nil("graph pass")
			return
		}
		if c.Passes == nil {
			c.Passes = map[string][]eager.GraphPass{}
		}
		key := strings.ToUpper(deviceType)
		c.Passes[key] = append(c.Passes[key], pass)
	}
}

// Optimizer returns how the scope's calls are optimized.
func (s *Scope) Optimizer() OptimizerOptions { return optimizerOf(s.internal().Switches()) }

// WithOptimizer returns a scope whose calls of functions and signatures are optimized as o says. A function keeps its
// plans for each setting that it has been called with.
func (s *Scope) WithOptimizer(o OptimizerOptions) *Scope {
	return (*Scope)(s.internal().WithSwitches(o.internal()))
}

// Explanation shows what the optimizer made of a function. It is for people: its wording may change.
type Explanation struct {
	Text     string   // the steps, one a line
	Graphviz string   // the same, in the DOT language
	Declined []string // the fusions that matched in part, and why they were not made
}

// Explain returns the plan that runs when f is called on s with arguments of the given shapes, or of any shapes if
// there are none.
func (f *Function) Explain(s *Scope, shapes ...Shape) (Explanation, error) {
	if err := cmp.Or(f.check(), s.internal().Err()); err != nil {
		return Explanation{}, err
	}
	inner := f.internal().Under(s.internal())
	p, err := inner.Plan(s.internal().Runtime())
	if err != nil {
		return Explanation{}, err
	}
	var known []op.Shape
	if len(shapes) > 0 {
		known = append(xslices.Map(shapes, Shape.internal), xslices.Map(inner.Captures(), (*tensor.Handle).Shape)...)
	}
	var e Explanation
	g, err := p.Optimized(known, func(why string) {
		if !slices.Contains(e.Declined, why) {
			e.Declined = append(e.Declined, why)
		}
	})
	if err == nil {
		e.Text, e.Graphviz = g.String(), g.Dot()
	}
	return e, err
}
