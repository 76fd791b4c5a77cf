package serving

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/runnel-ml/runnel/internal/base/budget"
	"github.com/runnel-ml/runnel/internal/base/status"
	pb "github.com/runnel-ml/runnel/serving/servingpb"
)

var protoJSON = protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}

func (x *exchange) status(s *Server, t target) error {
	response, err := s.status(t)
	if err == nil {
		x.reply.Text, err = protoJSON.MarshalAppend(x.reply.Text, response)
	}
	return err
}

func (x *exchange) metadata(v *version) (err error) {
	w := &x.reply
	w.Raw(`{"model_spec":{"name":`)
	w.Quote(v.model)
	w.Raw(fmt.Sprintf(`,"signature_name":"","version":"%d"},"metadata":{"signature_def":{"signature_def":{`, v.number))
	for i, name := range slices.Sorted(maps.Keys(v.definitions)) {
		w.Next(i)
		w.Quote(name)
		if w.Text, err = protoJSON.MarshalAppend(append(w.Text, ':'), v.definitions[name]); err != nil {
			return err
		}
	}
	w.Raw("}}}}")
	return nil
}

// parsed frees the body, once all of it has been read.
func (x *exchange) parsed() { x.body = budget.Free(&x.account, x.body) }

func (x *exchange) predict(ctx context.Context, v *version) error {
	s, err := v.signature(x.request.Signature, status.InvalidArgument)
	if err != nil {
		return err
	}
	inputs, err := x.request.Tensors(s.inputs)
	if err != nil {
		return err
	}
	x.parsed()
	outputs, err := s.run(ctx, &x.account, inputs)
	if err != nil {
		return err
	}
	return x.reply.Prediction(s.outputs, outputs, x.request.Rows())
}

func (x *exchange) examples() (*pb.ModelSpec, *pb.Input, error) {
	examples, shared, err := x.request.Examples()
	x.parsed()
	list := &pb.ExampleListWithContext{Examples: examples, Context: shared}
	return &pb.ModelSpec{SignatureName: x.request.Signature},
		&pb.Input{Kind: &pb.Input_ExampleListWithContext{ExampleListWithContext: list}}, err
}

func (x *exchange) classify(ctx context.Context, v *version) error {
	spec, input, err := x.examples()
	if err != nil {
		return err
	}
	response, err := v.classify(ctx, &x.account, &pb.ClassificationRequest{ModelSpec: spec, Input: input})
	w := &x.reply
	w.Raw(`{"results":[`)
	for row, list := range response.GetResult().GetClassifications() {
		w.Next(row)
		w.Raw("[")
		for i, class := range list.GetClasses() {
			w.Next(i)
			w.Raw("[")
			w.Quote(class.GetLabel())
			w.Raw(",")
			w.Float(float64(class.GetScore()), 32)
			w.Raw("]")
		}
		w.Raw("]")
	}
	w.Raw("]}")
	return err
}

func (x *exchange) regress(ctx context.Context, v *version) error {
	spec, input, err := x.examples()
	if err != nil {
		return err
	}
	response, err := v.regress(ctx, &x.account, &pb.RegressionRequest{ModelSpec: spec, Input: input})
	w := &x.reply
	w.Raw(`{"results":[`)
	for row, regression := range response.GetResult().GetRegressions() {
		w.Next(row)
		w.Float(float64(regression.GetValue()), 32)
	}
	w.Raw("]}")
	return err
}
