// Package outputs presents a model's results: as a summary, as JSON, or compared with what was expected.
package outputs

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/printable"
	"github.com/runnel-ml/runnel/internal/format/tensorjson"
)

// Summary describes each tensor in two or three lines: its type, its first and last values, and their range.
func Summary(tensors map[string]dense.Tensor) string {
	const few = 8 // values need no range
	var b strings.Builder
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		t := tensors[name]
		fmt.Fprintf(&b, "%s %s\n  %s\n", printable.Name(name), t.Type(), t)
		if t.Len() <= few || !t.DType().IsFloat() && !t.DType().IsInteger() {
			continue
		}
		values, sum := dense.Data[float64](t.As(dense.Float64)), 0.0
		least, most, nans := -1, -1, 0
		for i, v := range values {
			if math.IsNaN(v) {
				nans++
				continue
			}
			if sum += v; least < 0 || v < values[least] {
				least = i
			}
			if most < 0 || v > values[most] {
				most = i
			}
		}
		if most >= 0 {
			fmt.Fprintf(&b, "  min %s, mean %.6g, max %s at %s\n", t.FormatElement(least), sum/float64(len(values)-nans),
				t.FormatElement(most), position(t, most))
		}
		if nans > 0 {
			fmt.Fprintf(&b, "  %d of %d are NaN\n", nans, len(values))
		}
	}
	return b.String()
}

func position(t dense.Tensor, flat int) string {
	index := dense.Strides(t.Shape())
	for axis, stride := range index {
		index[axis] = flat / stride % t.Dim(axis)
	}
	return dense.FormatShape(index)
}

// JSON returns an object with the dtype, shape and nested values of each tensor.
func JSON(tensors map[string]dense.Tensor) ([]byte, error) {
	text := []byte("{")
	for i, name := range slices.Sorted(maps.Keys(tensors)) {
		t := tensors[name]
		values, err := tensorjson.Marshal(t)
		if err != nil {
			return nil, err
		}
		if i > 0 {
			text = append(text, ',')
		}
		text = fmt.Appendf(tensorjson.AppendString(text, name), `:{"dtype":"%s","shape":%s,"values":`, t.DType(),
			dense.FormatShape(t.Shape()))
		text = append(append(slices.Grow(text, len(values)+len("}}\n")), values...), '}')
	}
	return append(text, '}'), nil
}

// Tolerance says how far a floating-point value may be from the expected one: Absolute + Relative*|expected|.
type Tolerance struct{ Relative, Absolute float64 }

// Compare checks each expected tensor against the result of that name, and returns a line for each. A sole expected
// tensor stands for a sole result whatever its name. Numbers of different dtypes are compared by value.
func Compare(got, want map[string]dense.Tensor, tolerance Tolerance) (lines []string, ok bool) {
	gotNames, wantNames := slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want))
	if len(got) == 1 && len(want) == 1 {
		want, wantNames = map[string]dense.Tensor{gotNames[0]: want[wantNames[0]]}, gotNames
	}
	if len(want) == 0 {
		return []string{"nothing is expected: the file has no arrays"}, false
	}
	ok = true
	for _, name := range wantNames {
		verdict, same := fmt.Sprintf("is expected, but the outputs are %q", gotNames), false
		if got[name].Valid() {
			verdict, same = compare(got[name], want[name], tolerance)
		}
		lines, ok = append(lines, printable.Name(name)+" "+verdict), ok && same
	}
	for _, name := range gotNames {
		if !want[name].Valid() {
			lines = append(lines, printable.Name(name)+" was not compared")
		}
	}
	return lines, ok
}

func compare(got, want dense.Tensor, tolerance Tolerance) (verdict string, same bool) {
	if !slices.Equal(got.Shape(), want.Shape()) ||
		got.DType() != want.DType() && (got.DType().IsBoxed() || want.DType().IsBoxed()) {
		return fmt.Sprintf("differs: it is %s, but %s is expected", got.Type(), want.Type()), false
	}
	first, wrong, largest := -1, 0, 0.0
	differs := func(i int) bool { return got.FormatElement(i) != want.FormatElement(i) }
	if inexact(got) || inexact(want) {
		g, w := dense.Data[complex128](got.As(dense.Complex128)), dense.Data[complex128](want.As(dense.Complex128))
		apart := func(got, want float64) bool {
			if got == want || math.IsNaN(got) && math.IsNaN(want) {
				return false
			}
			distance := math.Abs(got - want)
			largest = max(largest, distance)
			return math.IsInf(want, 0) || !(distance <= tolerance.Absolute+tolerance.Relative*math.Abs(want))
		}
		differs = func(i int) bool { return cmp.Or(apart(real(g[i]), real(w[i])), apart(imag(g[i]), imag(w[i]))) }
	} else if got.DType() == dense.String {
		differs = func(i int) bool { return dense.Data[string](got)[i] != dense.Data[string](want)[i] }
	}
	for i := range got.Len() {
		if differs(i) {
			if wrong++; first < 0 {
				first = i
			}
		}
	}
	if wrong == 0 {
		return fmt.Sprintf("matches (largest difference %.3g)", largest), true
	}
	return fmt.Sprintf("differs in %d of %d values, first at %s: it is %s, but %s is expected", wrong, got.Len(),
		position(got, first), got.FormatElement(first), want.FormatElement(first)), false
}

func inexact(t dense.Tensor) bool { return t.DType().IsFloat() || t.DType().IsComplex() }
