package serving

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/budget"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/printable"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/rows"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	imported "github.com/runnel-ml/runnel/internal/model"
	"github.com/runnel-ml/runnel/internal/model/saved"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
	"github.com/runnel-ml/runnel/models"
	"github.com/runnel-ml/runnel/serving/internal/batch"
	"github.com/runnel-ml/runnel/serving/internal/restjson"
)

// version is one loaded model.
type version struct {
	options     *Options
	model       string
	number      int64
	signatures  map[string]*signature // the default one also under ""
	definitions map[string]*tfpb.SignatureDef

	// These are guarded by its model's updating.
	stamp            stamp
	changed, checked time.Time // when its files were last seen to change, and last looked at

	// Each version has its own limits, so that a slow model cannot hold up a fast one.
	running chan struct{}
	queued  atomic.Int64
}

// signature takes and gives tensors in the order of its ports, which are sorted by name.
type signature struct {
	*models.Signature
	version *version
	inputs  []restjson.Port
	outputs []string
	queue   *batch.Queue // nil if it is not batched
}

// load returns a version that is ready for traffic.
func (m *model) load(ctx context.Context, number int64, folder string) (v *version, err error) {
	defer func() {
		if err != nil {
			v, err = nil, fmt.Errorf("version %d of %s: %w", number, m.path, err)
		}
	}()
	defer status.Catch(&err)
	options := &m.server.options
	sub, err := fs.Sub(m.files, folder)
	if err != nil {
		return nil, err
	}
	loaded, err := models.Load(ctx, sub, ".", options.Load...)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = loaded.Close() // it cannot fail
		}
	}()
	contents := imported.Of(loaded).Load()
	v = &version{
		options: options, model: m.name, number: number, signatures: map[string]*signature{},
		definitions: saved.SignatureDefs(contents), running: make(chan struct{}, options.MaxConcurrent),
	}
	for _, s := range loaded.Signatures() {
		if v.signatures[s.Name()] = newSignature(v, s); s == loaded.Signature("") {
			v.signatures[""] = v.signatures[s.Name()]
		}
	}
	if !options.SkipWarmup {
		if err := v.warmUp(ctx, contents.Files); err != nil {
			return nil, fmt.Errorf("%s: %w", warmupFile, err)
		}
	}
	for name, s := range v.signatures {
		if name != "" && options.Batching != nil {
			m.batch(s)
		}
	}
	return v, nil
}

func newSignature(v *version, loaded *models.Signature) *signature {
	s := &signature{Signature: loaded, version: v}
	for _, p := range loaded.Inputs() {
		s.inputs = append(s.inputs, restjson.Port{Name: p.Name, DType: dense.DType(p.DType)})
	}
	for _, p := range loaded.Outputs() {
		s.outputs = append(s.outputs, p.Name)
	}
	return s
}

// batch gives s a queue, if joining its requests can leave their answers as they are.
func (m *model) batch(s *signature) {
	config, sizes := m.server.options.Batching.config(), m.server.metrics.batchRows.WithLabelValues(m.name)
	config.Threads = m.server.batchThreads
	config.Ran = func(n int) { sizes.Observe(float64(n)) }
	config.Disabled = func(reason error) {
		m.log.Warn("not batching", "version", s.version.number, "signature", printable.Name(s.Name()),
			"reason", logged(reason))
	}
	if err := s.batchable(m.server.options.Batching.AssumeIndependentRows); err != nil {
		config.Disabled(err)
		return
	}
	s.queue = batch.New(s.runAlone, config)
}

func (s *signature) batchable(assumeIndependent bool) error {
	for _, p := range s.Inputs() {
		if p.Shape.Rank() == 0 || p.Shape.Dim(0) != runnel.Open {
			return fmt.Errorf("the input %s has no open first size", p)
		}
	}
	f, err := s.Function()
	if err != nil {
		return err
	}
	root, err := (*eager.Function)(f).Graph()
	if err != nil {
		return err
	}
	root.Walk(func(g *graph.Graph) {
		if i := slices.IndexFunc(g.Nodes, unrepeatable); i >= 0 {
			err = fmt.Errorf("the op %s has a side effect or a random result", g.Nodes[i].Op)
		}
	})
	if err != nil || assumeIndependent {
		return err
	}
	return rows.Independent(root, len(root.Inputs))
}

// unrepeatable reports whether it may matter how many times a node runs.
func unrepeatable(n *graph.Node) bool {
	return n.Effect() == op.Writes && n.Form() == graph.Plain &&
		!strings.HasPrefix(n.Op, "TensorArray") && !strings.HasPrefix(n.Op, "Stack") &&
		!n.Is("HashTableV2", "MutableHashTableV2", "MutableHashTableOfTensorsV2", "MutableDenseHashTableV2",
			"Assert", "CheckNumerics", "CheckNumericsV2")
}

// signature looks a name up, and fails with the given code, which differs between the APIs.
func (v *version) signature(name string, code status.Code) (*signature, error) {
	if s := v.signatures[name]; s != nil {
		return s, nil
	}
	if name == "" {
		name = models.DefaultSignature
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(v.signatures)), func(name string) bool { return name == "" })
	return nil, status.Errorf(code, "model %q has no signature %.200q, only %q", v.model, name, names)
}

// run returns outputs that the account holds. It waits for memory only once it has left its place among the requests
// that run, since those that wait for that place hold memory.
func (s *signature) run(ctx context.Context, a *budget.Account, inputs []dense.Tensor) ([]dense.Tensor, error) {
	run := s.runAlone
	if s.queue != nil {
		run = s.queue.Run
		for _, t := range inputs {
			t.Retain() // a batch may read it after its caller has gone
		}
	}
	outputs, err := run(ctx, inputs)
	if err != nil {
		return nil, err
	}
	size := 0
	for _, t := range outputs {
		size += budget.Footprint(t)
	}
	return outputs, a.Hold(size)
}

func (s *signature) runAlone(ctx context.Context, inputs []dense.Tensor) (outputs []dense.Tensor, err error) {
	defer status.Catch(&err)
	if err := s.version.admit(ctx); err != nil {
		return nil, err
	}
	defer func() { <-s.version.running }()
	named := make(runnel.Named)
	for i, t := range inputs {
		if t.Valid() {
			named[s.inputs[i].Name] = (*runnel.Tensor)(tensor.Wrap(t.Retain()))
		}
	}
	results, err := s.Run(ctx, named)
	if err != nil {
		return nil, err
	}
	outputs = make([]dense.Tensor, len(s.outputs))
	for i, name := range s.outputs {
		if outputs[i], err = (*tensor.Handle)(results[name]).Host(ctx); err != nil {
			return nil, err
		}
	}
	for _, t := range named {
		t.Release()
	}
	return outputs, nil
}

// admit puts a token in v.running, or fails at once if too many requests wait to.
func (v *version) admit(ctx context.Context) error {
	select {
	case v.running <- struct{}{}:
		return nil
	default:
	}
	defer v.queued.Add(-1)
	if limit := v.options.MaxQueued; v.queued.Add(1) > int64(limit) {
		return status.Errorf(status.Unavailable, "model %q is overloaded: %d requests are waiting", v.model, limit)
	}
	select {
	case v.running <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
