//go:build cgo && linux

package main

// #include "abi.h"
import "C"

import (
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel/cluster"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/profile"
)

// policies is indexed by TFE_ContextDevicePlacementPolicy.
var policies = []eager.Policy{eager.Explicit, eager.Warn, eager.Silent, eager.SilentForInt32}

type contextOptions struct {
	config *tfpb.ConfigProto
	async  bool
	policy eager.Policy
}

// eagerContext is a TFE_Context.
type eagerContext struct {
	self    ref
	runtime *eager.Runtime
	usual   threadState
	threads sync.Map    // from a thread's number to its threadState, if that is not the usual one
	varied  atomic.Bool // some thread has had a state of its own

	client    atomic.Pointer[cluster.Client]
	recording atomic.Bool
	profile   atomic.Pointer[profile.Profile]
	plainOps  sync.Map // from a name to its *plainOp
	devices   sync.Map // from a full name to its *customDevice

	mu        sync.Mutex
	functions map[string]*registration
}

// threadState is what TensorFlow keeps for each thread of a context.
type threadState struct {
	executor *executor
	policy   eager.Policy
	scope    *eager.Scope // follows from the other two
}

// registration counts how often a function was added, since it takes as many removals.
type registration struct {
	def   *tfpb.FunctionDef
	count int
}

//export TFE_NewContextOptions
func TFE_NewContextOptions() ref {
	defer contain()
	return newRef(new(contextOptions))
}

//export TFE_DeleteContextOptions
func TFE_DeleteContextOptions(options ref) { discard[contextOptions](options) }

//export TFE_ContextOptionsSetConfig
func TFE_ContextOptionsSetConfig(options ref, config *byte, size int, s *C.TF_Status) {
	defer report(s)
	deref[contextOptions](options).config = decode(new(tfpb.ConfigProto), config, size)
}

//export TFE_ContextOptionsSetAsync
func TFE_ContextOptionsSetAsync(options ref, enable byte) {
	defer contain()
	deref[contextOptions](options).async = enable != 0
}

//export TFE_ContextOptionsSetDevicePlacementPolicy
func TFE_ContextOptionsSetDevicePlacementPolicy(options ref, policy int32) {
	defer contain()
	deref[contextOptions](options).policy = policies[policy]
}

func newContext(o *contextOptions) *eagerContext {
	c := &eagerContext{runtime: eager.NewRuntime(runtimeConfig(o.config)), functions: map[string]*registration{}}
	c.usual = c.newState(&executor{async: o.async}, o.policy)
	c.profile.Store(new(profile.Profile))
	c.self = newRef(c)
	return c
}

//export TFE_NewContext
func TFE_NewContext(options ref, s *C.TF_Status) ref {
	defer report(s)
	return newContext(deref[contextOptions](options)).self
}

func (c *eagerContext) close() {
	c.self.drop()
	for _, e := range c.executors() {
		e.leave(c)
	}
	for _, d := range c.devices.Range {
		d.(*customDevice).destroy()
	}
	check(c.runtime.Close())
}

//export TFE_DeleteContext
func TFE_DeleteContext(ctx ref) {
	defer contain()
	if ctx != 0 {
		deref[eagerContext](ctx).close()
	}
}

func (c *eagerContext) newState(e *executor, policy eager.Policy) threadState {
	return threadState{e, policy, e.scope(c).WithPolicy(policy)}
}

// state returns the calling thread's. An exported function stays on the thread that called it.
func (c *eagerContext) state() threadState {
	if c.varied.Load() {
		if own, ok := c.threads.Load(C.runnel_thread()); ok {
			return own.(threadState)
		}
	}
	return c.usual
}

func (c *eagerContext) setState(e *executor, policy eager.Policy) {
	if e == c.usual.executor && policy == c.usual.policy {
		c.threads.Delete(C.runnel_thread())
		return
	}
	c.threads.Store(C.runnel_thread(), c.newState(e, policy))
	c.varied.Store(true)
}

func (c *eagerContext) executors() []*executor {
	all := []*executor{c.usual.executor}
	for _, own := range c.threads.Range {
		all = append(all, own.(threadState).executor)
	}
	return all
}

