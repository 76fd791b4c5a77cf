package task

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	pb "github.com/runnel-ml/runnel/cluster/internal/clusterpb"
	"github.com/runnel-ml/runnel/cluster/internal/roster"
	"github.com/runnel-ml/runnel/cluster/internal/transport"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/dev/fuzz/fuzztest"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/op"
)

// A conversation is a message whose fields are requests to a worker. These are their numbers.
const (
	createCall = iota + 1
	updateCall
	enqueueCall
	componentCall
	closeCall
	recvTensorCall
	groupCall
	instanceCall
	recvBufCall
)

func handler[Request, Response any](h transport.Handler[Request, Response]) fuzztest.Reader {
	return func(ctx context.Context, data []byte) (err error) {
		defer status.Catch(&err) // as the server does, for allocations past the limit
		request := new(Request)
		if err = tfpb.Unmarshal(data, any(request).(proto.Message)); err == nil {
			_, err = h(ctx, request)
		}
		return err
	}
}

// converse gives each request of a conversation to a new worker, which has no files and cannot dial.
func converse(ctx context.Context, data []byte) (err error) {
	t := New(Config{Name: roster.TaskOf(cpu), CPUs: 2, Serves: true, Transport: transport.Options{
		Deadline: time.Second,
		Dial:     func(context.Context, string) (net.Conn, error) { return nil, errors.New("there is no network") },
	}})
	defer t.Close()
	for _, d := range t.devices {
		d.Incarnation = 1
	}
	handlers := map[protowire.Number]fuzztest.Reader{
		createCall: handler(t.createContext), updateCall: handler(inSession(t, (*session).update)),
		enqueueCall:   handler(inSession(t, (*session).enqueue)),
		componentCall: handler(inSession(t, (*session).runComponent)),
		closeCall:     handler(t.closeContext), recvTensorCall: handler(t.recvTensor),
		groupCall: handler(t.collectives.CompleteGroup), instanceCall: handler(t.collectives.CompleteInstance),
		recvBufCall: handler(t.collectives.RecvBuf),
	}
	for {
		call, _, n := protowire.ConsumeField(data)
		if n < 0 || handlers[call] == nil {
			return err
		}
		err, data = errors.Join(err, handlers[call](ctx, tfpb.Raw(data[:n]).Get(int(call)))), data[n:]
	}
}

func binaryOf(m proto.Message, text string) []byte {
	return op.Must(proto.MarshalOptions{Deterministic: true}.Marshal(parse(m, text)))
}

// quoted returns a message as a literal for a field of bytes.
func quoted(m proto.Message, text string) string { return fmt.Sprintf("%+q", binaryOf(m, text)) }

// attrs returns the attributes of an operation, given each name and then its value.
func attrs(pairs ...string) (text string) {
	for i := 0; i < len(pairs); i += 2 {
		text += fmt.Sprintf(" attrs {name: %q value: %s}", pairs[i], quoted(new(tfpb.AttrValue), pairs[i+1]))
	}
	return text
}

// queue returns a request with the given items.
func queue(items ...string) []byte {
	return binaryOf(new(pb.EnqueueRequest), "queue {"+strings.Join(items, "} queue {")+"}")
}

// unary returns an item that registers a function of x, whose result is that of its node y.
func unary(name, nodes, more string) string {
	return "register_function {" + more + " function_def: " + quoted(new(tfpb.FunctionDef), fmt.Sprintf(
		`signature {name: %q input_arg {name: "x" type: 1} output_arg {name: "r" type: 1}} %s`, name, nodes)) + "}"
}

