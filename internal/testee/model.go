package main

import (
	"cmp"
	"os"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/savedmodel"
)

// call is one call of a model, or one run of a graph.
type call struct {
	Signature string             `json:"signature"`
	Inputs    map[string]*tensor `json:"inputs"`

	Feeds   map[string]*tensor `json:"feeds"`
	Fetches []string           `json:"fetches"`
	Targets []string           `json:"targets"`
}

// callResult is the answer to one call.
type callResult struct {
	Outputs map[string]*tensor `json:"outputs,omitzero"`
	Error   *failure           `json:"error,omitzero"`
}

func resultOf(outputs runnel.Named, err error) callResult {
	encoded := make(map[string]*tensor, len(outputs))
	for name, t := range outputs {
		if err == nil {
			encoded[name], err = encode(t)
		}
	}
	if err != nil {
		return callResult{Error: failureOf(err)}
	}
	return callResult{Outputs: encoded}
}

func decodeNamed(tensors map[string]*tensor) runnel.Named {
	named := make(runnel.Named, len(tensors))
	for name, t := range tensors {
		named[name] = t.decode()
	}
	return named
}

func answerModel(s *runnel.Scope, _ mode, r *request) (a answer, err error) {
	model, err := savedmodel.Load(s.Context(), os.DirFS(r.Path),
		savedmodel.WithTags(r.Tags...), savedmodel.WithRuntime(s.Runtime()))
	if err != nil {
		return a, err
	}
	a.Results = []callResult{}
	for _, c := range r.Calls {
		signature, inputs := model.Signature(c.Signature), decodeNamed(c.Inputs)
		if r.Time != nil {
			return timeModel(s, signature, inputs, r.Time)
		}
		outputs, err := signature.Call(s, inputs)
		a.Results = append(a.Results, resultOf(outputs, cmp.Or(err, s.Wait())))
	}
	return a, nil
}

func timeModel(s *runnel.Scope, signature *savedmodel.Signature, inputs runnel.Named, t *timing) (a answer, err error) {
	ports := signature.Outputs()
	a.Nanos, err = t.measure(func() error {
		outputs, err := signature.Run(s.Context(), inputs)
		if a.Results == nil {
			a.Results = []callResult{resultOf(outputs, err)}
		}
		for i := range ports {
			outputs[ports[i].Name].Release()
		}
		return err
	})
	return a, err
}
