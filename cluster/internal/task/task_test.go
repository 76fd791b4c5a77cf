package task

import (
	"net"
	"runtime"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	pb "github.com/runnel-ml/runnel/cluster/internal/clusterpb"
	"github.com/runnel-ml/runnel/cluster/internal/roster"
	"github.com/runnel-ml/runnel/cluster/internal/transport"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compiler/graph"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	_ "github.com/runnel-ml/runnel/internal/kernels"
	"github.com/runnel-ml/runnel/internal/op"
)

const cpu = "/job:worker/replica:0/task:0/device:CPU:0"

// pair returns a worker and a client of it.
func pair(t *testing.T) (*Task, *Client) {
	options := transport.Options{Deadline: time.Minute}
	worker := New(Config{Name: roster.TaskOf(cpu), Serves: true, Transport: options})
	server, l := worker.Server(true), op.Must(net.Listen("tcp", "127.0.0.1:0"))
	go server.Serve(l) //nolint:errcheck // the client would fail
	client := New(Config{Name: "/job:localhost/replica:0/task:0",
		Transport: options}).Open(ClientOptions{Life: time.Hour})
	t.Cleanup(func() {
		client.Close()
		server.Stop(0)
		worker.Close()
	})
	job := &tfpb.JobDef{Name: "worker", Tasks: map[int32]string{0: l.Addr().String()}}
	if err := client.Update(t.Context(), &tfpb.ClusterDef{Job: []*tfpb.JobDef{job}}); err != nil {
		t.Fatal(err)
	}
	return worker, client
}

func parse[M proto.Message](m M, text string) M {
	return op.Must(m, prototext.Unmarshal([]byte(text), m))
}

func TestOpIDsStartAgainWithoutThoseInUse(t *testing.T) {
	_, client := pair(t)
	env := &op.Env{Context: t.Context()}
	negate := func(x float32) *Tensor {
		n := op.Must(op.Bind("Neg", nil, []dense.DType{dense.Float32}))
		return op.Must(client.Run(env, n, cpu, []*Tensor{Local(dense.Scalar(x), cpu)}))[0]
	}
	old := negate(1)
	client.lastID.Store(workerIDs - 1)
	if id := negate(2).handle.id; id == old.handle.id || id < 1 || id > 10 {
		t.Errorf("the id is %d, while %d is in use", id, old.handle.id)
	}
	if got := op.Must(client.Fetch(t.Context(), old)); got.Float(0) != -1 {
		t.Errorf("the old tensor is now %v", got)
	}
}

func TestMalformedRequests(t *testing.T) {
	_, client := pair(t)
	l, ctx := client.linkTo(roster.TaskOf(cpu)), t.Context()
	expect := func(what string, err error, want status.Code) {
		t.Helper()
		if status.CodeOf(err) != want {
			t.Errorf("%s gave %v, want %v", what, err, want)
		}
	}
	const scalar = `op_inputs {tensor {dtype: DT_FLOAT}}`
	for _, c := range []struct {
		item  string
		want  status.Code
		cause string
	}{
		{``, status.InvalidArgument, "no known kind"},
		{`handle_to_decref {op_id: 9}`, status.InvalidArgument, "no output 0 of op 9"},
		{`operation {name: "Nothing"}`, status.NotFound, "no op named"},
		{`operation {name: "nothing" is_function: true}`, status.NotFound, "no function named"},
		{`operation {name: "Neg"}`, status.InvalidArgument, "got 0 inputs"},
		{`operation {name: "Neg" op_inputs {}}`, status.InvalidArgument, "DT_INVALID"},
		{`operation {name: "Neg" op_inputs {remote_handle {op_id: 9}}}`, status.InvalidArgument, "no output 0 of op 9"},
		{`operation {name: "Neg" device: "/job:other" ` + scalar + `}`, status.InvalidArgument, "no device"},
		{`operation {name: "Neg" attrs {name: "T" value: "\xff"} ` + scalar + `}`, status.InvalidArgument, "attribute T"},
		{`send_tensor {tensors {dtype: DT_FLOAT tensor_content: "abc"}}`, status.InvalidArgument, "has 3 bytes"},
		{`send_tensor {tensors {dtype: DT_FLOAT tensor_shape {dim {size: -2}}}}`, status.InvalidArgument, "is -2"},
		{`send_packed_handle {}`, status.InvalidArgument, "needs members"},
		{`register_function {function_def: "\xff"}`, status.InvalidArgument, "has no name"},
		{`register_function {function_def: "\n\x03\n\x01f\x1a\x01\xff"}`, status.OK, ""},
		{`operation {name: "f"}`, status.InvalidArgument, "is malformed"},
		{`operation {name: "Neg" ` + scalar + `}`, status.OK, ""},
	} {
		_, err := l.do(ctx, false, parse(new(pb.QueueItem), c.item))
		if status.CodeOf(err) != c.want || err != nil && !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%s gave %v, want %v (%q)", c.item, err, c.want, c.cause)
		}
	}
	_, err := transport.RunComponent.Call(ctx, l.Peer, &pb.RunComponentFunctionRequest{ContextId: client.id})
	expect("no operation", err, status.InvalidArgument)
	_, err = transport.KeepAlive.Call(ctx, l.Peer, new(pb.ContextRequest))
	expect("an unknown context", err, status.Aborted)
	_, err = transport.UpdateContext.Call(ctx, l.Peer, &pb.UpdateContextRequest{ContextId: client.id, ContextViewId: 5})
	expect("a skipped view", err, status.InvalidArgument)
	_, err = transport.RecvTensor.Call(ctx, l.Peer, &pb.RecvTensorRequest{RendezvousKey: "a;b"})
	expect("a bad key", err, status.InvalidArgument)
	_, err = transport.RecvTensor.Call(ctx, l.Peer, &pb.RecvTensorRequest{RendezvousKey: cpu + ";2;b;c;0:0"})
	expect("another incarnation", err, status.Aborted)
	_, err = transport.CompleteGroup.Call(ctx, l.Peer, new(pb.CompleteGroupRequest))
	expect("an empty group", err, status.InvalidArgument)
	_, err = transport.CompleteInstance.Call(ctx, l.Peer, new(pb.CompleteInstanceRequest))
	expect("an unknown group", err, status.InvalidArgument)
}

