package serving

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	grpcstatus "google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/runnel-ml/runnel/internal/status"
	"github.com/runnel-ml/runnel/internal/tfpb"
	pb "github.com/runnel-ml/runnel/serving/servingpb"
)

// GRPCOptions returns options for [grpc.NewServer] with which large tensors arrive sooner, and a request that is
// made to be slow to decode is refused. The services also work without them. They make protobuf the codec of all the
// server's services, and a stats handler must not keep a Predict request beyond its call.
func GRPCOptions() []grpc.ServerOption {
	const window = 4 << 20 // a picture arrives without waiting for a round trip
	return []grpc.ServerOption{
		grpc.ForceServerCodecV2(codec{encoding.GetCodecV2(grpcproto.Name)}),
		grpc.StaticStreamWindowSize(window), grpc.StaticConnWindowSize(4 * window), grpc.ReadBufferSize(256 << 10),
	}
}

// RegisterGRPC adds PredictionService and ModelService to a gRPC server. Such a server refuses messages above 4 MiB
// unless it is made with [grpc.MaxRecvMsgSize]. See also [GRPCOptions].
func (s *Server) RegisterGRPC(r grpc.ServiceRegistrar) {
	r.RegisterService(&grpc.ServiceDesc{ServiceName: pb.PredictionService, Methods: []grpc.MethodDesc{
		s.predictMethod(),
		onVersion(s, "Classify", (*pb.ClassificationRequest).GetModelSpec, (*version).classify),
		onVersion(s, "Regress", (*pb.RegressionRequest).GetModelSpec, (*version).regress),
		onVersion(s, "MultiInference", firstTask, (*version).multiInference),
		onVersion(s, "GetModelMetadata", (*pb.GetModelMetadataRequest).GetModelSpec, (*version).metadata),
	}}, nil)
	r.RegisterService(&grpc.ServiceDesc{ServiceName: pb.ModelService, Methods: []grpc.MethodDesc{
		method(pb.ModelService, "GetModelStatus", func(_ context.Context, in *pb.GetModelStatusRequest) (any, error) {
			return s.status(targetOf(in.GetModelSpec()))
		}),
		method(pb.ModelService, "HandleReloadConfigRequest", s.reload),
	}}, nil)
}

// predictMethod recycles the memory of large inputs, unless there is an interceptor, which might keep the request.
func (s *Server) predictMethod() grpc.MethodDesc {
	plain := onVersion(s, "Predict", (*pb.PredictRequest).GetModelSpec, (*version).predict).Handler
	pooled := onVersion(s, "Predict", (*pooledRequest).GetModelSpec, (*version).predictPooled).Handler
	handler := func(_ any, ctx context.Context, decode func(any) error, around grpc.UnaryServerInterceptor) (any, error) {
		if around != nil {
			return plain(nil, ctx, decode, around)
		}
		var request *pooledRequest
		defer func() { request.release() }()
		return pooled(nil, ctx, func(in any) error {
			request = in.(*pooledRequest)
			request.PredictRequest = new(pb.PredictRequest)
			return decode(request)
		}, nil)
	}
	return grpc.MethodDesc{MethodName: "Predict", Handler: handler}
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
func method[In any](service, name string, f func(context.Context, *In) (any, error)) grpc.MethodDesc {
	info := &grpc.UnaryServerInfo{FullMethod: "/" + service + "/" + name}
	handler := func(ctx context.Context, in any) (out any, err error) {
		defer func() {
			if err != nil {
				out, err = nil, grpcstatus.Error(codes.Code(status.CodeOf(err)), message(err))
			}
		}()
		defer status.Catch(&err)
		if deadline, ok := ctx.Deadline(); ok {
			var cancel context.CancelFunc
			ctx, cancel = context.WithDeadline(ctx, deadline.Add(-min(time.Until(deadline)/20, maxDeadlineMargin)))
			defer cancel()
		}
		return f(ctx, in.(*In))
	}
	return grpc.MethodDesc{
		MethodName: name,
		Handler: func(_ any, ctx context.Context, decode func(any) error, around grpc.UnaryServerInterceptor) (any, error) {
			in := new(In)
			if err := decode(in); err != nil {
				return nil, err
			}
			if around == nil {
				return handler(ctx, in)
			}
			return around(ctx, in, info, handler)
		},
	}
}

// onVersion describes a method of PredictionService, which goes to the version that its request names.
func onVersion[In, Out any](
	s *Server, name string, spec func(*In) *pb.ModelSpec, f func(*version, context.Context, *In) (*Out, error),
) grpc.MethodDesc {
	return method(pb.PredictionService, name, func(ctx context.Context, in *In) (_ any, err error) {
		t, start := targetOf(spec(in)), time.Now()
		defer func() { s.observe(t, name, "GRPC", start, err) }()
		defer status.Catch(&err)
		v, err := s.find(t)
		if err != nil {
			return nil, err
		}
		return f(v, ctx, in)
	})
}

func (v *version) metadata(_ context.Context, in *pb.GetModelMetadataRequest) (*pb.GetModelMetadataResponse, error) {
	fields := in.GetMetadataField()
	if len(fields) == 0 || slices.ContainsFunc(fields, func(name string) bool { return name != pb.SignatureDefField }) {
		return nil, status.Invalidf("metadata_field must be %s, but is %q", pb.SignatureDefField, fields)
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

func (s *Server) reload(ctx context.Context, in *pb.ReloadConfigRequest) (any, error) {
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
