package main

import (
	"bufio"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/cluster"
	"github.com/runnel-ml/runnel/ops"
)

func TestAnEmptyCertificateDoesNotTurnTLSOff(t *testing.T) {
	expect(t, t.TempDir(), "worker --listen 127.0.0.1:0 --tls-cert= --tls-key= --tls-ca=", 1, "--tls-cert")
}

// startWorker returns a worker's process, and the task and address that it announces.
func startWorker(t *testing.T, flags string) (process *exec.Cmd, task, address string) {
	process = exec.CommandContext(t.Context(), command, strings.Fields("worker "+flags)...)
	log := must(process.StderrPipe())
	must(0, process.Start())
	t.Cleanup(func() { _ = process.Wait() })
	line, _ := bufio.NewReader(log).ReadString('\n')
	task, address, _ = strings.Cut(strings.TrimSpace(line), " listens on ")
	return process, task, address
}

func TestFlagsChooseTheTaskOfTFConfig(t *testing.T) {
	t.Setenv("TF_CONFIG", `{"task": {"type": "ps", "index": 1},
		"cluster": {"ps": ["127.0.0.1:0", "127.0.0.1:0"], "worker": ["127.0.0.1:0", "127.0.0.1:0"]}}`)
	for flags, want := range map[string]string{
		"":                      "/job:ps/replica:0/task:1",
		"--task 0":              "/job:ps/replica:0/task:0",
		"--job worker":          "/job:worker/replica:0/task:1",
		"--job worker --task 0": "/job:worker/replica:0/task:0",
	} {
		if _, task, _ := startWorker(t, flags); task != want {
			t.Errorf("with %q the worker is %s, want %s", flags, task, want)
		}
	}
	expect(t, t.TempDir(), "worker --task 2", 1, `no task 2 in job "ps"`)
}

func TestAWorkerWithAClientStopsCleanlyOnSIGTERM(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("there is no SIGTERM")
	}
	t.Setenv("TF_CONFIG", "")
	process, task, address := startWorker(t, "--listen 127.0.0.1:0")
	rt := runnel.New()
	defer rt.Close() //nolint:errcheck // its worker has gone
	must(cluster.Connect(t.Context(), rt, cluster.Spec{Jobs: map[string][]string{"worker": {address}}}))
	square := func() *runnel.Tensor { return ops.Square(rt.Scope(t.Context()).On(task), runnel.Scalar(3.0)) }
	if got := square().String(); got != "9" {
		t.Fatalf("the worker answered %s", got)
	}
	must(0, process.Process.Signal(syscall.SIGTERM))
	if err := process.Wait(); err != nil {
		t.Errorf("the worker ended with %v", err)
	}
	if err := square().Err(); runnel.CodeOf(err) != runnel.Unavailable {
		t.Errorf("afterwards an op gave %v", err)
	}
}
