package runnel

import "github.com/runnel-ml/runnel/internal/base/limit"

// Limits are the bounds that turn a huge request into an error. Go cannot recover from a failed allocation or an
// overflowing stack, so without them a few bytes of a model or of a request could end the process. Passing Rank or
// Nesting is an [InvalidArgument] error, and passing another is [ResourceExhausted]. See docs/reference/limits.md.
type Limits struct {
	// TensorBytes bounds one tensor, and one block of a kernel's working memory. The default is 16 GiB.
	TensorBytes int64
	// MemoryBytes bounds all that the Go runtime holds, the rest of the program's memory included: a tensor that would
	// pass it even after a collection is refused. The default is 90% of the memory of the machine or container.
	MemoryBytes int64
	// Rank bounds the dimensions of a tensor. The default is TensorFlow's 254, which is also the most.
	Rank int
	// GraphNodes bounds a graph, function or trace, with a function's nodes counted once for each call of it. The
	// default is 4194304.
	GraphNodes int
	// Nesting bounds the depth of JSON requests, StableHLO modules and a traced function's arguments. The default
	// is 256.
	Nesting int
	// CallDepth bounds calls, branches and loops within one another, recursion included. The default is 10000.
	CallDepth int
}

// CurrentLimits returns the limits in force.
func CurrentLimits() Limits {
	return Limits{
		TensorBytes: limit.TensorBytes.Get(), MemoryBytes: limit.MemoryBytes.Get(), Rank: int(limit.Rank.Get()),
		GraphNodes: int(limit.GraphNodes.Get()), Nesting: int(limit.Nesting.Get()),
		CallDepth: int(limit.CallDepth.Get()),
	}
}

// SetLimits replaces the limits of the whole process, since that is whose memory they protect. A field that is zero
// takes its default. If a field is out of range, nothing changes. Call it before making tensors or loading models:
// those that are above a lowered limit can no longer be used.
func SetLimits(l Limits) error {
	values := map[*limit.Limit]int64{
		&limit.TensorBytes: l.TensorBytes, &limit.MemoryBytes: l.MemoryBytes, &limit.Rank: int64(l.Rank),
		&limit.GraphNodes: int64(l.GraphNodes), &limit.Nesting: int64(l.Nesting), &limit.CallDepth: int64(l.CallDepth),
	}
	for which, n := range values {
		if err := which.Check(n); err != nil {
			return err
		}
	}
	for which, n := range values {
		which.Set(n)
	}
	return nil
}
