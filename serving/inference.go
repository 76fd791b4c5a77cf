package serving

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/runnel-ml/runnel/internal/base/budget"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/serving/internal/restjson"
	pb "github.com/runnel-ml/runnel/serving/servingpb"
)

// The methods of a MultiInference task.
const (
	classifyMethod = "tensorflow/serving/classify"
	regressMethod  = "tensorflow/serving/regress"
)

// resultBytes is what a class, a list of classes or a regression takes as a message.
const resultBytes = 96

// spec says what gave an answer.
func (v *version) spec(signature string) *pb.ModelSpec {
	return &pb.ModelSpec{
		Name: v.model, SignatureName: signature, VersionChoice: &pb.ModelSpec_Version{Version: wrapperspb.Int64(v.number)},
	}
}

func (v *version) predict(
	ctx context.Context, a *budget.Account, request *pb.PredictRequest,
) (*pb.PredictResponse, error) {
	s, err := v.signature(request.GetModelSpec().GetSignatureName(), status.FailedPrecondition)
	if err != nil {
		return nil, err
	}
	filter := request.GetOutputFilter()
	for i, name := range filter {
		if !slices.Contains(s.outputs, name) || slices.Contains(filter[:i], name) {
			return nil, status.Invalidf("output_filter has %.200q, which is repeated or not among %q", name, s.outputs)
		}
	}
	inputs, filling := make([]dense.Tensor, len(s.inputs)), v.options.MaxRequestBytes
	for name, p := range request.GetInputs() {
		i := slices.IndexFunc(s.inputs, func(p restjson.Port) bool { return p.Name == name })
		if i < 0 {
			return nil, status.Invalidf("%s takes the inputs %v, but was given %.200q", s.Name(), s.Inputs(),
				slices.Sorted(maps.Keys(request.GetInputs())))
		}
		if inputs[i], err = decodeTensor(p, &filling, a.Take); err != nil {
			return nil, fmt.Errorf("input %q: %w", name, err)
		}
	}
	outputs, err := s.run(ctx, a, inputs)
	if err != nil {
		return nil, err
	}
	response := &pb.PredictResponse{ModelSpec: v.spec(s.Name()), Outputs: map[string]*pb.TensorProto{}}
	for i, name := range s.outputs {
		if len(filter) == 0 || slices.Contains(filter, name) {
			if err = a.Take(encodedBytes(outputs[i], v.options.TensorContent)); err == nil {
				response.Outputs[name], err = encodeTensor(outputs[i], v.options.TensorContent)
			}
			if err != nil {
				return nil, fmt.Errorf("output %q: %w", name, err)
			}
		}
	}
	return response, nil
}

// records returns an input as a tensor of serialized examples. Each starts with the context, since messages that are
// concatenated merge.
func (v *version) records(a *budget.Account, input *pb.Input) (dense.Tensor, error) {
	examples, shared := input.GetExampleList().GetExamples(), input.GetExampleListWithContext().GetContext()
	if examples == nil {
		examples = input.GetExampleListWithContext().GetExamples()
	}
	if len(examples) == 0 {
		return dense.Tensor{}, status.Invalidf("the request has no examples")
	}
	if int64(len(shared))*int64(len(examples)) > v.options.MaxRequestBytes {
		return dense.Tensor{}, status.Errorf(status.ResourceExhausted,
			"a context of %d bytes for each of %d examples passes the limit on a request's size", len(shared), len(examples))
	}
	size := len(examples) * (dense.String.Size() + len(shared))
	for _, example := range examples {
		size += len(example)
	}
	if err := a.Take(size); err != nil {
		return dense.Tensor{}, err
	}
	records := make([]string, len(examples))
	for i, example := range examples {
		records[i] = string(shared) + string(example)
	}
	return dense.Of(records), nil
}

// answer is the outputs of a signature for some examples.
type answer struct {
	*signature
	tensors  []dense.Tensor
	examples int
}

// runExamples runs a signature that has the input "inputs", and at least one of the given outputs.
func (v *version) runExamples(
	ctx context.Context, a *budget.Account, spec *pb.ModelSpec, input *pb.Input, out ...string,
) (answer, error) {
	s, err := v.signature(spec.GetSignatureName(), status.InvalidArgument)
	if err != nil {
		return answer{}, err
	}
	if len(s.inputs) != 1 || s.inputs[0] != (restjson.Port{Name: "inputs", DType: dense.String}) ||
		!slices.ContainsFunc(out, func(name string) bool { return slices.Contains(s.outputs, name) }) {
		return answer{}, status.Invalidf(`this method needs a signature from the strings "inputs" to one of %q, not %s`,
			out, s)
	}
	records, err := v.records(a, input)
	if err != nil {
		return answer{}, err
	}
	tensors, err := s.run(ctx, a, []dense.Tensor{records})
	return answer{s, tensors, records.Len()}, err
}