// eventually collects garbage until a condition holds. The test's own time limit is what ends it otherwise.
func eventually(holds func() bool) {
	for ; !holds(); time.Sleep(time.Millisecond) {
		runtime.GC()
	}
}

func TestWhatIsDroppedIsFreed(t *testing.T) {
	worker, client := pair(t)
	s, env := worker.session(client.id), op.NewEnv(t.Context())
	held := func() (handles, functions int) {
		s.mu.Lock()
		s.library.mu.Lock()
		defer s.mu.Unlock()
		defer s.library.mu.Unlock()
		return len(s.handles), len(s.library.functions)
	}
	neg, x := op.Must(op.Bind("Neg", nil, []dense.DType{dense.Float32})), []*Tensor{Local(dense.Scalar(float32(1)), "")}
	f := &Function{Graph: graph.OfNode(neg)}
	kept, dropped := op.Must(client.Run(env, neg, cpu, x)), op.Must(client.Call(env, f, cpu, x))
	if handles, functions := held(); handles != 2 || functions != 1 {
		t.Fatalf("the worker holds %d tensors and %d functions", handles, functions)
	}
	runtime.KeepAlive(f)
	runtime.KeepAlive(dropped)
	eventually(func() bool { handles, functions := held(); return handles == 1 && functions == 0 })
	kept[0].Free()
	eventually(func() bool { handles, _ := held(); return handles == 0 })
}

func TestUnusedContextExpires(t *testing.T) {
	worker, client := pair(t)
	s := worker.session(client.id)
	if s.expire(); worker.session(client.id) != s {
		t.Fatal("a fresh context has expired")
	}
	s.mu.Lock()
	s.used = s.used.Add(-s.life)
	s.mu.Unlock()
	if s.expire(); status.CodeOf(client.Check(t.Context(), cpu)) != status.Aborted {
		t.Error("an unused context is still there")
	}
}

func TestAnIdleClientKeepsItsContextInUse(t *testing.T) {
	worker, client := pair(t)
	s := worker.session(client.id)
	lastUse := func() time.Time {
		s.mu.Lock()
		defer s.mu.Unlock()
		return s.used
	}
	client.mu.Lock()
	client.Life = 4 * time.Millisecond // the worker still has the first hour
	client.beat.Reset(0)
	client.mu.Unlock()
	for range 5 {
		before := lastUse()
		eventually(func() bool { return lastUse().After(before) })
	}
	if err := client.Check(t.Context(), cpu); err != nil {
		t.Error(err)
	}
}

// Only TensorFlow's workers read the leader's name, so no test between Runnel's would miss it.
func TestEveryTaskIsToldTheLeader(t *testing.T) {
	const others = `job {name: "ps" tasks {value: "a:1"}}
		job {name: "worker" tasks {value: "b:1"} tasks {key: 1 value: "c:1"}}`
	for leader, text := range map[string]string{
		"/job:worker/replica:0/task:0": others,
		"/job:chief/replica:0/task:0":  others + ` job {name: "chief" tasks {value: "d:1"}}`,
	} {
		cluster := parse(new(tfpb.ClusterDef), text)
		for _, m := range roster.Members(cluster) {
			got := serverDef(cluster, m).GetDefaultSessionConfig().GetExperimental().GetCollectiveGroupLeader()
			if got != leader {
				t.Errorf("%s is told that %q leads, want %s", m.Name, got, leader)
			}
		}
	}
}
