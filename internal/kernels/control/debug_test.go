package control

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/optest"
)

func TestPrinting(t *testing.T) {
	log, stderr := op.Must(os.Create(filepath.Join(t.TempDir(), "log"))), os.Stderr
	os.Stderr = log
	defer func() { os.Stderr = stderr }()
	x := optest.Ints(1, 2, 3, 4)
	n := op.Must(op.Bind("Print", op.Attrs{"message": "x: ", "first_n": 1}, []dense.DType{dense.Int32, dense.Int32}))
	for range 2 {
		optest.Close(t, op.Must(n.Eval(nil, []dense.Tensor{x, x}))[0], x, 0)
	}
	optest.Run(t, "PrintV2", op.Attrs{"end": "!"}, dense.Scalar("done"))
	optest.Fails(t, status.Unimplemented, "must be stdout, stderr or a log",
		"PrintV2", op.Attrs{"output_stream": "file:///log"}, dense.Scalar(""))
	op.Must(0, log.Close())
	if got := string(op.Must(os.ReadFile(log.Name()))); got != "x: [1 2 3 ...]\ndone!" {
		t.Errorf("the ops printed %q", got)
	}
}

func TestPlaceholdersForOtherDevicesAndBranches(t *testing.T) {
	optest.Table(t,
		optest.Call("DeviceIndex", op.Attrs{"device_names": []string{"GPU", "CPU", "TPU"}}).Gives("1"),
		optest.Call("DeviceIndex", op.Attrs{"device_names": []string{"GPU", "TPU"}}).Gives("2"),
		optest.Call("FakeParam", op.Attrs{"dtype": dense.Int32, "shape": []int{2}}).Gives("[0 0]"),
	)
}
