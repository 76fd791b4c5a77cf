package serving

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/prototext"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/configpb"
	"github.com/runnel-ml/runnel/serving/internal/batch"
	"github.com/runnel-ml/runnel/serving/servingpb"
)

// Model says where a model is, and which of its versions to serve.
type Model struct {
	Name string

	// Path is the folder whose numbered children are the versions. If it holds a SavedModel itself, that is version 1.
	Path string

	// Latest is how many of the highest versions that load are served: one if zero, and [AllVersions] for all.
	Latest int

	// Versions, unless it is empty, lists the versions to serve instead.
	Versions []int64

	// Labels gives names to versions, such as "stable" and "canary".
	Labels map[string]int64
}

// AllVersions is a value for [Model.Latest].
const AllVersions = -1

func (m Model) clone() Model {
	m.Versions, m.Labels = slices.Clone(m.Versions), maps.Clone(m.Labels)
	return m
}

func (m Model) equal(other Model) bool {
	return m.Latest == other.Latest && slices.Equal(m.Versions, other.Versions) && maps.Equal(m.Labels, other.Labels)
}

func checkModels(models []Model) error {
	seen := map[string]bool{}
	for _, m := range models {
		switch {
		case m.Name == "" || m.Path == "":
			return status.Invalidf("a model needs a name and a path, but has %q and %q", m.Name, m.Path)
		case seen[m.Name]:
			return status.Invalidf("the model %q is listed twice", m.Name)
		}
		seen[m.Name] = true
	}
	return nil
}

// ParseModels reads TensorFlow Serving's model config file, a ModelServerConfig in the protobuf text format.
func ParseModels(text []byte) ([]Model, error) {
	var config servingpb.ModelServerConfig
	if err := prototext.Unmarshal(text, &config); err != nil {
		return nil, status.Invalidf("it is not a ModelServerConfig: %w", err)
	}
	return modelsOf(&config)
}

func modelsOf(config *servingpb.ModelServerConfig) ([]Model, error) {
	if config.GetModelConfigList() == nil { // so a file that is being rewritten unloads nothing
		return nil, status.Invalidf("the configuration has no model_config_list")
	}
	var models []Model
	for _, c := range config.GetModelConfigList().GetConfig() {
		policy := c.GetModelVersionPolicy()
		m := Model{
			Name: c.GetName(), Path: c.GetBasePath(), Labels: c.GetVersionLabels(),
			Latest: int(policy.GetLatest().GetNumVersions()), Versions: policy.GetSpecific().GetVersions(),
		}
		switch {
		case cmp.Or(c.GetModelPlatform(), "tensorflow") != "tensorflow":
			return nil, status.Invalidf("model %q has the platform %q, not tensorflow", m.Name, c.GetModelPlatform())
		case policy.GetSpecific() != nil && len(m.Versions) == 0:
			return nil, status.Invalidf("model %q has a specific policy without versions", m.Name)
		case policy.GetAll() != nil:
			m.Latest = AllVersions
		}
		models = append(models, m)
	}
	return models, checkModels(models)
}

// Batching joins concurrent requests for one signature along their first axis. A request is answered as if it had come
// alone: a signature is batched only if its graph shows that rows do not affect each other, and that it has no side
// effect or random op. A request that fails does not fail the others.
type Batching struct {
	MaxRows    int           // of a request or a batch: 1000 if zero
	SplitRows  int           // if set, the limit for a batch instead, and larger requests are split
	Wait       time.Duration // for a batch to fill; it also fills while it waits for a thread
	MaxBatches int           // that wait for one signature, beyond which requests are UNAVAILABLE: 10 if zero
	Threads    int           // batches that run at once: one for each processor if zero
	Sizes      []int         // if set, batches are padded up to one of these; they rise to the limit for a batch

	// PadInputs also joins requests whose other sizes differ, by padding each input with its own first element.
	// That does change answers, unless the model ignores the padding.
	PadInputs bool

	// AssumeIndependentRows takes your word, in place of the proof, that rows do not affect each other in any signature.
	// If they do, clients get wrong answers, made from each other's data.
	AssumeIndependentRows bool
}

// ParseBatching reads TensorFlow Serving's batching parameters file.
func ParseBatching(text []byte) (*Batching, error) {
	var p configpb.BatchingParameters
	if err := prototext.Unmarshal(text, &p); err != nil {
		return nil, status.Invalidf("it is not a BatchingParameters: %w", err)
	}
	b := &Batching{
		MaxRows:    int(p.GetMaxBatchSize().GetValue()),
		Wait:       time.Duration(p.GetBatchTimeoutMicros().GetValue()) * time.Microsecond,
		MaxBatches: int(p.GetMaxEnqueuedBatches().GetValue()),
		Threads:    int(p.GetNumBatchThreads().GetValue()),
		PadInputs:  p.GetPadVariableLengthInputs(),
	}
	if p.GetEnableLargeBatchSplitting().GetValue() {
		b.SplitRows = int(p.GetMaxExecutionBatchSize().GetValue())
	}
	for _, size := range p.GetAllowedBatchSizes() {
		b.Sizes = append(b.Sizes, int(size))
	}
	return b, b.check()
}

func (b *Batching) config() batch.Config {
	rows := cmp.Or(b.MaxRows, 1000)
	return batch.Config{
		MaxRows: rows, BatchRows: cmp.Or(b.SplitRows, rows), Wait: b.Wait, MaxBatches: cmp.Or(b.MaxBatches, 10),
		Sizes: b.Sizes, Pad: b.PadInputs,
	}
}

func (b *Batching) check() error {
	if b == nil {
		return nil
	}
	if min(b.MaxRows, b.SplitRows, b.MaxBatches, b.Threads) < 0 || b.Wait < 0 {
		return status.Invalidf("a batching parameter is negative: %+v", *b)
	}
	previous, limit := 0, b.config().BatchRows
	for i, size := range b.Sizes {
		if size <= previous || i == len(b.Sizes)-1 && size != limit {
			return status.Invalidf("the allowed batch sizes %v must rise to the largest batch size, %d", b.Sizes, limit)
		}
		previous = size
	}
	return nil
}
