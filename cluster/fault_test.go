package cluster_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"math/big"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/cluster"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func across(s *scope, x *tensor) *tensor { return double(s.On(w0), double(s.On(w1), x)) }

func TestRestart(t *testing.T) {
	spec, list := listeners(2)
	serve(t, as(spec, 0), cluster.WithListener(list[0]))
	stop := serve(t, as(spec, 1), cluster.WithListener(list[1]))
	s, client := connect(t, spec)
	f, kept, lost := runnel.Trace(across), runnel.NewVariable(s.On(w0), vector(1)), put(s, w1, vector(1))
	expect(t, f.Call(s, kept.Read(s)), 4)

	stop()
	expectCode(t, double(s.On(w1), lost).Err(), runnel.Unavailable)
	expectCode(t, f.Call(s, kept.Read(s)).Err(), runnel.Unavailable)
	expect(t, double(s.On(w0), kept.Read(s)), 2)

	serve(t, as(spec, 1))
	expectCode(t, client.Check(t.Context(), "/job:worker/task:1"), runnel.Aborted)
	expectCode(t, f.Call(s, kept.Read(s)).Err(), runnel.Aborted)
	check(t, client.Update(t.Context(), spec))
	expect(t, f.Call(s, kept.Read(s)), 4)
	expectCode(t, double(s.On(w1), lost).Err(), runnel.Aborted)
}

func TestARestartWhileIdleIsReportedAtTheNextOp(t *testing.T) {
	spec, list := listeners(2)
	serve(t, as(spec, 0), cluster.WithListener(list[0]))
	stop := serve(t, as(spec, 1), cluster.WithListener(list[1]))
	s, client := connect(t, spec)
	x := put(s, w1, vector(1))
	expect(t, double(s.On(w1), x), 2)
	stop()
	serve(t, as(spec, 1))
	time.Sleep(200 * time.Millisecond) // idle, while the closed connection is noticed
	expectCode(t, double(s.On(w1), x).Err(), runnel.Aborted)
	check(t, client.Update(t.Context(), spec))
	expect(t, double(s.On(w1), put(s, w1, vector(1))), 2)
}

func TestUpdate(t *testing.T) {
	both := start(t, 2)
	first := cluster.Spec{Jobs: map[string][]string{"worker": both.Jobs["worker"][:1]}}
	s, client := connect(t, first)
	x := put(s, w0, vector(1))
	for range 2 {
		check(t, client.Update(t.Context(), both))
		expect(t, runnel.Trace(across).Call(s, x), 4)
		check(t, client.Update(t.Context(), first))
		if devices := s.Runtime().Devices(); !slices.Equal(devices, []string{local, w0}) {
			t.Fatalf("the devices are %v", devices)
		}
	}
}

// cuttable is a listener whose connections write nothing while cut is locked.
type cuttable struct {
	net.Listener
	cut sync.RWMutex
}

type cuttableConn struct {
	net.Conn
	cut *sync.RWMutex
}

func (l *cuttable) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return cuttableConn{conn, &l.cut}, err
}

func (c cuttableConn) Write(p []byte) (int, error) {
	c.cut.RLock()
	defer c.cut.RUnlock()
	return c.Conn.Write(p)
}

func TestPartition(t *testing.T) {
	spec, list := listeners(2)
	far, deadline := &cuttable{Listener: list[1]}, cluster.WithDeadline(1500*time.Millisecond)
	serve(t, as(spec, 0), cluster.WithListener(list[0]), deadline)
	serve(t, as(spec, 1), cluster.WithListener(far), deadline)
	s, _ := connect(t, spec, deadline)
	f, g := runnel.Trace(across), cluster.Group{Key: 1, Size: 2}
	reduce := func(s *scope, _ int) *tensor { return g.AllReduce(s, 1, vector(1), cluster.Sum) }
	expect(t, f.Call(s, vector(1)), 4)
	expect(t, onEach(s, []string{w0, w1}, reduce)[0], 2)

	far.cut.Lock()
	heal := sync.OnceFunc(far.cut.Unlock)
	defer heal()
	calls := []func(*scope, *tensor) *tensor{double, f.Call, func(s *scope, _ *tensor) *tensor { return reduce(s, 0) }}
	call := func(s *scope, i int) *tensor { return calls[i](s, vector(1)) }
	for _, got := range onEach(s, []string{w1, local, w0}, call) {
		expectCode(t, got.Err(), runnel.Unavailable)
	}
	expect(t, double(s.On(w0), vector(1)), 2)
	heal()
	expect(t, f.Call(s, vector(1)), 4)
}

