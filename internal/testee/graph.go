package main

import (
	"cmp"
	"os"
	"path/filepath"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/session"
)

func answerGraph(s *runnel.Scope, _ mode, r *request) (a answer, err error) {
	g, err := session.Load(os.DirFS(filepath.Dir(r.Path)), filepath.Base(r.Path))
	if err != nil {
		return a, err
	}
	running := session.New(g, session.WithRuntime(s.Runtime()))
	a.Results = []callResult{}
	for _, c := range r.Calls {
		fetched, err := running.Call(s, decodeNamed(c.Feeds), c.Fetches, c.Targets...)
		outputs := make(runnel.Named, len(fetched))
		for i, t := range fetched {
			outputs[c.Fetches[i]] = t
		}
		a.Results = append(a.Results, resultOf(outputs, cmp.Or(err, s.Wait())))
	}
	return a, nil
}
