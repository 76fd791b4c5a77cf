package collective

import (
	"context"
	"slices"

	"github.com/runnel-ml/runnel/cluster/internal/together"
	"github.com/runnel-ml/runnel/internal/base/dense"
)

// alignment is the multiple of bytes that the chunks of a reduction are raised to. As in TensorFlow, a size that is
// one already goes to the next.
const alignment = 64

// each runs f for 0 to n-1 at once, with runs that end when one of them fails.
func (x *run) each(n int, f func(x *run, i int) error) error {
	return together.Run(x.ctx, n, func(ctx context.Context, i int) error {
		inner := *x
		inner.ctx = ctx
		return f(&inner, i)
	})
}

// around takes a chunk once round the ring, from the rank first to the one before it. That first rank gives own, and
// every other pulls into chunk, calls received and gives the chunk on.
func (x *run) around(pass, index, first int, own, chunk dense.Tensor, received func(last bool)) error {
	n := len(x.members)
	before, after := (x.rank+n-1)%n, (x.rank+1)%n
	if x.rank != first {
		own = chunk
		if err := x.pull(before, x.key(pass, index, before), chunk); err != nil {
			return err
		}
		if received != nil {
			received(after == first)
		}
	}
	if after == first {
		return nil
	}
	return x.give(after, x.key(pass, index, x.rank), own)
}

// reduce is the ring all-reduce. Each chunk goes round once to be merged, and once more to hand out the result.
func (x *run) reduce(in, out dense.Tensor, r reduction) error {
	n, step := len(x.members), alignment/in.DType().Size()
	if n == 1 {
		copy(out.Bytes(), in.Bytes())
		return nil
	}
	size := ((in.Len()+n-1)/n/step + 1) * step
	return x.each(n, func(x *run, i int) error {
		length := min(size, in.Len()-i*size)
		if length <= 0 {
			return nil
		}
		own, chunk := in.Slice(i*size, []int{length}), out.Slice(i*size, []int{length})
		err := x.around(0, i, i, own, chunk, func(last bool) {
			divisor := 1
			if r.mean && last {
				divisor = n
			}
			r.merge(chunk, own, divisor)
		})
		if err != nil {
			return err
		}
		return x.around(1, i, (i+n-1)%n, chunk, chunk, nil)
	})
}

// gather sends each member's input round the ring.
func (x *run) gather(in, out dense.Tensor) error {
	if in.Len() == 0 {
		return nil
	}
	dense.Copy(out, x.rank*in.Len(), in, 0, in.Len())
	return x.each(len(x.members), func(x *run, i int) error {
		return x.around(0, i, i, in, out.Slice(i*in.Len(), in.Shape()), nil)
	})
}

// broadcast passes the source's tensor down a binary tree of one device from each task, and then one within each task.
func (x *run) broadcast(t dense.Tensor) error {
	trees := byTask(x.members)
	if len(trees) > 1 {
		var across []int
		for _, ranks := range trees {
			across = append(across, ranks[x.root(ranks)])
		}
		trees = slices.Insert(trees, 0, across)
	}
	for level, ranks := range trees {
		if me := slices.Index(ranks, x.rank); me >= 0 {
			if err := x.descend(level, ranks, me, t); err != nil {
				return err
			}
		}
	}
	return nil
}

func (x *run) root(ranks []int) int { return max(0, slices.Index(ranks, x.source)) }

func (x *run) descend(level int, ranks []int, me int, t dense.Tensor) error {
	root := x.root(ranks)
	parent := func(i int) int {
		switch {
		case i == root:
			return -1
		case root == 0:
			return (i - 1) / 2
		case i < 2:
			return root
		}
		return i/2 - 1
	}
	if from := parent(me); from >= 0 {
		if err := x.pull(ranks[from], x.key(level, from, me), t); err != nil {
			return err
		}
	}
	var children []int
	for i := range ranks {
		if parent(i) == me {
			children = append(children, i)
		}
	}
	return x.each(len(children), func(x *run, i int) error {
		return x.give(ranks[children[i]], x.key(level, me, children[i]), t)
	})
}
