package savedmodel_test

import (
	"bufio"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/checkpoint"
	"github.com/runnel-ml/runnel/ops"
	"github.com/runnel-ml/runnel/savedmodel"
)

// format writes and reads numbered states. Every part of a state holds its number, so a mixture of two shows.
type format struct {
	write func(s *runnel.Scope, dir string, number float32) error
	read  func(t *testing.T, dir string) (part, another *runnel.Tensor)
	files int // the most that dir may hold after a write
}

const stateSize = 1 << 16

var formats = map[string]format{
	"checkpoint": {
		func(s *runnel.Scope, dir string, number float32) error {
			return checkpoint.Save(s.Context(), filepath.Join(dir, "state"),
				runnel.Named{"a": ops.Fill(s, runnel.Scalar(number), stateSize), "b": runnel.Scalar(number)})
		},
		func(t *testing.T, dir string) (_, _ *runnel.Tensor) {
			parts := must(must(checkpoint.Open(os.DirFS(dir), "state")).Read(t.Context(), "a", "b"))
			return ops.Min(runnel.New().Scope(t.Context()), parts["a"]), parts["b"]
		}, 4,
	},
	"model": {
		func(s *runnel.Scope, dir string, number float32) error {
			v := runnel.NewVariable(s, ops.Fill(s, runnel.Scalar(number), stateSize))
			parts := func(s *runnel.Scope, _ runnel.Named) runnel.Named {
				return runnel.Named{"variable": ops.Min(s, v), "graph": runnel.Scalar(number)}
			}
			return savedmodel.Save(s, filepath.Join(dir, "state"),
				savedmodel.Module{Signatures: map[string]savedmodel.Function{"parts": {Body: parts}}})
		},
		func(t *testing.T, dir string) (_, _ *runnel.Tensor) {
			model := must(savedmodel.Load(t.Context(), os.DirFS(filepath.Join(dir, "state"))))
			parts := must(model.Run(t.Context(), nil))
			return parts["variable"], parts["graph"]
		}, 1,
	},
}

func (f format) number(t *testing.T, dir string) float32 {
	t.Helper()
	a, b := f.read(t, dir)
	if a.String() != b.String() {
		t.Fatalf("the state mixes numbers %s and %s", a, b)
	}
	return must(runnel.Item[float32](a))
}

// writer returns a command that runs the present test again, as a process that writes in dir.
func writer(t *testing.T, dir string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
	cmd.Env = append(os.Environ(), "WRITE_IN="+dir)
	return cmd
}

// forFormats runs test on a folder that holds state 0, or runs write if this process is a writer.
func forFormats(t *testing.T, write, test func(t *testing.T, f format, s *runnel.Scope, dir string)) {
	for name, f := range formats {
		t.Run(name, func(t *testing.T) {
			s := runnel.New().Scope(t.Context())
			if dir := os.Getenv("WRITE_IN"); dir != "" {
				write(t, f, s, dir)
				return
			}
			dir := t.TempDir()
			if err := f.write(s, dir, 0); err != nil {
				t.Fatal(err)
			}
			test(t, f, s, dir)
			if err := f.write(s, dir, -1); err != nil || f.number(t, dir) != -1 {
				t.Errorf("the next write gave %v", err)
			}
			if files := must(os.ReadDir(dir)); len(files) > f.files {
				t.Errorf("the next write left %v", files)
			}
		})
	}
}

func TestAKilledWriterLeavesAWholeState(t *testing.T) {
	forFormats(t, func(t *testing.T, f format, s *runnel.Scope, dir string) {
		for number := float32(1); number < 1000; number++ {
			if err := f.write(s, dir, number); err != nil {
				t.Fatal(err)
			}
			fmt.Println(number)
		}
	}, func(t *testing.T, f format, _ *runnel.Scope, dir string) {
		random := rand.New(rand.NewPCG(1, 1))
		for range 25 {
			cmd := writer(t, dir)
			lines := bufio.NewScanner(must(cmd.StdoutPipe()))
			if err := cmd.Start(); err != nil || !lines.Scan() {
				t.Fatalf("the writer did not start: %v", err)
			}
			time.Sleep(time.Duration(random.Int64N(int64(15 * time.Millisecond))))
			_ = cmd.Process.Kill()
			finished := float32(1)
			for lines.Scan() {
				finished++
			}
			_ = cmd.Wait() // it was killed
			if got := f.number(t, dir); got != finished && got != finished+1 {
				t.Fatalf("found state %v, after %v writes had finished", got, finished)
			}
		}
	})
}

// A limit on the size of files stands in for a full disk, which a test cannot make without privileges.
func TestAFullDiskLosesNothing(t *testing.T) {
	forFormats(t, func(t *testing.T, f format, s *runnel.Scope, dir string) {
		for _, room := range []uint64{4*stateSize - 1, 100_000, 100, 0} {
			if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: room, Max: room}); err != nil {
				t.Fatal(err)
			}
			if err := f.write(s, dir, 1); !errors.Is(err, syscall.EFBIG) {
				t.Errorf("with room for %d bytes, got %v", room, err)
			}
		}
	}, func(t *testing.T, f format, _ *runnel.Scope, dir string) {
		if output, err := writer(t, dir).CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		if files := must(os.ReadDir(dir)); f.number(t, dir) != 0 || len(files) > min(f.files, 3) {
			t.Errorf("failed writes left state %v, in %v", f.number(t, dir), files)
		}
	})
}
