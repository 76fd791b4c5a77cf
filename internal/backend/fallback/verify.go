package fallback

import (
	"fmt"
	"slices"
	"sync"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// Verifier is a fallback that also runs each op's native kernel on the same inputs, and compares. The run goes on with
// the fallback's results, so one op's error is never blamed on the next.
type Verifier struct {
	eager.Handler
	// Differ says how a native result differs from the fallback's, or returns "".
	Differ func(native, theirs dense.Tensor) string

	mu       sync.Mutex
	compared int
	first    string
}

// Result returns the number of ops that were compared, and describes the first whose results differed, if any did.
func (v *Verifier) Result() (compared int, first string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.compared, v.first
}

// Run implements eager.Handler.
func (v *Verifier) Run(r *eager.Request) ([]eager.Value, error) {
	theirs, err := v.Handler.Run(r)
	n := r.Node
	if _, lacking := n.Kernel(); err != nil || lacking != nil || n.IsEffect() ||
		slices.ContainsFunc(slices.Concat(n.InTypes, n.OutTypes), dense.DType.IsOpaque) {
		return theirs, err
	}
	in := xslices.Map(r.Inputs, onHost)
	var difference string
	native, failure := n.Eval(r.Env, in)
	if failure != nil {
		difference = "only the native kernel fails: " + failure.Error()
	}
	for i, t := range native {
		if text := v.Differ(t, theirs[i].Host); text != "" && difference == "" {
			difference = fmt.Sprintf("output %d: %s", i, text)
		}
		tensor.Drop(t)
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.compared++; v.first == "" && difference != "" {
		v.first = fmt.Sprintf("%s (node %q, inputs %s): %s", n.Op, r.Name, dense.Types(in), difference)
	}
	return theirs, nil
}
