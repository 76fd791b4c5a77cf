package main

import (
	"context"
	"log"
	"sync"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/cluster"
)

// worker starts the one worker, on loopback, which serves until the process ends.
var worker = sync.OnceValues(func() (*cluster.Server, error) {
	server, err := cluster.NewServer(cluster.Spec{Jobs: map[string][]string{"worker": {"127.0.0.1:0"}}, Job: "worker"})
	if err == nil {
		go func() { log.Println("the worker has stopped:", server.Serve(context.Background())) }()
	}
	return server, err
})

// onWorker connects the runtime of s to the worker, and returns a scope that places ops there.
func onWorker(s *runnel.Scope) (*runnel.Scope, error) {
	server, err := worker()
	if err == nil {
		spec := cluster.Spec{Jobs: map[string][]string{"worker": {server.Address()}}}
		_, err = cluster.Connect(s.Context(), s.Runtime(), spec)
	}
	return s.On("/job:worker/task:0"), err
}