// output returns the elements of an output that has a row for each example, or nil if there is no such output.
func output[T dense.Element](a answer, name string) ([]T, error) {
	i := slices.Index(a.outputs, name)
	if i < 0 {
		return nil, nil
	}
	t, dtype := a.tensors[i], dense.DTypeOf[T]()
	if t.DType() != dtype || t.Rank() < 1 || t.Rank() > 2 || t.Dim(0) != a.examples {
		return nil, status.Invalidf("output %q must be %s[%d,?], but is %s", name, dtype, a.examples, t.Type())
	}
	return dense.Data[T](t), nil
}

func (v *version) classify(
	ctx context.Context, account *budget.Account, request *pb.ClassificationRequest,
) (*pb.ClassificationResponse, error) {
	a, err := v.runExamples(ctx, account, request.GetModelSpec(), request.GetInput(), "classes", "scores")
	if err != nil {
		return nil, err
	}
	labels, err := output[string](a, "classes")
	if err != nil {
		return nil, err
	}
	scores, err := output[float32](a, "scores")
	if err != nil {
		return nil, err
	}
	if len(labels) > 0 && len(scores) > 0 && len(labels) != len(scores) {
		return nil, status.Invalidf("%s gave %d classes but %d scores", a.Name(), len(labels), len(scores))
	}
	result, width := new(pb.ClassificationResult), max(len(labels), len(scores))/a.examples
	if err := account.Take(a.examples * (width + 1) * resultBytes); err != nil {
		return nil, err
	}
	for row := range a.examples {
		classes := make([]*pb.Class, width)
		for i := range classes {
			if classes[i] = new(pb.Class); len(labels) > 0 {
				classes[i].Label = labels[row*width+i]
			}
			if len(scores) > 0 {
				classes[i].Score = scores[row*width+i]
			}
		}
		result.Classifications = append(result.Classifications, &pb.Classifications{Classes: classes})
	}
	return &pb.ClassificationResponse{ModelSpec: v.spec(a.Name()), Result: result}, nil
}

func (v *version) regress(
	ctx context.Context, account *budget.Account, request *pb.RegressionRequest,
) (*pb.RegressionResponse, error) {
	a, err := v.runExamples(ctx, account, request.GetModelSpec(), request.GetInput(), "outputs")
	if err != nil {
		return nil, err
	}
	values, err := output[float32](a, "outputs")
	if err != nil {
		return nil, err
	}
	if len(values) != a.examples {
		return nil, status.Invalidf("%s gave %d values for %d examples", a.Name(), len(values), a.examples)
	}
	if err := account.Take(a.examples * resultBytes); err != nil {
		return nil, err
	}
	result := new(pb.RegressionResult)
	for _, value := range values {
		result.Regressions = append(result.Regressions, &pb.Regression{Value: value})
	}
	return &pb.RegressionResponse{ModelSpec: v.spec(a.Name()), Result: result}, nil
}

func (v *version) multiInference(
	ctx context.Context, a *budget.Account, request *pb.MultiInferenceRequest,
) (*pb.MultiInferenceResponse, error) {
	response, seen := new(pb.MultiInferenceResponse), map[*signature]bool{}
	for _, task := range request.GetTasks() {
		spec := task.GetModelSpec()
		s, err := v.signature(spec.GetSignatureName(), status.InvalidArgument)
		switch first := request.GetTasks()[0].GetModelSpec().GetName(); {
		case spec.GetName() != first:
			return nil, status.Invalidf("the tasks name both the models %.200q and %.200q", first, spec.GetName())
		case err != nil:
			return nil, err
		case seen[s]:
			return nil, status.Invalidf("two tasks have the signature %q", s.Name())
		}
		seen[s] = true
		result := &pb.InferenceResult{ModelSpec: v.spec(s.Name())}
		switch task.GetMethodName() {
		case classifyMethod:
			var r *pb.ClassificationResponse
			r, err = v.classify(ctx, a, &pb.ClassificationRequest{ModelSpec: spec, Input: request.GetInput()})
			result.Result = &pb.InferenceResult_ClassificationResult{ClassificationResult: r.GetResult()}
		case regressMethod:
			var r *pb.RegressionResponse
			r, err = v.regress(ctx, a, &pb.RegressionRequest{ModelSpec: spec, Input: request.GetInput()})
			result.Result = &pb.InferenceResult_RegressionResult{RegressionResult: r.GetResult()}
		default:
			err = status.Errorf(status.Unimplemented, "the method %.200q is neither %s nor %s",
				task.GetMethodName(), classifyMethod, regressMethod)
		}
		if err != nil {
			return nil, err
		}
		response.Results = append(response.Results, result)
	}
	return response, nil
}
