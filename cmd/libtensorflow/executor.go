//go:build cgo && linux

package main

// #include "abi.h"
import "C"

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
)

// executor is TensorFlow's, which belongs to no context, and once an asynchronous op has failed refuses all work until
// it is cleared. It has one of the runtime's executors for each context that uses it.
type executor struct {
	async bool
	limit int // of unfinished ops; zero for the runtime's

	mu      sync.Mutex
	scopes  map[*eagerContext]*eager.Scope
	failure error
}

// executorHandle is a TFE_Executor. Only the one that made the executor owns it.
type executorHandle struct {
	*executor
	owner bool
}

func (e *executor) scope(c *eagerContext) *eager.Scope {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.scopes == nil {
		e.scopes = map[*eagerContext]*eager.Scope{}
	}
	if e.scopes[c] == nil {
		if e.scopes[c] = c.runtime.Scope(context.Background()); e.async {
			e.scopes[c] = e.scopes[c].Queue(e.limit)
		}
	}
	return e.scopes[c]
}

// leave waits for the ops of a context that is being deleted, and forgets it.
func (e *executor) leave(c *eagerContext) {
	_ = e.wait() // the executor keeps the failure
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.scopes, c)
}

// refusal returns the failure that keeps an op from being issued on s, if there is one.
func (e *executor) refusal(s *eager.Scope) error {
	if !e.async {
		return nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	return cmp.Or(e.failure, s.Failure())
}

// wait returns when no op is pending, with the first failure since the last clear.
func (e *executor) wait() error {
	if !e.async {
		return nil
	}
	e.mu.Lock()
	scopes := slices.Collect(maps.Values(e.scopes))
	e.mu.Unlock()
	failure := cmp.Or(xslices.Map(scopes, (*eager.Scope).Wait)...)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.failure = cmp.Or(e.failure, failure)
	return e.failure
}

// clear is wait, and then forgets the failure.
func (e *executor) clear() error {
	err := e.wait()
	e.mu.Lock()
	defer e.mu.Unlock()
	e.failure = nil
	return err
}

//export TFE_NewExecutor
func TFE_NewExecutor(async, _ bool, limit int32) ref {
	defer contain()
	return newRef(&executorHandle{&executor{async: async, limit: int(limit)}, true})
}

//export TFE_DeleteExecutor
func TFE_DeleteExecutor(e ref) {
	defer contain()
	if e == 0 {
		return
	}
	if h := take[executorHandle](e); h.owner {
		_ = h.wait() // the handles of the ops that failed hold their errors
	}
}

//export TFE_ExecutorIsAsync
func TFE_ExecutorIsAsync(e ref) bool {
	defer contain()
	return deref[executorHandle](e).async
}

//export TFE_ExecutorWaitForAllPendingNodes
func TFE_ExecutorWaitForAllPendingNodes(e ref, s *C.TF_Status) {
	defer report(s)
	check(deref[executorHandle](e).wait())
}

//export TFE_ExecutorClearError
func TFE_ExecutorClearError(e ref) {
	defer contain()
	_ = deref[executorHandle](e).clear()
}

//export TFE_ContextSetExecutorForThread
func TFE_ContextSetExecutorForThread(ctx, e ref) {
	defer contain()
	c := deref[eagerContext](ctx)
	c.setState(deref[executorHandle](e).executor, c.state().policy)
}

//export TFE_ContextGetExecutorForThread
func TFE_ContextGetExecutorForThread(ctx ref) ref {
	defer contain()
	return newRef(&executorHandle{executor: deref[eagerContext](ctx).state().executor})
}

//export TFE_ContextAsyncWait
func TFE_ContextAsyncWait(ctx ref, s *C.TF_Status) {
	defer report(s)
	check(cmp.Or(xslices.Map(deref[eagerContext](ctx).executors(), (*executor).clear)...))
}
