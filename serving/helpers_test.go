package serving

import (
	"context"
	"io/fs"
	"log/slog"
	"maps"
	"net"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/test/bufconn"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/model/modeltest"
	pb "github.com/runnel-ml/runnel/serving/servingpb"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// disk is a file system that a test changes while a server reads it.
type disk struct {
	mu     sync.Mutex
	files  fstest.MapFS
	broken bool
	opened func(name string)
}

func (d *disk) Open(name string) (fs.File, error) {
	d.mu.Lock()
	files, broken, opened := d.files, d.broken, d.opened
	d.mu.Unlock()
	if opened != nil {
		opened(name)
	}
	if broken {
		return nil, fs.ErrPermission
	}
	return files.Open(name)
}

func (d *disk) change(f func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	files := fstest.MapFS{}
	maps.Copy(files, d.files)
	d.files = files
	f()
}

// put copies a test model into a folder, without the named files.
func (d *disk) put(t *testing.T, folder, model string, without ...string) {
	files := modeltest.Files(t, model)
	for _, name := range without {
		delete(files, name)
	}
	d.putFiles(folder, files)
}

func (d *disk) putFiles(folder string, files fstest.MapFS) {
	d.change(func() {
		for name, file := range files {
			d.files[folder+"/"+name] = file
		}
	})
}

type fixture struct {
	*Server
	*disk
	t *testing.T
}

// newFixture returns a server that does not poll unless asked to, with version 1 of each test model under its name.
func newFixture(t *testing.T, options Options, models ...string) fixture {
	d := new(disk)
	options.Open = func(_ context.Context, path string) (fs.FS, error) { return fs.Sub(d, path) }
	if options.PollInterval == 0 {
		options.PollInterval = -1
	}
	if options.Logger == nil {
		options.Logger = slog.New(slog.DiscardHandler)
	}
	f := fixture{New(options), d, t}
	t.Cleanup(func() { _ = f.Close() })
	var configs []Model
	for _, name := range models {
		d.put(t, name+"/1", name)
		configs = append(configs, Model{Name: name, Path: name})
	}
	f.set(configs...)
	return f
}

func (f fixture) set(models ...Model) {
	f.t.Helper()
	if err := f.SetModels(f.t.Context(), models...); err != nil {
		f.t.Fatal(err)
	}
}

func (f fixture) poll(name string) error { return (*f.models.Load())[name].update(f.t.Context()) }

// expect makes a request such as "GET /v1/models/m", and checks the code and a part of the reply, less its spaces.
func (f fixture) expect(request, body string, code int, part string) {
	f.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	w := httptest.NewRecorder()
	f.ServeHTTP(w, httptest.NewRequest(method, path, strings.NewReader(body)))
	if got := strings.ReplaceAll(w.Body.String(), " ", ""); w.Code != code ||
		!strings.Contains(got, strings.ReplaceAll(part, " ", "")) {
		f.t.Errorf("%s %.100s: got %d %.500s, want %d with %s", request, body, w.Code, w.Body, code, part)
	}
}

func (f fixture) client(options ...grpc.ServerOption) *pb.Client {
	listener, server := bufconn.Listen(1<<20), grpc.NewServer(options...)
	f.RegisterGRPC(server)
	go func() { _ = server.Serve(listener) }()
	conn, err := grpc.NewClient("passthrough:memory", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }))
	if err != nil {
		f.t.Fatal(err)
	}
	f.t.Cleanup(func() { _ = conn.Close(); server.Stop() })
	return pb.NewClient(conn)
}

func predictRequest(t *testing.T, model, signature string, x *runnel.Tensor) *pb.PredictRequest {
	p, err := EncodeTensor(x)
	if err != nil {
		t.Fatal(err)
	}
	return &pb.PredictRequest{
		ModelSpec: &pb.ModelSpec{Name: model, SignatureName: signature}, Inputs: map[string]*pb.TensorProto{"x": p},
	}
}
