package graph

import (
	"context"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/base/xslices"
)

// Driver runs calls, branches and loops on counted references of type T, wherever their tensors are.
type Driver[T any] struct {
	// Call runs one of the node's Callees. It borrows args, and returns a reference to each result.
	Call func(callee int, args []T) ([]T, error)
	// Fetch brings a selector or a condition to the host.
	Fetch   func(T) (dense.Tensor, error)
	Retain  func(T) T
	Release func([]T)
}

// Run runs a node that is not Plain. It borrows in, and returns a reference to each output.
func (d Driver[T]) Run(ctx context.Context, n *Node, in []T) ([]T, error) {
	switch n.Form() {
	case Branch:
		selector, err := d.Fetch(in[0])
		if err != nil {
			return nil, err
		}
		chosen, err := n.Choose(selector)
		if err != nil {
			return nil, err
		}
		return d.Call(chosen, in[1:])
	case Loop:
		return d.loop(ctx, xslices.Map(in, d.Retain))
	}
	return d.Call(0, in)
}

func (d Driver[T]) loop(ctx context.Context, state []T) ([]T, error) {
	for {
		again, err := d.holds(ctx, state)
		if err == nil && !again {
			return state, nil
		}
		previous := state
		if err == nil {
			state, err = d.Call(1, previous)
		}
		if d.Release(previous); err != nil {
			return nil, err
		}
	}
}

func (d Driver[T]) holds(ctx context.Context, state []T) (bool, error) {
	out, err := d.Call(0, state)
	if err != nil {
		return false, err
	}
	defer d.Release(out)
	verdict, err := d.Fetch(out[0])
	if err != nil {
		return false, err
	}
	return Truth(verdict), team.StopWith(ctx).Err() // a loop may have no node that would notice
}
