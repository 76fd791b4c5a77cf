//go:build cgo && linux

package main

// #include "abi.h"
import "C"

import (
	"context"
	"sync"
	"time"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/cluster"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
)

// server is a TF_Server.
type server struct {
	*cluster.Server
	stopped context.Context
	stop    context.CancelFunc
	serve   func() error // runs once, and gives every caller the result when it has ended
}

//export TF_NewServer
func TF_NewServer(serverDef *byte, size int, s *C.TF_Status) ref {
	defer report(s)
	spec := must(cluster.ParseServerDef(array(serverDef, size)))
	config := runtimeConfig(decode(new(tfpb.ServerDef), serverDef, size).DefaultSessionConfig)
	v := &server{Server: must(cluster.NewServer(spec, cluster.WithRuntimeOptions(func(c *eager.Config) {
		c.CPUs, c.Optimize = config.CPUs, config.Optimize
	})))}
	v.stopped, v.stop = context.WithCancel(context.Background())
	v.serve = sync.OnceValue(func() error { return v.Serve(v.stopped) })
	return newRef(v)
}

//export TF_ServerStart
func TF_ServerStart(v ref, s *C.TF_Status) {
	defer report(s)
	started := deref[server](v)
	if started.stopped.Err() != nil {
		fail(status.FailedPrecondition, "the server has stopped")
	}
	go func() {
		defer contain()
		defer started.stop() // so that TF_ServerJoin returns if serving fails
		check(started.serve())
	}()
}

//export TF_ServerStop
func TF_ServerStop(v ref, s *C.TF_Status) {
	defer report(s)
	deref[server](v).stop()
	check(deref[server](v).serve())
}

//export TF_ServerJoin
func TF_ServerJoin(v ref, s *C.TF_Status) {
	defer report(s)
	joined := deref[server](v)
	<-joined.stopped.Done()
	check(joined.serve())
}

//export TF_ServerTarget
func TF_ServerTarget(v ref) *C.char {
	defer contain()
	return intern("grpc://" + deref[server](v).Address())
}

//export TF_DeleteServer
func TF_DeleteServer(v ref) {
	if v != 0 {
		TF_ServerStop(v, nil)
		discard[server](v)
	}
}

// connect makes the context a member of a cluster, in place of any that it was in.
func (c *eagerContext) connect(serverDef []byte, option cluster.Option) {
	spec := must(cluster.ParseServerDef(serverDef))
	if old := c.client.Swap(nil); old != nil {
		check(old.Close())
	}
	c.client.Store(must(cluster.Connect(context.Background(), (*runnel.Runtime)(c.runtime), spec, option)))
}

func (c *eagerContext) connected() *cluster.Client {
	client := c.client.Load()
	if client == nil {
		invalid("the context is in no cluster: call TFE_ContextSetServerDef first")
	}
	return client
}

//export TFE_ContextSetServerDef
func TFE_ContextSetServerDef(ctx ref, keepAlive int32, serverDef *byte, size int, s *C.TF_Status) {
	defer report(s)
	seconds := time.Duration(keepAlive)
	if seconds <= 0 { // for ever, in TensorFlow
		seconds = 24 * 60 * 60
	}
	deref[eagerContext](ctx).connect(array(serverDef, size), cluster.WithKeepAlive(seconds*time.Second))
}

//export TFE_EnableCollectiveOps
func TFE_EnableCollectiveOps(ctx ref, serverDef *byte, size int, s *C.TF_Status) {
	defer report(s)
	deref[eagerContext](ctx).connect(array(serverDef, size), cluster.WithCollectivesOnly())
}

//export TFE_ContextUpdateServerDef
func TFE_ContextUpdateServerDef(ctx ref, _ int32, serverDef *byte, size int, s *C.TF_Status) {
	defer report(s)
	spec := must(cluster.ParseServerDef(array(serverDef, size)))
	check(deref[eagerContext](ctx).connected().Update(context.Background(), spec))
}

//export TFE_ContextCheckAlive
func TFE_ContextCheckAlive(ctx ref, task *C.char, s *C.TF_Status) bool {
	defer report(s)
	err := deref[eagerContext](ctx).connected().Check(context.Background(), goString(task))
	if code := status.CodeOf(err); code != status.Unavailable && code != status.Aborted {
		check(err)
	}
	return err == nil
}
