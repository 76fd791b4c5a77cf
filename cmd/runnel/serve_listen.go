package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/pflag"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	_ "google.golang.org/grpc/encoding/gzip" // for clients that compress
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/tap"
	"google.golang.org/protobuf/encoding/prototext"

	"github.com/runnel-ml/runnel/internal/base/budget"
	"github.com/runnel-ml/runnel/internal/format/configpb"
	"github.com/runnel-ml/runnel/serving"
	"github.com/runnel-ml/runnel/serving/servingpb"
)

// listenFlags say how a server meets the network.
type listenFlags struct {
	host, socket            string
	port, restPort          int
	sslFile, monitoringFile string
	restTLS, grpcHealth     bool
	grpcMilliseconds        int64
	drainSeconds            float64
}

func (f *listenFlags) register(flags *pflag.FlagSet) {
	flags.StringVar(&f.host, "host", "127.0.0.1", "listen on this `ADDRESS`; 0.0.0.0 for all of them")
	flags.IntVar(&f.port, "port", 8500, "port for gRPC; 0 for none")
	flags.IntVar(&f.restPort, "rest_api_port", 0, "port for REST (default: 8501 with MODEL, or else none)")
	flags.StringVar(&f.socket, "grpc_socket_path", "", "also take gRPC calls on a Unix socket at `PATH`")
	flags.StringVar(&f.sslFile, "ssl_config_file", "", "use TLS for gRPC, with the keys in `FILE`")
	flags.BoolVar(&f.restTLS, "rest_api_enable_tls", false, "use those keys for REST too")
	flags.StringVar(&f.monitoringFile, "monitoring_config_file", "", "serve Prometheus metrics as `FILE` says")
	flags.BoolVar(&f.grpcHealth, "enable_grpc_healthcheck_service", false, "serve grpc.health.v1.Health")
	flags.Int64Var(&f.grpcMilliseconds, "grpc_timeout_in_ms", 600000, "time limit of a prediction over gRPC; 0 for none")
	flags.Float64Var(&f.drainSeconds, "drain_seconds", 25, "time that requests get to finish after SIGTERM")
}

// Limits on clients that are slow or silent.
const (
	handshakeTimeout = 10 * time.Second
	idleTimeout      = 2 * time.Minute
	smallBytes       = 64 << 10 // of a request's header, and of a health check
)

// front is the listeners of a server.
type front struct {
	*listenFlags
	options     *serving.Options
	tls         *tls.Config
	metrics     http.Handler
	metricsPath string
}

// newFront reads the files that the flags name, and sets options.Metrics if they ask for metrics.
func (f *listenFlags) newFront(options *serving.Options) (_ *front, err error) {
	fr := &front{listenFlags: f, options: options}
	if f.sslFile != "" {
		if fr.tls, err = parseFile(f.sslFile, parseTLS); err != nil {
			return nil, err
		}
	} else if f.restTLS {
		return nil, usagef("--rest_api_enable_tls needs --ssl_config_file")
	}
	if f.monitoringFile != "" {
		fr.metricsPath, err = parseFile(f.monitoringFile, parseMetricsPath)
	}
	if fr.metricsPath != "" {
		registry := prometheus.NewRegistry()
		registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		options.Metrics, fr.metrics = registry, promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	}
	return fr, err
}

func parseMetricsPath(text []byte) (string, error) {
	var config configpb.MonitoringConfig
	if err := prototext.Unmarshal(text, &config); err != nil || !config.GetPrometheusConfig().GetEnable() {
		return "", err
	}
	return cmp.Or(config.GetPrometheusConfig().GetPath(), "/monitoring/prometheus/metrics"), nil
}

func parseTLS(text []byte) (*tls.Config, error) {
	var p configpb.SSLConfig
	if prototext.Unmarshal(text, &p) != nil { // its error could quote the key
		return nil, errors.New("it is not an SSLConfig with server_key, server_cert, custom_ca and client_verify")
	}
	certificate, err := tls.X509KeyPair([]byte(p.GetServerCert()), []byte(p.GetServerKey()))
	if err != nil {
		return nil, err
	}
	config := &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}
	if p.GetClientVerify() {
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
		if !config.ClientCAs.AppendCertsFromPEM([]byte(p.GetCustomCa())) {
			return nil, errors.New("client_verify needs a certificate in custom_ca")
		}
	}
	return config, nil
}

