// Package limit holds the bounds that turn a huge request into an error. Go cannot recover from a failed allocation or
// an overflowing stack, so they are checked beforehand. They belong to the process, as its memory does.
package limit

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
)

// Limit is one bound. Its name is that of its field in runnel.Limits, which says what it means.
type Limit struct {
	value                atomic.Int64 // zero stands for the default
	name                 string
	initial, least, most int64
	code                 status.Code
}

// The limits. Their least values leave room for what kernels make internally, and their greatest are what a tensor's
// header and a goroutine's stack can hold.
var (
	TensorBytes = Limit{name: "TensorBytes", initial: 16 << 30, least: 1 << 10, most: 1 << 41, code: exhausted}
	MemoryBytes = Limit{name: "MemoryBytes", least: 1 << 20, most: math.MaxInt64, code: exhausted}
	Rank        = Limit{name: "Rank", initial: 254, least: 16, most: 254, code: status.InvalidArgument}
	GraphNodes  = Limit{name: "GraphNodes", initial: 1 << 22, least: 1, most: math.MaxInt32, code: exhausted}
	Nesting     = Limit{name: "Nesting", initial: 256, least: 8, most: 10_000, code: status.InvalidArgument}
	CallDepth   = Limit{name: "CallDepth", initial: 10_000, least: 1, most: 100_000, code: exhausted}

	all = [...]*Limit{&TensorBytes, &MemoryBytes, &Rank, &GraphNodes, &Nesting, &CallDepth}
)

const exhausted = status.ResourceExhausted

// Get returns the present bound.
func (l *Limit) Get() int64 {
	if n := l.value.Load(); n != 0 {
		return n
	}
	if l.initial == 0 {
		return defaultMemory()
	}
	return l.initial
}

// Allows reports whether n is within the bound. It is quick enough for every op, and does not serve MemoryBytes, for
// which there is Reserve.
func (l *Limit) Allows(n int) bool {
	bound := l.value.Load()
	if bound == 0 {
		bound = l.initial
	}
	return uint64(n) <= uint64(bound)
}

// Check returns why n cannot be the bound, or nil.
func (l *Limit) Check(n int64) error {
	if n != 0 && (n < l.least || n > l.most) {
		return status.Invalidf("the limit %s must be from %d to %d, not %d", l.name, l.least, l.most, n)
	}
	return nil
}

// Set changes the bound to a value that Check accepts. Zero restores the default.
func (l *Limit) Set(n int64) { l.value.Store(n) }

// Exceeded returns the error for passing the bound. The format names what was asked for, as the subject of "is".
func (l *Limit) Exceeded(format string, args ...any) error {
	advice := "runnel.SetLimits or the flag --limit raises it"
	if l.Get() == l.most {
		advice = "it cannot be raised"
	}
	what := fmt.Sprintf(format, args...)
	return status.Errorf(l.code, "%s is above the limit %s=%d (%s)", what, l.name, l.Get(), advice)
}

// Apply sets limits from text such as "TensorBytes=2GiB,CallDepth=500".
func Apply(text string) error {
	for setting := range strings.SplitSeq(text, ",") {
		name, value, _ := strings.Cut(strings.TrimSpace(setting), "=")
		i := slices.IndexFunc(all[:], func(l *Limit) bool { return strings.EqualFold(l.name, name) })
		if i < 0 {
			return status.Invalidf("there is no limit named %q, only %s", name, Names())
		}
		n, err := parseSize(value)
		if err == nil {
			err = all[i].Check(n)
		}
		if err != nil {
			return err
		}
		all[i].Set(n)
	}
	return nil
}

// Names lists the limits, for a message.
func Names() string {
	return strings.Join(xslices.Map(all[:], func(l *Limit) string { return l.name }), ", ")
}

func parseSize(text string) (int64, error) {
	digits, shift := text, 0
	for i, unit := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if rest, ok := strings.CutSuffix(text, unit); ok {
			digits, shift = rest, 10*(i+1)
		}
	}
	n, err := strconv.ParseUint(digits, 10, 63-shift)
	if err != nil {
		return 0, status.Invalidf("%q is not a size such as 1000, 64MiB or 2GiB", text)
	}
	return int64(n) << shift, nil
}
