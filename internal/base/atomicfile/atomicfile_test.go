package atomicfile

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
)

func TestFailedWriteLeavesOldContents(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "f")
	for _, contents := range []string{"first", "second"} {
		if err := WriteBytes(path, []byte(contents)); err != nil {
			t.Fatal(err)
		}
	}
	full := errors.New("disk full")
	err := Write(path, func(w io.Writer) error {
		_, err := w.Write(make([]byte, 1<<17))
		return errors.Join(err, full)
	})
	if !errors.Is(err, full) {
		t.Errorf("got %v, want the writer's error", err)
	}
	if got, _ := os.ReadFile(path); string(got) != "second" {
		t.Errorf("the file holds %d bytes, want its old contents", len(got))
	}
	if left, _ := os.ReadDir(dir); len(left) != 1 {
		t.Errorf("the folder holds %v, want only the file", left)
	}
	if err := WriteBytes(dir, nil); err == nil {
		t.Error("replacing a folder gave no error")
	}
}
