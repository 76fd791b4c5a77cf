// Command testee answers the conformance checker and the benchmark harness: one JSON request a line on its standard
// input, one answer a line on its standard output. It uses only the public API.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/runnel-ml/runnel"
)

// request is a case of any kind.
type request struct {
	ID   string `json:"id"`
	Kind string `json:"kind"`
	Mode string `json:"mode"`

	Op         string               `json:"op"`
	Attrs      map[string]attribute `json:"attrs"`
	Inputs     []*tensor            `json:"inputs"`
	Wrt        []int                `json:"wrt"`
	Cotangents []*tensor            `json:"cotangents"`

	Path  string   `json:"path"`
	Tags  []string `json:"tags"`
	Calls []call   `json:"calls"`

	Time *timing `json:"time"`
}

// answer is the reply to a request of any kind.
type answer struct {
	Outputs []*tensor    `json:"outputs,omitzero"`
	Results []callResult `json:"results,omitzero"`
	Nanos   []int64      `json:"nanos,omitzero"`
	Error   *failure     `json:"error,omitzero"`
}

type failure struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

func failureOf(err error) *failure { return &failure{runnel.CodeOf(err).String(), err.Error()} }

// kinds answers each kind of request, on a scope of a new runtime that is set up for the mode.
var kinds = map[string]func(*runnel.Scope, mode, *request) (answer, error){
	"op":       answerOp,
	"gradient": answerGradient,
	"model":    answerModel,
	"graph":    answerGraph,
}

func main() {
	if err := serve(context.Background(), os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "testee:", err)
		os.Exit(1)
	}
}

// serve answers requests until they end. Each runtime gets the given options besides those of its mode.
func serve(ctx context.Context, in io.Reader, out io.Writer, options ...runnel.Option) error {
	requests, answers := bufio.NewReaderSize(in, 1<<20), json.NewEncoder(out)
	for {
		r, err := readRequest(requests)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		a, err := respond(ctx, r, options)
		if err != nil {
			a = answer{Error: failureOf(err)}
		}
		if err := answers.Encode(a); err != nil {
			return err
		}
	}
}

func respond(ctx context.Context, r *request, options []runnel.Option) (answer, error) {
	m, knownMode := modes[r.Mode]
	kind, knownKind := kinds[r.Kind]
	if !knownMode || !knownKind {
		return answer{}, &runnel.Error{
			Code: runnel.Unimplemented, Cause: fmt.Errorf("kind %q in mode %q", r.Kind, r.Mode),
		}
	}
	s, err := m.start(ctx, r, append(options, m.options...))
	if err != nil {
		return answer{}, err
	}
	if m.remote {
		defer s.Runtime().Close() //nolint:errcheck // the answer is complete by then
		if s, err = onWorker(s); err != nil {
			return answer{}, err
		}
	}
	if m.async {
		s = s.Async()
	}
	return kind(s, m, r)
}