// scope returns where the calling thread's next op goes, and fails if its executor refuses work.
func (c *eagerContext) scope() *eager.Scope {
	t := c.state()
	check(t.executor.refusal(t.scope))
	if c.recording.Load() {
		return t.scope.WithProfile(c.profile.Load())
	}
	return t.scope
}

//export TFE_ContextSetThreadLocalDevicePlacementPolicy
func TFE_ContextSetThreadLocalDevicePlacementPolicy(ctx ref, policy int32) {
	defer contain()
	c := deref[eagerContext](ctx)
	c.setState(c.state().executor, policies[policy])
}

//export TFE_ContextGetDevicePlacementPolicy
func TFE_ContextGetDevicePlacementPolicy(ctx ref) int32 {
	defer contain()
	return int32(slices.Index(policies, deref[eagerContext](ctx).state().policy))
}

//export TFE_ContextListDevices
func TFE_ContextListDevices(ctx ref, s *C.TF_Status) ref {
	defer report(s)
	return listDevices(deref[eagerContext](ctx).runtime)
}

//export TFE_ContextClearCaches
func TFE_ContextClearCaches(ctx ref) {
	defer contain()
	deref[eagerContext](ctx).runtime.ClearCaches()
}

func (c *eagerContext) addFunction(def *tfpb.FunctionDef) {
	c.mu.Lock()
	defer c.mu.Unlock()
	name := def.GetSignature().GetName()
	if c.functions[name] == nil {
		must(c.runtime.AddFunctionDef(encode(def), nil))
		c.functions[name] = &registration{def: proto.CloneOf(def)}
	} else if !proto.Equal(c.functions[name].def, def) {
		invalid("there is already a different function named %q", name)
	}
	c.functions[name].count++
}

// function returns the definition of a function, or nil.
func (c *eagerContext) function(name string) *tfpb.FunctionDef {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r := c.functions[name]; r != nil {
		return r.def
	}
	return nil
}

//export TFE_ContextAddFunction
func TFE_ContextAddFunction(ctx, f ref, s *C.TF_Status) {
	defer report(s)
	deref[eagerContext](ctx).addFunction(deref[function](f).def)
}

//export TFE_ContextAddFunctionDef
func TFE_ContextAddFunctionDef(ctx ref, def *byte, size int, s *C.TF_Status) {
	defer report(s)
	deref[eagerContext](ctx).addFunction(decode(new(tfpb.FunctionDef), def, size))
}

//export TFE_ContextRemoveFunction
func TFE_ContextRemoveFunction(ctx ref, name *C.char, s *C.TF_Status) {
	defer report(s)
	c, key := deref[eagerContext](ctx), goString(name)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.functions[key] == nil {
		invalid("there is no function named %q to remove", key)
	}
	if c.functions[key].count--; c.functions[key].count == 0 {
		delete(c.functions, key)
		check(c.runtime.RemoveFunction(key))
	}
}

//export TFE_ContextHasFunction
func TFE_ContextHasFunction(ctx ref, name *C.char) bool {
	defer contain()
	return deref[eagerContext](ctx).function(goString(name)) != nil
}

//export TFE_ContextGetFunctionDef
func TFE_ContextGetFunctionDef(ctx ref, name *C.char, result *C.TF_Buffer, s *C.TF_Status) {
	defer report(s)
	def := deref[eagerContext](ctx).function(goString(name))
	if def == nil {
		fail(status.NotFound, "there is no function named %q", goString(name))
	}
	fill(result, encode(def))
}

//export TFE_ContextEnableRunMetadata
func TFE_ContextEnableRunMetadata(ctx ref) {
	defer contain()
	deref[eagerContext](ctx).recording.Store(true)
}

//export TFE_ContextDisableRunMetadata
func TFE_ContextDisableRunMetadata(ctx ref) {
	defer contain()
	c := deref[eagerContext](ctx)
	c.recording.Store(false)
	c.profile.Store(new(profile.Profile))
}

//export TFE_ContextExportRunMetadata
func TFE_ContextExportRunMetadata(ctx ref, result *C.TF_Buffer, s *C.TF_Status) {
	defer report(s)
	c := deref[eagerContext](ctx)
	check(c.state().executor.wait())
	fill(result, must(c.profile.Swap(new(profile.Profile)).RunMetadata()))
}
