package dense

import (
	"math"
	"strings"
	"testing"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/status"
)

func TestHalvesRoundTripAndRoundToEven(t *testing.T) {
	for bits := range 1 << 16 {
		if f := F16(bits).Float32(); !math.IsNaN(float64(f)) && ToF16(f) != F16(bits) {
			t.Fatalf("float16 %#x came back as %#x", bits, ToF16(f))
		}
		if f := BF16(bits).Float32(); !math.IsNaN(float64(f)) && ToBF16(f) != BF16(bits) {
			t.Fatalf("bfloat16 %#x came back as %#x", bits, ToBF16(f))
		}
	}
	for in, want := range map[float32]float32{
		2049: 2048, 2051: 2052, 65519: 65504, 65520: float32(math.Inf(1)), 0x1p-25: 0, 0x1.8p-24: 0x1p-23,
	} {
		if got := ToF16(in).Float32(); got != want {
			t.Errorf("float16(%v) = %v, want %v", in, got, want)
		}
	}
}

func TestEveryNumericDTypeConvertsToEveryOther(t *testing.T) {
	want := Of([]float64{0, 1, 100})
	for from := Float32; from <= Uint64; from++ {
		for to := Float32; to <= Uint64; to++ {
			if from.IsBoxed() || to.IsBoxed() || from == Bool || to == Bool {
				continue
			}
			if got := want.As(from).As(to).As(Float64); !Equal(got, want) {
				t.Errorf("%s to %s gave %s", from, to, got)
			}
		}
	}
}

func TestCheckShape(t *testing.T) {
	for _, c := range []struct {
		shape []int
		want  status.Code
		cause string
	}{
		{[]int{2, 0, 1 << 60}, status.OK, ""},
		{[]int{2, -1}, status.InvalidArgument, "a negative dimension"},
		{[]int{1 << 40, 1 << 40}, status.InvalidArgument, "too many elements"},
		{make([]int, MaxRank+1), status.InvalidArgument, "the limit Rank"},
		{[]int{1 << 40}, status.ResourceExhausted, "the limit TensorBytes"},
	} {
		_, err := CheckShape(Float32, c.shape)
		if status.CodeOf(err) != c.want || err != nil && !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%v: got %v, want %s (%q)", c.shape, err, c.want, c.cause)
		}
	}
}

func TestCountNeverWraps(t *testing.T) {
	for want, shapes := range map[int][][]int{
		-1:          {{2, -1}, {1 << 40, 1 << 40, -1}},
		0:           {{0}, {1 << 40, 1 << 40, 0}},
		6:           {{2, 3}},
		1 << 62:     {{1 << 31, 1 << 31}},
		math.MaxInt: {{1 << 32, 1 << 32}, {1 << 62, 2}, {1<<62 + 1, 4, 1}},
	} {
		for _, shape := range shapes {
			if got := Count(shape); got != want {
				t.Errorf("Count(%v) = %d, want %d", shape, got, want)
			}
		}
	}
}

func TestSizeClassesFitTightly(t *testing.T) {
	for size := 1; size < 1<<18; size++ {
		if c := classOf(size); classSize(c) < size || (c > 0 && classSize(c-1) >= size) {
			t.Fatalf("%d bytes get class %d, of %d", size, c, classSize(c))
		}
	}
}

func TestABufferIsReusedOnlyAfterItsLastRelease(t *testing.T) {
	var p Pool
	first := p.New(Float32, []int{1000})
	view := first.Slice(10, []int{5}).Retain()
	if p.Release(first); !view.TryOverwrite() || p.New(Float32, []int{1000}).data == first.data {
		t.Error("a buffer with one holder left is not its alone")
	}
	if p.Release(view); p.New(Int8, []int{3000}).data != first.data {
		t.Error("a free buffer was not reused")
	}
	if uintptr(first.data)%alignment != 0 {
		t.Error("a buffer is not aligned")
	}
}

func TestDerivedFormsFollowTheContents(t *testing.T) {
	builds := 0
	derive := func(w Tensor) bool {
		_, ok := Derived(w, "packed", func() int { builds++; return builds })
		return ok
	}
	w := New(Float32, 100)
	for i := 1; i <= 10; i++ {
		if derive(w) != (i >= asksBeforeDeriving) || builds > 1 {
			t.Fatalf("ask %d: %d builds", i, builds)
		}
	}
	if !w.TryOverwrite() || derive(w) {
		t.Error("a derived form outlived a write")
	}
	exposed := New(Float32, 100).Constant()
	derive(exposed)
	if exposed.Expose(); derive(exposed) {
		t.Error("a derived form is used although foreign code may have written")
	}
	if c := Of([]float32{1}).Constant(); !derive(c) || c.TryOverwrite() {
		t.Error("a constant must be derived from at once, and never overwritten")
	}
}

func TestExternalMemoryIsFreedOnce(t *testing.T) {
	freed, data := 0, [2]float32{}
	x := External(Float32, []int{2}, unsafe.Pointer(&data), func() { freed++ })
	var p *Pool
	if p.Release(x.Retain()); freed != 0 || x.TryOverwrite() {
		t.Error("external memory was freed or offered for writing while in use")
	}
	if p.Release(x); freed != 1 {
		t.Errorf("freed %d times", freed)
	}
}

func TestString(t *testing.T) {
	for want, x := range map[string]Tensor{
		"[[1 2] [3 4.5]]":   Of([]float32{1, 2, 3, 4.5}, 2, 2),
		`["a" "\x00"]`:      Of([]string{"a", "\x00"}),
		"[]":                New(Int32, 2, 0, 3),
		"[0 0 0 ... 0 0 0]": New(QInt8, 1000),
		"(1+2i)":            Scalar(complex64(1 + 2i)),
	} {
		if x.String() != want {
			t.Errorf("got %s, want %s", x, want)
		}
	}
}

func TestRecycledStringsAreEmpty(t *testing.T) {
	var pool Pool
	for n := 1000; n < 1010; n++ {
		x := pool.New(String, []int{n})
		for i, s := range Data[string](x) {
			if s != "" {
				t.Fatalf("element %d is %q", i, s)
			}
			Data[string](x)[i] = "used"
		}
		pool.Release(x)
	}
}
