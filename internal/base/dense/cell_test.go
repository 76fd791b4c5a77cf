package dense

import (
	"bytes"
	"slices"
	"testing"
)

func TestTensorsInACellDoNotOverlap(t *testing.T) {
	for _, size := range []int{0, 1, 63, 64, 65, CellBytes} {
		cell := new(Cell)
		var made []Tensor
		for x, ok := cell.New(Uint8, []int{size}); ok; x, ok = cell.New(Uint8, []int{size}) {
			copy(x.Bytes(), bytes.Repeat([]byte{byte(len(made))}, size))
			made = append(made, x)
		}
		if len(made) < 2 {
			t.Errorf("a cell holds %d tensors of %d bytes", len(made), size)
		}
		for i, x := range made {
			if x.Dim(0) != size || bytes.Count(x.Bytes(), []byte{byte(i)}) != size {
				t.Fatalf("tensor %d of %d bytes was overwritten", i, size)
			}
		}
	}
}

func TestADetachedShapeOutlastsItsCell(t *testing.T) {
	cell := new(Cell)
	dims, _ := cell.Dims([]int{7, 20, 30})
	x := cell.Detach(New(Float32, 600).Reshape(dims[1:]))
	cell.Reset()
	cell.Dims([]int{1, 2, 3})
	if !slices.Equal(x.Shape(), []int{20, 30}) {
		t.Errorf("the shape became %v", x.Shape())
	}
}
