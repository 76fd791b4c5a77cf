package serving

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/runnel-ml/runnel/internal/base/budget"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/rpc"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	pb "github.com/runnel-ml/runnel/serving/servingpb"
)

// GRPCOptions returns options for [grpc.NewServer] with which large tensors arrive sooner, and a reply counts against
// the memory budget until its client has read it. The services also work without them. They make protobuf the codec of
// all the server's services.
func GRPCOptions() []grpc.ServerOption {
	const window = 4 << 20 // a picture arrives without waiting for a round trip
	return []grpc.ServerOption{
		grpc.ForceServerCodecV2(rpc.NewCodec()),
		grpc.StaticStreamWindowSize(window), grpc.StaticConnWindowSize(4 * window), grpc.ReadBufferSize(256 << 10),
	}
}

// RegisterGRPC adds PredictionService and ModelService to a gRPC server. They read their requests themselves, so
// [Options.MaxMessageBytes] applies and [grpc.MaxRecvMsgSize] does not. See also [GRPCOptions].
func (s *Server) RegisterGRPC(r grpc.ServiceRegistrar) {
	r.RegisterService(&grpc.ServiceDesc{ServiceName: pb.PredictionService, Methods: []grpc.MethodDesc{
		onVersion(s, "Predict", (*pb.PredictRequest).GetModelSpec, (*version).predict),
		onVersion(s, "Classify", (*pb.ClassificationRequest).GetModelSpec, (*version).classify),
		onVersion(s, "Regress", (*pb.RegressionRequest).GetModelSpec, (*version).regress),
		onVersion(s, "MultiInference", firstTask, (*version).multiInference),
		onVersion(s, "GetModelMetadata", (*pb.GetModelMetadataRequest).GetModelSpec, (*version).metadata),
	}}, nil)
	r.RegisterService(&grpc.ServiceDesc{ServiceName: pb.ModelService, Methods: []grpc.MethodDesc{
		method(s, pb.ModelService, "GetModelStatus", s.modelStatus),
		method(s, pb.ModelService, "HandleReloadConfigRequest", s.reload),
	}}, nil)
}

func (s *Server) modelStatus(_ context.Context, _ *budget.Account, in *pb.GetModelStatusRequest) (any, error) {
	return s.status(targetOf(in.GetModelSpec()))
}

func firstTask(request *pb.MultiInferenceRequest) *pb.ModelSpec {
	if len(request.GetTasks()) == 0 {
		return nil
	}
	return request.GetTasks()[0].GetModelSpec()
}

func targetOf(spec *pb.ModelSpec) target {
	return target{
		model: spec.GetName(), label: spec.GetVersionLabel(),
		version: spec.GetVersion().GetValue(), numbered: spec.GetVersion() != nil,
	}
}

// At a call's deadline grpc-go resets the stream, which a client whose clock is a little behind reports as CANCELLED.
// So a call gives up a twentieth early, and at most this much, in time to answer DEADLINE_EXCEEDED.
const maxDeadlineMargin = 25 * time.Millisecond

// method describes a unary method, whose errors and panics become gRPC statuses.
func method[In any](
	s *Server, service, name string, f func(context.Context, *budget.Account, *In) (any, error),
) grpc.MethodDesc {
	info := &grpc.UnaryServerInfo{FullMethod: "/" + service + "/" + name}
	answer := func(ctx context.Context, a *budget.Account, in any) (_ any, err error) {
		defer toStatus(&err)
		defer status.Catch(&err)
		out, err := f(ctx, a, in.(*In))
		if err != nil {
			return nil, err
		}
		return out, nil
	}
	// An interceptor may call this on another goroutine, so it has an account of its own. That must not wait, since the
	// request's would hold memory meanwhile.
	intercepted := func(ctx context.Context, in any) (any, error) {
		var a budget.Account
		defer a.Close()
		return answer(ctx, &a, in)
	}
	handler := func(_ any, call context.Context, decode func(any) error, around grpc.UnaryServerInterceptor) (any, error) {
		ctx := call
		if deadline, ok := ctx.Deadline(); ok {
			var cancel context.CancelFunc
			ctx, cancel = context.WithDeadline(ctx, deadline.Add(-min(time.Until(deadline)/20, maxDeadlineMargin)))
			defer cancel()
		}
		a, in := new(budget.Account), new(In)
		var out any
		err := s.receive(ctx, a, any(in).(proto.Message), decode)
		switch {
		case err != nil:
		case around != nil:
			out, err = around(ctx, in, info, intercepted)
		default:
			out, err = answer(ctx, a, in)
		}
		m, ok := out.(proto.Message)
		if err != nil || !ok {
			a.Close()
			return out, err
		}
		out, err = rpc.Reply(call, a, m)
		toStatus(&err)
		return out, err
	}
	return grpc.MethodDesc{MethodName: name, Handler: handler}
}

