package runnel

import (
	"cmp"
	"io"
	"time"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/runtime/profile"
)

// Profile collects what runs on some scopes: each op with its time, and the graphs of each function. The zero Profile
// is ready for use. It keeps the first million events.
type Profile profile.Profile

// internal gives an empty profile for nil.
func (p *Profile) internal() *profile.Profile { return (*profile.Profile)(cmp.Or(p, new(Profile))) }

// WithProfile returns a scope whose ops are added to p, or to no profile if that is nil.
func (s *Scope) WithProfile(p *Profile) *Scope {
	return (*Scope)(s.internal().WithProfile((*profile.Profile)(p)))
}

// Event is one op, function or step of a function that ran.
type Event struct {
	Op       string // or the name of a function
	Node     string // set for a step inside a function
	Device   string
	Handler  string // "native", "custom", "fallback", or that of an accelerator
	Async    bool
	Function bool
	Start    time.Time
	Duration time.Duration
	FLOPs    int64 // of a product or convolution in a function on an accelerator
	Err      error
}

// Events returns what has run so far, in the order that it ended.
func (p *Profile) Events() []Event {
	return xslices.Map(p.internal().Events(), func(e profile.Event) Event { return Event(e) })
}

// WriteTimeline writes the events as JSON that Perfetto and chrome://tracing open.
func (p *Profile) WriteTimeline(w io.Writer) error {
	if w == nil {
		return status.Nil("writer")
	}
	return p.internal().WriteTimeline(w)
}

// FunctionGraphs lists one function, one node a line, as it was given and as it ran.
type FunctionGraphs struct {
	Name       string
	Before     string
	After      string            // optimized for the shapes of its first call
	Partitions map[string]string // After, by device
}

// Functions returns the graphs of each function that ran, in the order of their first calls.
func (p *Profile) Functions() ([]FunctionGraphs, error) {
	functions, err := p.internal().Functions()
	return xslices.Map(functions, func(f profile.FunctionGraphs) FunctionGraphs {
		partitions := map[string]string{}
		for device, g := range f.Partitions {
			partitions[device] = g.String()
		}
		return FunctionGraphs{f.Before.Name, f.Before.String(), f.After.String(), partitions}
	}), err
}

// RunMetadata returns the graphs of [Profile.Functions] as TensorFlow's serialized RunMetadata.
func (p *Profile) RunMetadata() ([]byte, error) { return p.internal().RunMetadata() }
