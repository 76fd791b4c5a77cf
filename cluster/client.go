// Package cluster joins a runtime to a cluster that speaks TensorFlow's own protocol, so that Runnel and TensorFlow
// tasks mix.
//
// After Connect, the devices of the other tasks work like local ones:
//
//	rt := runnel.New()
//	client, err := cluster.Connect(ctx, rt, cluster.Spec{Jobs: map[string][]string{"worker": addresses}})
//	defer client.Close()
//	y := ops.MatMul(rt.Scope(ctx).On("/job:worker/task:1"), x, w)
//
// A Server is a task that others drive, from Go or from Python. A Group runs collectives among devices, and
// AutoParallel spreads a training step over them. See docs/guides/cluster.md.
//
// A task runs whatever it is sent, by anyone who can reach its address.
package cluster

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/cluster/internal/task"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/device"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
)

// Client is a runtime's membership of a cluster. It is safe for concurrent use.
type Client struct {
	runtime *eager.Runtime
	context *task.Client
	task    string
	close   func() error

	mu sync.Mutex // held while the cluster changes
}

// Connect waits for the tasks of spec, and adds their devices to a runtime, which may be in use already.
//
// If spec names a task as this process's own, the runtime's devices take its name, and it serves that task as a Server
// would. Otherwise it listens nowhere, and its devices can be in no group with another task's.
func Connect(ctx context.Context, rt *runnel.Runtime, spec Spec, list ...Option) (*Client, error) {
	if ctx == nil {
		return nil, status.Nil("context")
	}
	if err := spec.check(); err != nil {
		return nil, err
	}
	if rt == nil {
		return nil, status.Invalidf("the runtime is nil")
	}
	o, err := optionsOf(list)
	if err != nil {
		return nil, err
	}
	c := &Client{runtime: (*eager.Runtime)(rt), task: spec.Task()}
	config := c.runtime.Config()
	config.CPUs = len(slices.DeleteFunc(rt.Devices(), func(name string) bool {
		return !strings.Contains(name, "/device:CPU:")
	}))
	t := task.New(describe(spec, o, config))
	stop := func() error { t.Close(); return nil }
	if spec.Job != "" {
		server, err := listen(t, spec, o)
		if err != nil {
			return nil, err
		}
		stop = server.start()
	}
	if c.context = t.Open(o.client); o.shared {
		c.context.ShareRendezvous()
	}
	name, err := device.Parse(c.task)
	if err == nil {
		err = c.runtime.Join(newHandler(c, o), name)
	}
	joined := err == nil
	c.close = sync.OnceValue(func() error {
		if joined {
			c.runtime.Leave()
		}
		c.context.Close()
		return stop()
	})
	if joined {
		err = c.Update(ctx, spec)
	}
	if err != nil {
		_ = c.Close() // the first failure says more
		return nil, err
	}
	op.Own(c.runtime.Resources(), c)
	return c, nil
}

// Update changes the cluster, or takes back tasks that have restarted. The other tasks keep their tensors, variables
// and functions. The process's own task cannot change.
func (c *Client) Update(ctx context.Context, spec Spec) error {
	if ctx == nil {
		return status.Nil("context")
	}
	if err := spec.check(); err != nil {
		return err
	}
	if spec.Task() != c.task {
		return status.Invalidf("the client is %s, and cannot become %s", c.task, spec.Task())
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.context.Update(ctx, spec.clusterDef()); err != nil {
		return err
	}
	_, remote := c.context.Devices()
	c.runtime.SetRemoteDevices(remote)
	return nil
}

// Check asks a task, such as "/job:worker/task:1", whether it still holds what the client left there. The error is
// UNAVAILABLE if it does not answer, and ABORTED if it has restarted, which Update mends.
func (c *Client) Check(ctx context.Context, task string) error {
	if ctx == nil {
		return status.Nil("context")
	}
	return c.context.Check(ctx, task)
}

// ResetRendezvous drops, on every task, the tensors that were given to the op _Send and not received. See also
// WithSharedRendezvous.
func (c *Client) ResetRendezvous(ctx context.Context) error {
	if ctx == nil {
		return status.Nil("context")
	}
	return c.context.ResetRendezvous(ctx)
}

// Close frees the client's tensors, unnamed variables and functions on the other tasks, and takes their devices out of
// the runtime. Closing the runtime does so too.
func (c *Client) Close() error { return c.close() }
