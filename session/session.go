package session

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef"
	"github.com/runnel-ml/runnel/internal/model"
	"github.com/runnel-ml/runnel/internal/model/saved"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/grant"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// Option configures a Session.
type Option func(*Session)

// WithRuntime runs the session on rt, with its options, instead of on a default runtime of its own. Its variables and
// tables still belong to the session alone.
func WithRuntime(rt *runnel.Runtime) Option { return func(s *Session) { s.runtime = rt } }

// WithFiles grants files to the session's ops. A saver needs [runnel.ReadWrite].
func WithFiles(access runnel.FileAccess) Option {
	return func(s *Session) { s.files = grant.Access(access).Files() }
}

// maxPlans is how many sets of feeds, fetches and targets a session keeps compiled.
const maxPlans = 64

// Session runs parts of a graph, and holds the values of its variables and tables from one run to the next.
type Session struct {
	graph   *Graph
	runtime *runnel.Runtime
	err     error // in the arguments of New
	files   op.Files
	assets  map[string]dense.Tensor        // of a SavedModel
	random  map[*graphdef.NodeDef]*op.Node // so that each session draws a seeded sequence from its start

	mu        sync.Mutex
	resources *op.Resources // nil once closed
	plans     *simplelru.LRU[string, func() (*eager.Function, error)]
}

// New returns a session of g, in which no variable has a value yet. It also sees the nodes that g gains later.
// If g or an option is nil, its runs fail.
func New(g *Graph, options ...Option) *Session {
	s := &Session{graph: g, resources: new(op.Resources), random: map[*graphdef.NodeDef]*op.Node{}}
	s.plans, _ = simplelru.NewLRU[string, func() (*eager.Function, error)](maxPlans, nil) // fails only for a bad size
	if s.err = status.Apply(s, options); g == nil {
		s.graph, s.err = NewGraph(), status.Nil("graph")
	}
	if s.runtime == nil {
		s.runtime = runnel.New()
	}
	return s
}

// Graph returns the session's graph.
func (s *Session) Graph() *Graph { return s.graph }

// Extend imports a GraphDef into the session's graph. Variables keep their values, and compiled runs stay so.
func (s *Session) Extend(graphDef []byte, options ...ImportOption) error {
	if s.err != nil {
		return s.err
	}
	_, err := s.graph.Import(graphDef, options...)
	return err
}

// Run computes the fetched tensors and runs the target nodes, and returns when they are done or ctx ends. It runs only
// what those need, given the feeds, which may replace any tensor outside a loop. The first run of each set of feeds,
// fetches and targets compiles it.
func (s *Session) Run(ctx context.Context, feeds runnel.Named, fetches []string, targets ...string,
) ([]*runnel.Tensor, error) {
	results, err := s.Call(s.runtime.Scope(ctx), feeds, fetches, targets...)
	if err != nil {
		return nil, err
	}
	return results, nil
}

// Call issues a run on a scope like one op, so it can be asynchronous, traced and differentiated. The error is a
// failure that is known already, and the results hold it too.
func (s *Session) Call(scope *runnel.Scope, feeds runnel.Named, fetches []string, targets ...string,
) ([]*runnel.Tensor, error) {
	c := graphdef.Cut{Name: "run", Fetches: fetches, Targets: targets}
	args := make([]*tensor.Handle, 0, len(feeds))
	for _, name := range slices.Sorted(maps.Keys(feeds)) {
		if flag, ok := s.flag(name, feeds[name]); ok && len(c.Values) < maxFlags {
			if c.Values == nil {
				c.Values = map[string]dense.Tensor{}
			}
			c.Values[name] = dense.Scalar(flag)
		} else {
			c.Feeds, args = append(c.Feeds, name), append(args, (*tensor.Handle)(feeds[name]))
		}
	}
	f, err := s.function(c)
	if err = cmp.Or((*eager.Scope)(scope).OrFailing().Err(), err); err != nil {
		return slices.Repeat([]*runnel.Tensor{runnel.Poison(err)}, len(fetches)), err
	}
	results, err := (*eager.Scope)(scope).Call(f, args...)
	if status.CodeOf(err) == status.FailedPrecondition {
		err = s.graph.suggestInitializers(err)
	}
	return tensor.Cast[runnel.Tensor](results), err
}

