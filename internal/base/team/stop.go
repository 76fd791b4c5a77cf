package team

import (
	"context"

	"github.com/runnel-ml/runnel/internal/base/status"
)

// Stop is how a kernel notices that its caller has given up. Every loop of the team runs under one, which is checked
// before each tile. Once its context is done, the check unwinds to op.Call.Run, as a refused allocation does, and the
// op fails with CANCELLED or DEADLINE_EXCEEDED. So no code between the two returns or tests an error.
//
// A kernel takes its Stop from its op.Call, and hands it to the numerical code that it calls:
//
//	c.For(rows, team.Grain(width), func(lo, hi int) { ... }) // short for c.Stop().For
//	scaleLoop.Run(c.Stop(), len(x), team.Grain(1), scaleArgs{x, factor})
//
// A serial loop, or a tile whose one item can itself be long, checks for itself, every few microseconds or more:
//
//	for step := range steps {
//		c.Check() // short for c.Stop().Check
//		...
//	}
//
// Where its steps may be shorter than that, it counts their work on a [Meter].
//
// Whatever outlives the call must not be left half written. So a loop that changes a variable, or that fills a cache
// in place or under a sync.Once, runs under [Never], and a lock that is held across a check is released by defer.
// Outputs, temporaries and borrowed scratch memory need no care.
type Stop struct{ ctx context.Context }

// Never is the zero Stop, for work that must finish once it has begun.
var Never Stop

// StopWith returns the Stop that ends work when ctx is done.
func StopWith(ctx context.Context) Stop { return Stop{ctx} }

// Check unwinds with the error of [Stop.Err], if there is one. It takes a few nanoseconds.
func (s Stop) Check() {
	if s.ctx != nil {
		s.check()
	}
}

func (s Stop) check() {
	if s.ctx.Err() != nil {
		panic(s.Err())
	}
}

// Err returns why the work should end, or nil.
func (s Stop) Err() error {
	if s.ctx == nil || s.ctx.Err() == nil {
		return nil
	}
	return status.Errorf(status.CodeOf(s.ctx.Err()), "the run was stopped: %w", context.Cause(s.ctx))
}

// Meter is [Stop.Check] for a serial loop whose steps may be too short to repay one each.
type Meter struct {
	stop Stop
	cost int
}

// Meter returns a meter for one goroutine.
func (s Stop) Meter() Meter { return Meter{stop: s} }

// Add counts work in the units of [Grain], and checks whenever it adds up to a tile's.
func (m *Meter) Add(cost int) {
	if m.cost += cost; m.cost >= tileCost {
		m.check()
	}
}

//go:noinline
func (m *Meter) check() {
	m.cost = 0
	m.stop.Check()
}