// serve listens until ctx ends, and then lets the requests in progress finish.
func (f *front) serve(ctx context.Context, server *serving.Server) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	rest, rpc := f.restServer(server), f.grpcServer(ctx, server)
	defer briefly(func() { _ = rest.Close(); rpc.Stop() })
	serveREST := rest.Serve
	if f.restTLS {
		serveREST = func(l net.Listener) error { return rest.ServeTLS(l, "", "") }
	}
	endpoints := []struct {
		on                    bool
		api, network, address string
		serve                 func(net.Listener) error
	}{
		{f.port != 0, "gRPC", "tcp", net.JoinHostPort(f.host, strconv.Itoa(f.port)), rpc.Serve},
		{f.socket != "", "gRPC", "unix", f.socket, rpc.Serve},
		{f.restPort != 0, "REST", "tcp", net.JoinHostPort(f.host, strconv.Itoa(f.restPort)), serveREST},
	}
	failed := make(chan error, len(endpoints))
	for _, e := range endpoints {
		if !e.on {
			continue
		}
		listener, err := net.Listen(e.network, e.address)
		if err != nil {
			return fmt.Errorf("%s: %w", e.api, err)
		}
		f.options.Logger.Info("listening", "api", e.api, "address", listener.Addr().String())
		go func() { failed <- e.serve(budget.Listener(listener)) }()
	}
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}

	f.options.Logger.Info("draining")
	drain, stop := context.WithTimeout(context.Background(), seconds(f.drainSeconds))
	defer stop()
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		var stopping sync.WaitGroup
		stopping.Go(rpc.GracefulStop)
		_ = rest.Shutdown(drain) // it fails only when the time is up
		stopping.Wait()
	}()
	select {
	case <-drained:
	case <-drain.Done():
	}
	if drain.Err() != nil {
		f.options.Logger.Warn("some requests did not finish in time")
	}
	return nil
}

// briefly calls f, which ends something, but does not wait for a kernel, a file system or a client that holds it up.
// The process is about to end.
func briefly(f func()) {
	done := make(chan struct{})
	go func() { defer close(done); f() }()
	select {
	case <-done:
	case <-time.After(200 * time.Millisecond):
	}
}

func (f *front) restServer(server *serving.Server) *http.Server {
	handler := func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path; {
		case path == "/readyz" && !server.Ready():
			http.Error(w, "a model has no version to serve", http.StatusServiceUnavailable)
		case path == "/readyz" || path == "/healthz":
			_, _ = fmt.Fprintln(w, "ok")
		case f.metrics != nil && path == f.metricsPath:
			f.metrics.ServeHTTP(w, r)
		default:
			server.ServeHTTP(w, r)
		}
	}
	rest := &http.Server{
		Handler: http.HandlerFunc(handler), TLSConfig: f.tls.Clone(), MaxHeaderBytes: smallBytes,
		ReadHeaderTimeout: handshakeTimeout, IdleTimeout: idleTimeout,
		ErrorLog: slog.NewLogLogger(f.options.Logger.Handler(), slog.LevelWarn),
	}
	if timeout := f.options.Timeout; timeout > 0 {
		// When ReadTimeout passes, the request's context ends too. It is later, so that the handler's own limit is seen.
		rest.ReadTimeout, rest.WriteTimeout = timeout+time.Second, 2*(timeout+time.Second)
	}
	return rest
}

// grpcServer returns a server that reports itself unhealthy once ctx ends.
func (f *front) grpcServer(ctx context.Context, server *serving.Server) *grpc.Server {
	options := append(serving.GRPCOptions(),
		grpc.MaxRecvMsgSize(smallBytes), // for health checks: the other services read their own requests
		grpc.MaxSendMsgSize(f.options.MaxMessageBytes),
		grpc.MaxHeaderListSize(smallBytes), grpc.MaxConcurrentStreams(1024),
		grpc.ConnectionTimeout(handshakeTimeout), grpc.KeepaliveParams(keepalive.ServerParameters{Time: idleTimeout}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		grpc.InTapHandle(f.limitCall),
		grpc.NumStreamWorkers(uint32(runtime.GOMAXPROCS(0))), // their stacks have grown already; more calls start more
	)
	if f.tls != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(f.tls)))
	}
	rpc := grpc.NewServer(options...)
	server.RegisterGRPC(rpc)
	if f.grpcHealth {
		checker := health.NewServer()
		grpc_health_v1.RegisterHealthServer(rpc, checker)
		setHealth(checker, server.Ready())
		go func() {
			for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
				setHealth(checker, server.Ready())
			}
		}()
		context.AfterFunc(ctx, checker.Shutdown)
	}
	return rpc
}

// limitCall sets a deadline before the message is read, so that it also covers a client that never sends one.
func (f *front) limitCall(ctx context.Context, info *tap.Info) (context.Context, error) {
	if f.grpcMilliseconds <= 0 || !strings.HasPrefix(info.FullMethodName, "/"+servingpb.PredictionService) {
		return ctx, nil
	}
	limited, cancel := context.WithTimeout(ctx, time.Duration(f.grpcMilliseconds)*time.Millisecond)
	_ = cancel // ctx ends with the call
	return limited, nil
}

func setHealth(checker *health.Server, ready bool) {
	state := grpc_health_v1.HealthCheckResponse_NOT_SERVING
	if ready {
		state = grpc_health_v1.HealthCheckResponse_SERVING
	}
	for _, service := range []string{"", servingpb.PredictionService, servingpb.ModelService} {
		checker.SetServingStatus(service, state)
	}
}
