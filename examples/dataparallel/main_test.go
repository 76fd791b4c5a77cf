package main

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/checkpoint"
	"github.com/runnel-ml/runnel/cluster"
)

const steps = 3 * saveEvery

type writerFunc func(line string)

func (f writerFunc) Write(p []byte) (int, error) {
	f(string(p))
	return len(p), nil
}

// runTwo runs a task of the job first, and a worker that ends with ctx.
func runTwo(ctx context.Context, t *testing.T, first, out string, log io.Writer) (errs [2]error) {
	jobs, listeners := map[string][]string{}, [2]net.Listener{}
	specs := [2]cluster.Spec{{Jobs: jobs, Job: first}, {Jobs: jobs, Job: "worker"}}
	for i, spec := range specs {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		specs[i].Index = len(jobs[spec.Job])
		listeners[i], jobs[spec.Job] = l, append(jobs[spec.Job], l.Addr().String())
	}
	var tasks sync.WaitGroup
	for i, ctx := range []context.Context{t.Context(), ctx} {
		tasks.Go(func() {
			errs[i] = run(ctx, config{specs[i], []cluster.Option{cluster.WithListener(listeners[i])}, out, steps}, log)
		})
	}
	tasks.Wait()
	return errs
}

func weights(t *testing.T, dir string) (all []float32) {
	saved, err := checkpoint.Open(os.DirFS(dir), "state")
	if err != nil {
		t.Fatal(err)
	}
	tensors, err := saved.Read(t.Context(), saved.Keys()...)
	for _, key := range saved.Keys() {
		values, _ := runnel.Data[float32](tensors[key]) // none for the step
		all = append(all, values...)
	}
	if err != nil || len(all) == 0 {
		t.Fatal("no weights: ", err)
	}
	return all
}

func TestOnlyAChiefAndWorkersTrain(t *testing.T) {
	err := run(t.Context(), config{spec: cluster.Spec{Job: "evaluator"}}, io.Discard)
	if err == nil || !strings.Contains(err.Error(), "evaluator") {
		t.Errorf("got %v", err)
	}
}

// Two workers begin, and a chief and a worker finish.
func TestTwoTasksMatchOneDespiteALoss(t *testing.T) {
	alone, shared := t.TempDir(), t.TempDir()
	if err := run(t.Context(), config{out: alone, steps: steps}, io.Discard); err != nil {
		t.Fatal(err)
	}
	ctx, kill := context.WithCancel(t.Context())
	if errs := runTwo(ctx, t, "worker", shared, writerFunc(func(string) { kill() })); errs[0] == nil || errs[1] == nil {
		t.Fatalf("after task 1 was lost, the tasks ended with %v", errs)
	}
	var log strings.Builder
	if errs := runTwo(t.Context(), t, "chief", shared, &log); errors.Join(errs[:]...) != nil {
		t.Fatal(errs)
	}
	if !strings.HasPrefix(log.String(), "step 100:") {
		t.Errorf("the second run did not resume:\n%s", &log)
	}
	if diff := cmp.Diff(weights(t, alone), weights(t, shared), cmpopts.EquateApprox(0, 1e-4)); diff != "" {
		t.Error(diff)
	}
}