func toStatus(err *error) {
	if *err != nil {
		*err = grpcstatus.Error(codes.Code(status.CodeOf(*err)), message(*err))
	}
}

// receive reads a request within the budget.
func (s *Server) receive(ctx context.Context, a *budget.Account, in proto.Message, decode func(any) error) (err error) {
	stream := rpc.StreamOf(ctx)
	if stream == nil {
		return decode(in)
	}
	defer toStatus(&err)
	defer status.Catch(&err)
	if err := a.Hold(budget.Overhead); err != nil {
		return err
	}
	m, err := rpc.ReceiveOnly(stream, a, int64(s.options.MaxMessageBytes))
	if err != nil {
		return err
	}
	a.WaitUntil(ctx)
	return m.Decode(in)
}

// onVersion describes a method of PredictionService, which goes to the version that its request names.
func onVersion[In, Out any](
	s *Server, name string, spec func(*In) *pb.ModelSpec,
	f func(*version, context.Context, *budget.Account, *In) (*Out, error),
) grpc.MethodDesc {
	return method(s, pb.PredictionService, name, func(ctx context.Context, a *budget.Account, in *In) (_ any, err error) {
		t, start := targetOf(spec(in)), time.Now()
		defer func() { s.observe(t, name, "GRPC", start, err) }()
		defer status.Catch(&err)
		v, err := s.find(t)
		if err != nil {
			return nil, err
		}
		return f(v, ctx, a, in)
	})
}

func (v *version) metadata(
	_ context.Context, _ *budget.Account, in *pb.GetModelMetadataRequest,
) (*pb.GetModelMetadataResponse, error) {
	fields := in.GetMetadataField()
	if len(fields) == 0 || slices.ContainsFunc(fields, func(name string) bool { return name != pb.SignatureDefField }) {
		return nil, status.Invalidf("metadata_field must be %s, but is %.200q", pb.SignatureDefField, fields)
	}
	signatures := &pb.SignatureDefMap{SignatureDef: map[string]*pb.SignatureDef{}}
	for name, def := range v.definitions {
		var err error
		if signatures.SignatureDef[name], err = publicSignature(def); err != nil {
			return nil, err
		}
	}
	encoded, err := proto.Marshal(signatures)
	return &pb.GetModelMetadataResponse{
		ModelSpec: v.spec(""),
		Metadata:  map[string]*anypb.Any{pb.SignatureDefField: {TypeUrl: pb.SignatureDefMapType, Value: encoded}},
	}, err
}

func publicSignature(def *tfpb.SignatureDef) (*pb.SignatureDef, error) {
	encoded, err := proto.Marshal(def)
	if err != nil {
		return nil, err
	}
	twin := new(pb.SignatureDef)
	return twin, proto.Unmarshal(encoded, twin)
}

func (s *Server) reload(ctx context.Context, _ *budget.Account, in *pb.ReloadConfigRequest) (any, error) {
	if !s.options.AllowReload {
		return nil, status.Errorf(status.PermissionDenied,
			"reloading over gRPC is off: start with --enable_config_reload, or set Options.AllowReload")
	}
	models, err := modelsOf(in.GetConfig())
	if err == nil {
		err = s.SetModels(ctx, models...)
	}
	return &pb.ReloadConfigResponse{Status: statusProto(nil)}, err
}
