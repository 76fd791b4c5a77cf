package serving

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/runnel-ml/runnel/internal/restjson"
	"github.com/runnel-ml/runnel/internal/status"
	pb "github.com/runnel-ml/runnel/serving/servingpb"
)

var protoJSON = protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}

func (x *exchange) status(s *Server, t target) error {
	response, err := s.status(t)
	if err == nil {
		x.reply, err = protoJSON.MarshalAppend(x.reply[:0], response)
	}
	return err
}

func (x *exchange) metadata(v *version) (err error) {
	b := restjson.AppendString(append(x.reply[:0], `{"model_spec":{"name":`...), v.model)
	b = fmt.Appendf(b, `,"signature_name":"","version":"%d"},"metadata":{"signature_def":{"signature_def":{`, v.number)
	for i, name := range slices.Sorted(maps.Keys(v.definitions)) {
		b = append(restjson.AppendString(restjson.AppendComma(b, i), name), ':')
		if b, err = protoJSON.MarshalAppend(b, v.definitions[name]); err != nil {
			return err
		}
	}
	x.reply = append(b, "}}}}"...)
	return nil
}

func (x *exchange) predict(ctx context.Context, v *version) error {
	s, err := v.signature(x.request.Signature, status.InvalidArgument)
	if err != nil {
		return err
	}
	inputs, err := x.request.Tensors(s.inputs)
	if err != nil {
		return err
	}
	outputs, err := s.run(ctx, inputs)
	if err != nil {
		return err
	}
	x.reply, err = restjson.AppendPrediction(x.reply[:0], s.outputs, outputs, x.request.Rows())
	return err
}

func (x *exchange) examples() (*pb.ModelSpec, *pb.Input, error) {
	examples, shared, err := x.request.Examples()
	list := &pb.ExampleListWithContext{Examples: examples, Context: shared}
	return &pb.ModelSpec{SignatureName: x.request.Signature},
		&pb.Input{Kind: &pb.Input_ExampleListWithContext{ExampleListWithContext: list}}, err
}

func (x *exchange) classify(ctx context.Context, v *version) error {
	spec, input, err := x.examples()
	if err != nil {
		return err
	}
	response, err := v.classify(ctx, &pb.ClassificationRequest{ModelSpec: spec, Input: input})
	b := append(x.reply[:0], `{"results":[`...)
	for row, list := range response.GetResult().GetClassifications() {
		b = append(restjson.AppendComma(b, row), '[')
		for i, class := range list.GetClasses() {
			b = restjson.AppendString(append(restjson.AppendComma(b, i), '['), class.GetLabel())
			b = append(restjson.AppendFloat(append(b, ','), float64(class.GetScore()), 32), ']')
		}
		b = append(b, ']')
	}
	x.reply = append(b, "]}"...)
	return err
}

func (x *exchange) regress(ctx context.Context, v *version) error {
	spec, input, err := x.examples()
	if err != nil {
		return err
	}
	response, err := v.regress(ctx, &pb.RegressionRequest{ModelSpec: spec, Input: input})
	b := append(x.reply[:0], `{"results":[`...)
	for row, regression := range response.GetResult().GetRegressions() {
		b = restjson.AppendFloat(restjson.AppendComma(b, row), float64(regression.GetValue()), 32)
	}
	x.reply = append(b, "]}"...)
	return err
}
