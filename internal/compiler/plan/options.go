package plan

import (
	"context"
	"time"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/optimize"
	"github.com/runnel-ml/runnel/internal/op"
)

// Options says how a graph is compiled. The zero value optimizes fully, and suits a graph that calls no functions.
type Options struct {
	Library  graph.Library
	Optimize optimize.Options

	// Env, if set, holds the resources and files that every run uses in place of its caller's. Variable handles are
	// then resolved once.
	Env *op.Env

	// Freeze treats the variables of Env that the graph does not write as constants. Each run first checks that they
	// are unchanged; one that was written from outside is an ordinary variable from then on.
	Freeze bool

	// Foreign, if set, may claim a node for another handler or device by returning its kernel; nil leaves it to the
	// native one. It is asked about a node more than once. The optimizer leaves claimed nodes as they are.
	Foreign func(*graph.Node) op.Kernel
}

// Observer is told of each step of a run once it has ended. The tensors are valid only during the call.
type Observer func(n *graph.Node, in []dense.Tensor, start time.Time, took time.Duration)

// claim returns the kernel of another handler for n, or nil.
func (o *Options) claim(n *graph.Node) op.Kernel {
	if o.Foreign == nil || n.Compiled {
		return nil
	}
	return o.Foreign(n)
}

func (o *Options) foreign(n *graph.Node) bool { return o.claim(n) != nil }

func (o *Options) settings(ctx context.Context) optimize.Settings {
	return optimize.Settings{Options: o.Optimize, Context: ctx, Env: o.Env, Foreign: o.foreign}
}
