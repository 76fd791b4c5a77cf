package dense

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/xslices"
)

const (
	printAllUpTo = 100 // elements; longer tensors show only the ends of each axis
	printEdge    = 3
	printString  = 64 // bytes of one string element
)

// Type describes t without its values, as in float32[8,128].
func (t Tensor) Type() string { return t.DType().String() + FormatShape(t.Shape()) }

// Types describes a list of tensors without their values.
func Types(tensors []Tensor) string {
	return strings.Join(xslices.Map(tensors, Tensor.Type), ", ")
}

// String prints the values as Go prints nested slices, with the middle of long axes left out.
func (t Tensor) String() string {
	if !t.Valid() {
		return "<no tensor>"
	}
	var b strings.Builder
	t.print(&b, t.Len() > printAllUpTo)
	return b.String()
}

func (t Tensor) print(b *strings.Builder, elide bool) {
	if t.Rank() == 0 {
		b.WriteString(t.FormatElement(0))
		return
	}
	b.WriteByte('[')
	for i := 0; i < t.Shape()[0] && t.Len() > 0; i++ {
		if i > 0 {
			b.WriteByte(' ')
		}
		if elide && i == printEdge && t.Shape()[0] > 2*printEdge {
			b.WriteString("... ")
			i = t.Shape()[0] - printEdge
		}
		t.Row(i).print(b, elide)
	}
	b.WriteByte(']')
}

// FormatElement prints the element at a flat index.
func (t Tensor) FormatElement(i int) string {
	switch d := t.DType(); {
	case d == String:
		s := Data[string](t)[i]
		if len(s) > printString {
			return fmt.Sprintf("%q... (%d bytes)", s[:printString], len(s))
		}
		return strconv.Quote(s)
	case d.IsBoxed():
		if s, ok := Data[any](t)[i].(fmt.Stringer); ok {
			return "<" + s.String() + ">"
		}
		return "<" + d.String() + ">"
	case d == Bool:
		return strconv.FormatBool(Data[bool](t)[i])
	case d == Complex64:
		return fmt.Sprint(Data[complex64](t)[i])
	case d == Complex128:
		return fmt.Sprint(Data[complex128](t)[i])
	case d == Float64:
		return fmt.Sprint(t.Float(i))
	case d.IsHalf():
		return strconv.FormatFloat(t.Float(i), 'g', 5, 32)
	case d == Float32:
		return fmt.Sprint(float32(t.Float(i)))
	case d == Uint64:
		return strconv.FormatUint(Data[uint64](t)[i], 10)
	}
	return strconv.Itoa(t.Int(i))
}