func conversations() [][]byte {
	const (
		cpu1    = "/job:worker/replica:0/task:0/device:CPU:1"
		devices = `server_def {job_name: "worker" cluster {job {name: "worker" tasks {value: "a:1"}
				tasks {key: 1 value: "b:1"}}}}
			cluster_device_attributes {name: "` + cpu + `" device_type: "CPU" incarnation: 1}
			cluster_device_attributes {name: "/job:worker/replica:0/task:1/device:CPU:0" device_type: "CPU" incarnation: 3}`
		pair   = `{dtype: DT_FLOAT tensor_shape {dim {size: 2}} float_val: [1, 2]}`
		x      = ` op_inputs {tensor ` + pair + `} `
		one    = ` op_inputs {tensor {dtype: DT_INT32 int_val: 1}} `
		first  = ` op_inputs {remote_handle {op_id: 1 dtype: DT_FLOAT device: "` + cpu + `"}} `
		second = ` op_inputs {remote_handle {op_id: 2 dtype: DT_RESOURCE device: "` + cpu + `"}} `
		floats = ` attr {key: "T" value {type: 1}} `
	)
	open := func() tfpb.Raw {
		return tfpb.Raw{}.With(createCall, binaryOf(new(pb.CreateContextRequest), devices+" keep_alive_secs: 600"))
	}
	transfer := func(name string) []string {
		return []string{"tensor_name", `s: "` + name + `"`, "send_device", `s: "` + cpu + `"`,
			"recv_device", `s: "` + cpu1 + `"`, "send_device_incarnation", "i: 1"}
	}
	var send string
	for i, pairs := 0, transfer("c"); i < len(pairs); i += 2 {
		send += fmt.Sprintf("attr {key: %q value {%s}}", pairs[i], pairs[i+1])
	}
	negate := unary("negate", `node_def {name: "y" op: "Neg" input: "x"`+floats+`} ret {key: "r" value: "y:y:0"}`, "")
	return [][]byte{
		open().With(enqueueCall, queue(
			`send_tensor {op_id: 1 tensors `+pair+` tensors {dtype: DT_STRING string_val: "a"} device_name: "CPU:1"}`,
			`operation {id: 2 name: "VarHandleOp"`+attrs("dtype", "type: 1", "shape", "shape {dim {size: 2}}")+`}`,
			`operation {id: 3 name: "AssignVariableOp"`+second+first+`}`,
			`operation {id: 4 name: "ReadVariableOp"`+second+attrs("dtype", "type: 1")+`}`,
			`operation {id: -1 name: "AddV2" device: "`+cpu1+`"`+first+x+`}`,
			`send_packed_handle {op_id: 5 handles {remote_handle {op_id: 1}} handles {local_handle {tensor `+pair+`}}}`,
			`handle_to_decref {op_id: 1}`, `sync_remote_executor_for_stream {}`,
		)).With(updateCall, binaryOf(new(pb.UpdateContextRequest), devices+" context_view_id: 1")).
			With(closeCall, binaryOf(new(pb.CloseContextRequest), "context_view_id: 1")),
		open().With(enqueueCall, queue(negate,
			unary("spread", `node_def {name: "a" op: "negate" input: "x" device: "`+cpu1+`"}
				node_def {name: "y" op: "Mul" input: ["a:r:0", "x"] device: "/cpu:0"`+floats+`}
				ret {key: "r" value: "y:z:0"}`, ""),
			`operation {id: 1 name: "spread" is_function: true`+x+`}`,
			`operation {id: 2 name: "If"`+one+first+attrs("Tout", "list {type: 1}",
				"then_branch", `func {name: "negate"}`, "else_branch", `func {name: "spread"}`)+`}`,
			`remove_function {function_name: "spread"}`,
		)),
		open().With(enqueueCall, queue(unary("part", `node_def {name: "s" op: "_Send" input: "x"`+floats+send+`}
			ret {key: "r" value: "x"}`, "is_component_function: true"))).
			With(componentCall, binaryOf(new(pb.RunComponentFunctionRequest),
				`operation {id: 1 name: "part" is_component_function: true func_step_id: 7`+x+`} output_num: 0`)).
			With(recvTensorCall, binaryOf(new(pb.RecvTensorRequest),
				`step_id: 7 request_id: 1 rendezvous_key: "`+cpu+";0000000000000001;"+cpu1+`;c;0:0"`)).
			With(enqueueCall, queue(`cleanup_function {step_id: 7}`,
				`operation {id: 2 name: "_Send"`+first+attrs(transfer("d")...)+`}`,
				`operation {id: 3 name: "_Recv"`+attrs(append(transfer("d"), "tensor_type", "type: 1")...)+`}`)),
		open().With(enqueueCall, queue(unary("fused", `
			node_def {name: "e" op: "_MklEinsum" input: ["x", "x"] attr {key: "equation" value {s: "i,j->ij"}}}
			node_def {name: "m" op: "_MklNativeFusedMatMul" input: ["e:output:0", "e:output:0", "x"]`+floats+`
				attr {key: "num_args" value {i: 1}} attr {key: "fused_ops" value {list {s: ["BiasAdd", "GeluExact"]}}}}
			node_def {name: "n" op: "_MklLayerNorm" input: ["m:product:0", "x", "x"]`+floats+`}
			node_def {name: "y" op: "_MklFusedInstanceNorm" input: ["n:y:0", "x", "x"]`+floats+`
				attr {key: "reduction_axes" value {list {i: 1}}} attr {key: "fused_ops" value {list {s: "Relu"}}}}
			ret {key: "r" value: "y:y:0"}`, ""),
			`operation {id: 1 name: "fused" is_function: true`+x+`}`)),
		open().With(groupCall, binaryOf(new(pb.CompleteGroupRequest), `group_key: 2 group_size: 1 device_type: "CPU"
			device_attributes {name: "`+cpu+`" device_type: "CPU" incarnation: 1}`)).
			With(instanceCall, binaryOf(new(pb.CompleteInstanceRequest), `name: "r" data_type: DT_FLOAT group_key: 2
				group_size: 1 instance_key: 3 device_type: "CPU" shape {dim {size: 2}} device: "`+cpu+`"`)).
			With(enqueueCall, queue(
				`operation {id: 1 name: "CollectiveReduceV2"`+x+one+one+one+
					attrs("merge_op", `s: "Add"`, "final_op", `s: "Div"`)+`}`,
				`operation {id: 2 name: "CollectiveGather"`+first+attrs("group_size", "i: 1", "group_key", "i: 1",
					"instance_key", "i: 2", "shape", "shape {}")+`}`)),
	}
}