// Tasks that each run their own program meet in a collective, and notice when one has gone.
func TestCollectivesOnly(t *testing.T) {
	spec, list := listeners(3)
	scopes, g := make([]*scope, 3), cluster.Group{Key: 1, Size: 3}
	everyone := func(n int, f func(i int)) {
		var tasks sync.WaitGroup
		for i := range n {
			tasks.Go(func() { f(i) })
		}
		tasks.Wait()
	}
	sums := make([]*tensor, 3)
	reduce := func(i int) { sums[i] = g.AllReduce(scopes[i], 1, runnel.FromSlice(ramp(i, 100)), cluster.Max) }
	everyone(3, func(i int) {
		scopes[i], _ = connect(t, as(spec, i), cluster.WithListener(list[i]), cluster.WithCollectivesOnly())
		reduce(i)
	})
	for i, sum := range sums {
		if expect(t, sum, ramp(2, 100)...); !slices.Equal(scopes[i].Runtime().Devices(), []string{worker(i)}) {
			t.Errorf("task %d has the devices %v", i, scopes[i].Runtime().Devices())
		}
	}
	check(t, scopes[2].Runtime().Close())
	everyone(2, reduce)
	expectCode(t, sums[0].Err(), runnel.Unavailable)
	expectCode(t, sums[1].Err(), runnel.Unavailable)
}

// The leader is alive, and the source has not yet told it that it is the source.
func TestABroadcastFailsSoonIfItsSourceIsLost(t *testing.T) {
	spec, list := listeners(3)
	deadline, g := cluster.WithDeadline(2*time.Second), cluster.Group{Key: 1, Size: 3}
	var stopLast func()
	for i, l := range list {
		stopLast = serve(t, as(spec, i), cluster.WithListener(l), deadline)
	}
	s, _ := connect(t, spec)
	expect(t, onEach(s, []string{w0, w1, worker(2)}, func(s *scope, _ int) *tensor {
		return g.AllReduce(s, 1, vector(1), cluster.Sum)
	})[0], 3)
	stopLast()
	receive := func(s *scope, _ int) *tensor { return g.Broadcast(s, 2, vector(0), false) }
	for _, got := range onEach(s, []string{w0, w1}, receive) {
		if expectCode(t, got.Err(), runnel.Unavailable); !strings.Contains(got.Err().Error(), "task:2") {
			t.Errorf("the error does not name the lost task: %v", got.Err())
		}
	}
}

// identity returns a certificate for the loopback address that is its own authority.
func identity() (tls.Certificate, *x509.CertPool) {
	key := ed25519.NewKeyFromSeed([]byte(rand.Text() + rand.Text())[:ed25519.SeedSize])
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: true, BasicConstraintsValid: true,
	}
	der, pool := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)), x509.NewCertPool()
	pool.AddCert(must(x509.ParseCertificate(der)))
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, pool
}

func TestMutualTLS(t *testing.T) {
	certificate, authorities := identity()
	stranger, _ := identity()
	secure := cluster.WithMutualTLS(certificate, authorities)
	spec := start(t, 2, secure)
	s, _ := connect(t, spec, secure)
	expect(t, across(s, vector(1)), 4)
	for _, option := range []cluster.Option{cluster.WithConnectTimeout(0), cluster.WithMutualTLS(stranger, authorities)} {
		_, err := cluster.Connect(t.Context(), runnel.New(), spec, option, cluster.WithConnectTimeout(0))
		expectCode(t, err, runnel.Unavailable)
	}
}

func TestFilesNeedAGrant(t *testing.T) {
	write := func(options ...cluster.Option) error {
		s, _ := connect(t, start(t, 1, options...))
		_, err := s.On(w0).Execute("WriteFile", nil, runnel.Scalar("note"), runnel.Scalar("text"))
		return err
	}
	expectCode(t, write(), runnel.PermissionDenied)
	check(t, write(cluster.WithFiles(runnel.ReadWrite(t.TempDir()))))
}
