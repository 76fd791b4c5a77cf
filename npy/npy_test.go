package npy_test

import (
	"errors"
	"fmt"
	"log"
	"path/filepath"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/npy"
)

func ExampleLoadArchive() {
	arrays, err := npy.LoadArchive("../testdata/arrays/compressed.npz")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(arrays["x"].DType(), arrays["x"], arrays["n"])
	// Output: float64 [1 2] 3
}

func TestAFailedSaveKeepsTheOldFile(t *testing.T) {
	one, many := filepath.Join(t.TempDir(), "x.npy"), filepath.Join(t.TempDir(), "all.npz")
	x, poison := runnel.FromSlice([]int32{1, 2}, 2, 1), errors.New("poison")
	if err := errors.Join(npy.Save(one, x), npy.SaveArchive(many, runnel.Named{"x": x})); err != nil {
		t.Fatal(err)
	}
	bad := runnel.Poison(poison)
	if !errors.Is(npy.Save(one, bad), poison) || !errors.Is(npy.SaveArchive(many, runnel.Named{"x": bad}), poison) {
		t.Error("saving a poisoned tensor did not give its error")
	}
	if got, err := npy.Load(one); got.String() != "[[1] [2]]" {
		t.Errorf("the .npy file holds %s (%v)", got, err)
	}
	if got, err := npy.LoadArchive(many); got["x"].String() != "[[1] [2]]" {
		t.Errorf("the .npz file holds %s (%v)", got, err)
	}
	if _, err := npy.Load(many); err == nil || !strings.Contains(err.Error(), "all.npz: it is not a .npy file") {
		t.Errorf("loading an archive as one array gave %v", err)
	}
}