// parrot is a worker in memory that gives one answer to every call.
type parrot struct {
	*bufconn.Listener
	answers chan []byte // holds the answer
}

func newParrot(t testing.TB) parrot {
	p := parrot{bufconn.Listen(1 << 16), make(chan []byte, 1)}
	p.answers <- nil
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		answer, data := new(pb.Empty), <-p.answers
		p.answers <- data
		answer.ProtoReflect().SetUnknown(data)
		return errors.Join(stream.RecvMsg(new(pb.Empty)), stream.SendMsg(answer))
	}))
	go server.Serve(p) //nolint:errcheck // the calls would fail
	t.Cleanup(server.Stop)
	return p
}

// answering returns a reader that makes some calls which the parrot answers with the data.
func (p parrot) answering(calls func(context.Context) error) fuzztest.Reader {
	return func(ctx context.Context, data []byte) error {
		<-p.answers
		p.answers <- data
		if err := calls(ctx); err != nil {
			return errors.New(err.Error()) // without its code: a bad answer is rightly INTERNAL
		}
		return nil
	}
}

// addAnswers adds the readers of what a worker says.
func addAnswers(f *testing.F, t *fuzztest.Target) {
	p := newParrot(f)
	options := transport.Options{Deadline: time.Hour, Unary: true,
		Dial: func(ctx context.Context, _ string) (net.Conn, error) { return p.DialContext(ctx) }}
	peer := transport.NewPeer(roster.TaskOf(cpu), "parrot", options)
	f.Cleanup(peer.Close)
	t.Add("a chunk", p.answering(func(ctx context.Context) error {
		return transport.RecvBuf.Into(ctx, peer, new(pb.RecvBufRequest), &transport.Chunk{Data: make([]byte, 6)})
	}), tfpb.Raw{5 << 3, 9}.With(4, tfpb.Raw{}.With(1, []byte("type")).With(2, []byte("\n\x02ab\n\x04cdef"))))

	c := New(Config{Name: "/job:localhost/replica:0/task:0"}).newContext(1)
	c.adopt(c.task.config.Name, map[string]*link{peer.Name: {Peer: peer, devices: []*pb.DeviceAttributes{{Name: cpu}}}})
	neg := op.Must(op.Bind("Neg", nil, []dense.DType{dense.Float32}))
	t.Add("outputs", p.answering(func(ctx context.Context) (err error) {
		defer status.Catch(&err)
		out, err := c.Run(op.NewEnv(ctx), neg, cpu, []*Tensor{Local(dense.Of([]float32{1, 2}), "")})
		if err == nil {
			defer out[0].disown()
			_, err = c.fetchAll(ctx, out, "")
		}
		return err
	}), binaryOf(new(pb.EnqueueResponse), `queue_response {shape {dim {size: 2}}
		tensor {dtype: DT_FLOAT tensor_shape {dim {size: 2}} float_val: [1, 2]}}`))
}

func FuzzWorker(f *testing.F) {
	var t fuzztest.Target
	t.Add("requests", converse, conversations()...)
	addAnswers(f, &t)
	t.Fuzz(f, 300)
}
