// Package servingpb holds the messages, clients and service descriptions of TensorFlow Serving's gRPC API.
//
// On the wire they are TensorFlow Serving's own, so a client made here can call tensorflow_model_server and the other
// way round. In the protobuf registry they are runnel.serving, so a program may link TensorFlow's packages too.
package servingpb

//go:generate go -C ../../tools run ./genproto serving/servingpb

import (
	"context"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

// The names of the services on the wire.
const (
	PredictionService = "tensorflow.serving.PredictionService"
	ModelService      = "tensorflow.serving.ModelService"
)

// The only field of a model's metadata, and the type URL of its value.
const (
	SignatureDefField   = "signature_def"
	SignatureDefMapType = "type.googleapis.com/tensorflow.serving.SignatureDefMap"
)

// Signatures decodes the metadata. Its type URL is TensorFlow's, so the methods of Any cannot.
func (x *GetModelMetadataResponse) Signatures() (map[string]*SignatureDef, error) {
	packed := x.GetMetadata()[SignatureDefField]
	if packed.GetTypeUrl() != SignatureDefMapType {
		return nil, fmt.Errorf("the metadata's %s has the type %q", SignatureDefField, packed.GetTypeUrl())
	}
	var m SignatureDefMap
	err := proto.Unmarshal(packed.GetValue(), &m)
	return m.GetSignatureDef(), err
}

// Client calls both services.
type Client struct{ conn grpc.ClientConnInterface }

// NewClient returns a client that uses conn.
func NewClient(conn grpc.ClientConnInterface) *Client { return &Client{conn} }

func invoke[Out any](ctx context.Context, c *Client, method string, in any, opts []grpc.CallOption) (*Out, error) {
	out := new(Out)
	if err := c.conn.Invoke(ctx, "/"+method, in, out, opts...); err != nil {
		return nil, err
	}
	return out, nil
}

// Predict runs a signature on tensors.
func (c *Client) Predict(ctx context.Context, in *PredictRequest, opts ...grpc.CallOption) (*PredictResponse, error) {
	return invoke[PredictResponse](ctx, c, PredictionService+"/Predict", in, opts)
}

// Classify gives labels and scores for each example.
func (c *Client) Classify(
	ctx context.Context, in *ClassificationRequest, opts ...grpc.CallOption,
) (*ClassificationResponse, error) {
	return invoke[ClassificationResponse](ctx, c, PredictionService+"/Classify", in, opts)
}

// Regress gives one number for each example.
func (c *Client) Regress(
	ctx context.Context, in *RegressionRequest, opts ...grpc.CallOption,
) (*RegressionResponse, error) {
	return invoke[RegressionResponse](ctx, c, PredictionService+"/Regress", in, opts)
}

// MultiInference runs several signatures of one model on the same examples.
func (c *Client) MultiInference(
	ctx context.Context, in *MultiInferenceRequest, opts ...grpc.CallOption,
) (*MultiInferenceResponse, error) {
	return invoke[MultiInferenceResponse](ctx, c, PredictionService+"/MultiInference", in, opts)
}

// GetModelMetadata describes a model's signatures.
func (c *Client) GetModelMetadata(
	ctx context.Context, in *GetModelMetadataRequest, opts ...grpc.CallOption,
) (*GetModelMetadataResponse, error) {
	return invoke[GetModelMetadataResponse](ctx, c, PredictionService+"/GetModelMetadata", in, opts)
}

// GetModelStatus gives the state of a model's versions.
func (c *Client) GetModelStatus(
	ctx context.Context, in *GetModelStatusRequest, opts ...grpc.CallOption,
) (*GetModelStatusResponse, error) {
	return invoke[GetModelStatusResponse](ctx, c, ModelService+"/GetModelStatus", in, opts)
}

// HandleReloadConfigRequest replaces the server's list of models.
func (c *Client) HandleReloadConfigRequest(
	ctx context.Context, in *ReloadConfigRequest, opts ...grpc.CallOption,
) (*ReloadConfigResponse, error) {
	return invoke[ReloadConfigResponse](ctx, c, ModelService+"/HandleReloadConfigRequest", in, opts)
}
