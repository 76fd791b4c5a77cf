package eager

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/compiler/plan"
	"github.com/runnel-ml/runnel/internal/op"
)

// route says whether the native kernel or the runtime's fallback runs a node on the host.
type route uint8

const (
	toNative route = iota
	toFallback
	byInputs // to the fallback if an input is one of its objects
)

// routeOf chooses the route of an op. Nothing else does, and no op is ever run to find out.
func (rt *Runtime) routeOf(n *op.Node) route {
	c := &rt.config
	if c.Fallback == nil {
		return toNative
	}
	_, noKernel := n.Kernel()
	switch {
	case (noKernel != nil || c.PreferFallback != nil && c.PreferFallback(n.Op)) && c.Fallback.Accepts(n):
		return toFallback
	case plan.MayTakeForeign(n):
		return byInputs
	}
	return toNative
}

// stepRoute is routeOf for a node of a plan, which keeps constants and control flow to itself.
func (rt *Runtime) stepRoute(n *graph.Node) route {
	if n.Def != nil && n.Def.Kernel == nil || n.Op == "Const" {
		return toNative
	}
	return rt.routeOf(n.Node)
}

// fallsBack reports whether the route leads to the fallback for these inputs.
func (r route) fallsBack(in []dense.Tensor) bool {
	return r == toFallback || r == byInputs && plan.ForeignIn(in) != nil
}

// fallbackKernel returns the kernel that hands a node of a plan to the fallback handler, if that is to run it.
func (rt *Runtime) fallbackKernel(n *graph.Node, own graph.Library) op.Kernel {
	if rt.stepRoute(n) != toFallback {
		return nil
	}
	return func(c *op.Call) error {
		inputs := xslices.Map(c.In, func(t dense.Tensor) Value { return Value{Host: t} })
		values, err := ask(rt.config.Fallback, &Request{
			Env: c.Env, Node: c.Node, Name: n.Name, Library: layered{own, &rt.library}, Device: rt.host, Inputs: inputs,
		})
		for i, v := range values {
			c.Out[i] = v.Host
			if v.Buffer != nil && err == nil {
				c.Out[i], err = v.Buffer.Fetch(c.Env.Context)
				v.Buffer.Free()
			}
		}
		return err
	}
}