// maxFlags is how many feeds of one run may become constants, each of which can double its plans.
const maxFlags = 2

// flag returns the value of a feed such as is_training, if it is known now. A plan for each value has no branches on
// it, so that the layers on either side of one can be fused.
func (s *Session) flag(name string, t *runnel.Tensor) (value, ok bool) {
	if t.DType() != runnel.Bool || !t.Ready() || t.Shape().Rank() != 0 {
		return false, false
	}
	dtype, shape, err := s.graph.source().TypeOf(name)
	if err != nil || dtype != dense.Bool || !shape.Compatible(op.Dims()) {
		return false, false
	}
	value, err = runnel.Item[bool](t)
	return value, err == nil
}

// Function returns a run as a function, which takes the feeds in order and uses the session's variables.
func (s *Session) Function(feeds, fetches []string, targets ...string) (*runnel.Function, error) {
	f, err := s.function(graphdef.Cut{Name: "run", Feeds: feeds, Fetches: fetches, Targets: targets})
	return (*runnel.Function)(f), err
}

func keyOf(c graphdef.Cut) string {
	key := make([]byte, 0, 256)
	for _, names := range [][]string{c.Feeds, c.Fetches, c.Targets} {
		for _, name := range names {
			key = append(append(strconv.AppendInt(key, int64(len(name)), 10), ' '), name...)
		}
		key = append(key, ';')
	}
	for _, name := range slices.Sorted(maps.Keys(c.Values)) {
		key = strconv.AppendBool(strconv.AppendQuote(key, name), graph.Truth(c.Values[name]))
	}
	return string(key)
}

// function returns a cut compiled. Runs that are compiled already do not wait for it.
func (s *Session) function(c graphdef.Cut) (*eager.Function, error) {
	if s.err != nil {
		return nil, s.err
	}
	key := keyOf(c)
	s.mu.Lock()
	compiled, found := s.plans.Get(key)
	if resources := s.resources; resources == nil {
		s.mu.Unlock()
		return nil, status.Errorf(status.FailedPrecondition, "the session is closed")
	} else if !found {
		values := map[string]dense.Tensor{}
		maps.Copy(values, s.assets)
		maps.Copy(values, c.Values)
		c.Values = values
		compiled = sync.OnceValues(func() (*eager.Function, error) { return s.compile(c, resources) })
		s.plans.Add(key, compiled)
	}
	s.mu.Unlock()
	f, err := compiled()
	if err != nil { // it may lack only a node that is added later
		s.mu.Lock()
		defer s.mu.Unlock()
		s.plans.Remove(key)
	}
	return f, err
}

func (s *Session) compile(c graphdef.Cut, resources *op.Resources) (f *eager.Function, err error) {
	defer status.Catch(&err)
	if len(c.Fetches)+len(c.Targets) == 0 {
		return nil, status.Invalidf("a run needs at least one fetch or target")
	}
	source, rt := s.graph.source(), (*eager.Runtime)(s.runtime)
	c.Stateful = s.random
	g, err := source.Import(c)
	if err == nil {
		f = eager.NewFunction(g, eager.FunctionOptions{
			Library: source, Resources: resources, Files: s.files, Freeze: len(c.Targets) == 0,
		})
		_, err = f.Plan(rt)
	}
	if err != nil && rt.Config().Fallback == nil { // the first failure may be one missing op of many
		if missing, _ := model.FindMissing(saved.Program(source, c)); len(missing) > 0 {
			return nil, missing.ErrInGraph()
		}
	}
	return f, err
}

// Close is optional. It lets go of the session's variables, tables and plans even if the Session is still referred to.
// Runs in progress finish, and later ones fail with FailedPrecondition. It always returns nil, and may be called again.
func (s *Session) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.resources != nil {
		_ = s.resources.Close() // what a device fails to give back is left to the collector
	}
	s.resources = nil
	s.plans.Purge()
	return nil
}
