// Package batch joins concurrent calls of one function along their first axis.
//
// The function must have no side effects, and must keep rows apart, as package rows proves. Each caller then gets the
// answer that it would have got alone: calls are joined only if their other sizes agree, and a batch that fails is run
// again call by call.
package batch

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
)

// Func computes outputs from inputs. An input that is left out is not Valid, and its call is never joined.
type Func func(ctx context.Context, inputs []dense.Tensor) ([]dense.Tensor, error)

// Config configures a Queue. No size may be zero.
type Config struct {
	MaxRows    int           // of a call
	BatchRows  int           // of a batch; larger calls are split
	Wait       time.Duration // for a batch to fill
	MaxBatches int           // that wait for a thread
	Sizes      []int         // rising, or none; a batch is padded up to the next one
	Pad        bool          // join calls whose other sizes differ
	Threads    chan struct{} // holds a token for each batch that runs
	Ran        func(rows int)
	Disabled   func(reason error)
}

// Queue batches the calls of one function. It has goroutines only while it has calls.
type Queue struct {
	Config
	f        Func
	disabled atomic.Bool

	mu      sync.Mutex
	waiting []*batch
}

// New returns a queue for f.
func New(f Func, c Config) *Queue { return &Queue{Config: c, f: f} }

type call struct {
	ctx             context.Context
	inputs, outputs []dense.Tensor
	rows            int
	err             error
	done            chan struct{}
}

type batch struct {
	calls []*call
	rows  int
	full  chan struct{} // closed when it is not worth waiting for more
}

// Run calls the function as part of a batch.
func (q *Queue) Run(ctx context.Context, inputs []dense.Tensor) (_ []dense.Tensor, err error) {
	defer status.Catch(&err) // there may be no memory to join the parts
	rows := commonRows(inputs)
	switch {
	case rows > q.MaxRows:
		return nil, status.Invalidf("the request has %d rows, but max_batch_size is %d", rows, q.MaxRows)
	case rows <= 0 || q.disabled.Load():
		return q.f(ctx, inputs)
	}
	ctx, cancel := context.WithCancel(ctx) // drops the other parts if one fails
	defer cancel()
	var parts []*call
	for start := 0; start < rows; start += q.BatchRows {
		n := min(q.BatchRows, rows-start)
		parts = append(parts, &call{ctx: ctx, inputs: cut(inputs, start, n), rows: n, done: make(chan struct{})})
	}
	if err := q.enqueue(parts); err != nil {
		return nil, err
	}
	outputs := make([][]dense.Tensor, len(parts))
	for i, c := range parts {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-c.done:
		}
		if outputs[i] = c.outputs; len(parts) == 1 {
			return c.outputs, c.err
		}
		if c.err != nil || q.disabled.Load() || commonRows(c.outputs) != c.rows || !alike(outputs[0], c.outputs, false) {
			return q.f(ctx, inputs)
		}
	}
	return join(outputs, rows), nil
}

// enqueue adds each call to a batch that it fits, or to a new one.
func (q *Queue) enqueue(calls []*call) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	for n, c := range calls {
		i := slices.IndexFunc(q.waiting, func(b *batch) bool {
			return b.rows+c.rows <= q.BatchRows && alike(b.calls[0].inputs, c.inputs, q.Pad)
		})
		if i < 0 {
			if n == 0 && len(q.waiting) >= q.MaxBatches { // a request is taken whole or not at all
				return status.Errorf(status.Unavailable, "the batching queue is full: %d batches wait", len(q.waiting))
			}
			i, q.waiting = len(q.waiting), append(q.waiting, &batch{full: make(chan struct{})})
			go q.process(q.waiting[i])
		}
		b := q.waiting[i]
		if b.calls, b.rows = append(b.calls, c), b.rows+c.rows; b.rows == q.BatchRows {
			close(b.full)
		}
	}
	return nil
}

// process runs a batch, which keeps filling until a thread is free.
func (q *Queue) process(b *batch) {
	select {
	case <-b.full:
	case <-time.After(q.Wait):
	}
	q.Threads <- struct{}{}
	defer func() { <-q.Threads }()
	q.mu.Lock()
	q.waiting = slices.DeleteFunc(q.waiting, func(other *batch) bool { return other == b })
	q.mu.Unlock()

	calls := slices.DeleteFunc(b.calls, func(c *call) bool { return c.ctx.Err() != nil })
	together := len(calls) > 0 && q.runTogether(calls) == nil
	for _, c := range calls {
		if !together {
			c.outputs, c.err = q.f(c.ctx, c.inputs)
		}
		close(c.done)
	}
}

var errAlone = errors.New("the calls must run one by one")

// runTogether gives every call its outputs, or none.
func (q *Queue) runTogether(calls []*call) (err error) {
	defer status.Catch(&err) // the joined tensors may be above a limit on memory
	rows, inputs := 0, make([][]dense.Tensor, len(calls))
	for i, c := range calls {
		rows, inputs[i] = rows+c.rows, c.inputs
	}
	q.Ran(rows)
	if i, _ := slices.BinarySearch(q.Sizes, rows); i < len(q.Sizes) {
		rows = q.Sizes[i]
	}
	if rows == calls[0].rows || q.disabled.Load() {
		return errAlone
	}
	ctx, cancel := whileAny(calls)
	defer cancel()
	outputs, err := q.f(ctx, join(inputs, rows))
	if err != nil {
		return err
	}
	if commonRows(outputs) != rows {
		q.disable(status.Invalidf("%d rows gave the outputs %s", rows, dense.Types(outputs)))
		return errAlone
	}
	start := 0
	for _, c := range calls {
		c.outputs, start = cut(outputs, start, c.rows), start+c.rows
	}
	return nil
}

func (q *Queue) disable(reason error) {
	if !q.disabled.Swap(true) {
		q.Disabled(reason)
	}
}

// whileAny returns a context that ends when those of all the calls have.
func whileAny(calls []*call) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.Background())
	var gone atomic.Int64
	for _, c := range calls {
		context.AfterFunc(c.ctx, func() { // Run always ends c.ctx, which frees this
			if gone.Add(1) == int64(len(calls)) {
				cancel()
			}
		})
	}
	return ctx, cancel
}
