package serving

import (
	"cmp"
	"context"
	"io"
	"net"
	"net/http/httptest"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding/gzip"
	grpcstatus "google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/budget"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/ops"
	pb "github.com/runnel-ml/runnel/serving/servingpb"
)

const mib = 1 << 20

func eventually(condition func() bool) {
	for !condition() {
		time.Sleep(time.Millisecond)
	}
}

// leave holds all of the budget for large requests but n bytes, until the test ends or the account is closed.
func leave(t *testing.T, n int) *budget.Account {
	eventually(func() bool { return budget.Used() == 0 })
	others := new(budget.Account)
	if err := others.Hold(int(limit.MemoryBytes.Get()/8*6) - n); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		others.Close()
		eventually(func() bool { return budget.Used() == 0 })
	})
	return others
}

func zeros(n int) string {
	return `{"signature_name":"any","inputs":[` + strings.Repeat("0,", n) + "7]}"
}

func TestRESTWaitsForMemory(t *testing.T) {
	f := newFixture(t, Options{Timeout: 500 * time.Millisecond}, "plain", "examples")
	others := leave(t, 2*mib)
	var callers sync.WaitGroup
	for request, body := range map[string]string{
		plainPredict: zip(zeros(2 * mib)), // the body is too much
		"POST /v1/models/plain/versions/1:predict": zeros(mib / 4), // its numbers are
		"POST /v1/models/examples:classify":        `{"examples":[{"s":[` + strings.Repeat(`"",`, 100_000) + `""]}]}`,
	} {
		callers.Go(func() { f.expect(request, body, 504, "waiting for memory") })
	}
	callers.Wait()
	f.expect(plainPredict, zeros(1), 200, "[0.0,7.0]")

	f = newFixture(t, Options{}, "plain")
	before := budget.Used()
	callers.Go(func() { f.expect(plainPredict, zeros(2*mib), 200, "0.0,7.0]}") })
	eventually(func() bool { return budget.Used() > before+mib })
	others.Close()
	callers.Wait()
}

func TestAClaimHoldsNoMemory(t *testing.T) {
	f, before := newFixture(t, Options{}, "plain"), budget.Used()
	body, client := io.Pipe()
	request := httptest.NewRequest("POST", "/v1/models/plain:predict", body)
	request.ContentLength = 100 * mib
	var server sync.WaitGroup
	server.Go(func() { f.ServeHTTP(httptest.NewRecorder(), request) })
	if _, err := io.WriteString(client, `{"inputs":[`); err != nil || budget.Used()-before > 2*budget.Overhead {
		t.Errorf("%d bytes are held, and %v", budget.Used()-before, err)
	}
	_ = client.Close()
	server.Wait()
}

func TestGRPCWithinTheBudget(t *testing.T) {
	pass := func(ctx context.Context, in any, _ *grpc.UnaryServerInfo, h grpc.UnaryHandler) (any, error) {
		return h(ctx, in)
	}
	f := newFixture(t, Options{MaxMessageBytes: 8 * mib}, "plain")
	request := func(n int) *pb.PredictRequest {
		return predictRequest(t, "plain", "any", runnel.FromSlice(slices.Repeat([]float32{7}, n)))
	}
	filled := parse[pb.PredictRequest](t, `model_spec {name: "plain" signature_name: "any"}
		inputs {key: "x" value {dtype: DT_FLOAT tensor_shape {dim {size: 1000000}}}}`)
	swollen := request(1)
	swollen.Inputs["x"].TensorShape.Dim = slices.Repeat([]*pb.TensorShapeProto_Dim{{}}, 100_000)
	for _, options := range [][]grpc.ServerOption{nil, GRPCOptions(), {grpc.UnaryInterceptor(pass)}} {
		client, zipped := f.client(options...), grpc.UseCompressor(gzip.Name)
		others := leave(t, 2*mib)
		for _, how := range [][]grpc.CallOption{nil, {zipped}} {
			_, err := client.Predict(t.Context(), request(mib), how...)
			checkCode(t, err, codes.ResourceExhausted, "MemoryBytes")
			reply, err := client.Predict(t.Context(), request(20_000), how...)
			if got := reply.GetOutputs()["y"].GetFloatVal(); len(got) != 20_000 || got[19_999] != 7 {
				t.Errorf("got %d numbers and %v", len(got), err)
			}
		}
		for _, small := range []*pb.PredictRequest{filled, swollen} {
			ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
			_, err := client.Predict(ctx, small)
			if cancel(); !slices.Contains([]codes.Code{codes.DeadlineExceeded, codes.ResourceExhausted}, grpcstatus.Code(err)) {
				t.Errorf("a small request that takes much memory: %v", err)
			}
		}
		others.Close()
		for _, how := range [][]grpc.CallOption{nil, {zipped}} {
			_, err := client.Predict(t.Context(), request(2*mib), how...)
			checkCode(t, err, codes.ResourceExhausted, "the limit is 8388608 bytes")
		}
	}
}

// deaf is a connection that breaks once a large reply has begun to arrive.
type deaf struct {
	net.Conn
	read int
}

func (c *deaf) Read(p []byte) (int, error) {
	if c.read > 32<<10 {
		return 0, cmp.Or(c.Close(), io.ErrClosedPipe)
	}
	n, err := c.Conn.Read(p)
	c.read += n
	return n, err
}

func TestAReplyToABrokenConnectionGivesWay(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // as in a server that is idle
	f, s := newFixture(t, Options{}, "plain"), runnel.New().Scope(t.Context())
	listener, server := bufconn.Listen(1<<10), grpc.NewServer(GRPCOptions()...)
	f.RegisterGRPC(server)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	conn, err := grpc.NewClient("passthrough:memory", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			c, err := listener.DialContext(ctx)
			return &deaf{Conn: c}, err
		}))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close() //nolint:errcheck // it is broken
	noise := ops.NewGenerator(s, 1).Normal(s, runnel.Float32, 500_000)
	request := predictRequest(t, "plain", "any", noise)
	_, err = pb.NewClient(conn).Predict(t.Context(), request, grpc.UseCompressor(gzip.Name))
	if checkCode(t, err, codes.Unavailable, ""); budget.Used() < 2_000_000 {
		t.Errorf("the reply is unread, but only %d bytes are counted", budget.Used())
	}

	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	var next budget.Account
	defer next.Close()
	next.WaitUntil(ctx)
	if err := next.Hold(int(limit.MemoryBytes.Get() / 8 * 6)); err != nil {
		t.Error(err)
	}
}
