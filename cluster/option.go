package cluster

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"time"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/cluster/internal/task"
	"github.com/runnel-ml/runnel/cluster/internal/transport"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/grant"
)

// DefaultDeadline is how long a task may be silent before the calls to it fail, unless WithDeadline says otherwise.
const DefaultDeadline = 20 * time.Second

// Option configures Connect or NewServer. Those that only mean something to one of them say so.
type Option func(*options)

type options struct {
	transport transport.Options
	client    task.ClientOptions
	listener  net.Listener
	runtime   []runnel.Option
	shared    bool
	merged    bool
	files     op.Files
}

func optionsOf(list []Option) (options, error) {
	o := options{
		transport: transport.Options{Deadline: DefaultDeadline},
		client:    task.ClientOptions{Life: 10 * time.Minute, Patience: time.Minute},
	}
	err := status.Apply(&o, list)
	return o, err
}

// WithDeadline sets how long a task may be silent before the calls to it fail with UNAVAILABLE. It does not limit how
// long an op may take.
func WithDeadline(d time.Duration) Option {
	return func(o *options) { o.transport.Deadline = max(d, time.Millisecond) }
}

// WithMutualTLS encrypts every connection. Both ends show a certificate, and accept only those that one of the
// authorities has signed; a task's must name the host of its address. TensorFlow cannot take part in such a cluster.
func WithMutualTLS(certificate tls.Certificate, authorities *x509.CertPool) Option {
	if authorities == nil {
		authorities = x509.NewCertPool() // nil would trust every public authority
	}
	return func(o *options) {
		o.transport.TLS = &tls.Config{
			Certificates: []tls.Certificate{certificate}, RootCAs: authorities, ClientCAs: authorities,
			ClientAuth: tls.RequireAndVerifyClientCert, MinVersion: tls.VersionTLS13,
		}
	}
}

// WithListener makes the task serve on l, and close it in the end, instead of listening on its address in the Spec.
func WithListener(l net.Listener) Option { return func(o *options) { o.listener = l } }

// WithRuntimeOptions gives a server the CPU devices and the optimizer that these options would give a runtime.
func WithRuntimeOptions(list ...runnel.Option) Option {
	return func(o *options) { o.runtime = append(o.runtime, list...) }
}

// WithFiles grants files to the ops that a server is sent, by any client.
func WithFiles(access runnel.FileAccess) Option {
	return func(o *options) { o.files = grant.Access(access).Files() }
}

// WithConnectTimeout sets how long a client waits for a task to come up when it connects or updates. The default is a
// minute.
func WithConnectTimeout(d time.Duration) Option { return func(o *options) { o.client.Patience = d } }

// WithKeepAlive sets how long workers keep the tensors and functions of a client that they no longer hear from. The
// default is ten minutes, and the least is a second. A live client calls them four times in that period.
func WithKeepAlive(d time.Duration) Option {
	return func(o *options) { o.client.Life = max(d, time.Second) }
}

// WithUnaryEnqueue makes a client send each op by a call of its own instead of on a stream, for proxies that need it.
func WithUnaryEnqueue() Option { return func(o *options) { o.transport.Unary = true } }

// WithSharedRendezvous makes a client's functions use the rendezvous of single ops, so that one call can _Recv what
// another has given to _Send. Calls that span devices must then not overlap, and after one fails, the others do too
// until Client.ResetRendezvous.
func WithSharedRendezvous() Option { return func(o *options) { o.shared = true } }

// WithCollectivesOnly is for a cluster whose tasks all run their own program and only meet in collectives. The runtime
// gets no remote devices, and the task runs nothing for the others.
func WithCollectivesOnly() Option { return func(o *options) { o.client.Detached = true } }

// WithScopedAllocation makes a client merge the small all-reduces of a function that do not depend on each other into
// one over a single buffer. Every member of a group must merge alike. The merged instance has the key of its first
// part plus 1<<30.
func WithScopedAllocation() Option { return func(o *options) { o.merged = true } }
