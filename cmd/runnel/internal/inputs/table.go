package inputs

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
)

// parseTable reads a CSV file as one array with an example in each row, and each named column as an array of its own.
func parseTable(text string, targets []Spec, header Header) (contents, error) {
	var names []string
	numeric := true
	for _, spec := range targets {
		names, numeric = append(names, spec.Name), numeric && spec.DType != dense.String
	}
	t, err := parseCSV(text, names, numeric, header)
	if err != nil {
		return contents{}, err
	}
	c := contents{sole: t.columns(0, t.rows[0].len()), named: map[string]decoder{}}
	for i, heading := range t.header {
		name := cmp.Or(inputNamed(heading, names), heading)
		if c.named[name] != nil && slices.Contains(names, name) {
			return c, status.Invalidf("it has two columns named %q", name)
		}
		c.named[name] = t.columns(i, i+1)
	}
	return c, nil
}

// columns returns the decoder of the columns in [start, end).
func (t *table) columns(start, end int) decoder {
	return func(spec Spec) (dense.Tensor, error) {
		width := end - start
		n := len(t.rows) * width
		cell := func(i int) string { return t.rows[i/width].cell(start + i%width) }
		where := func(i int) string {
			if t.header != nil {
				return fmt.Sprintf("line %d, column %q", t.rows[i/width].line, t.header[start+i%width])
			}
			return fmt.Sprintf("line %d, column %d", t.rows[i/width].line, start+i%width+1)
		}
		if t.commas && spec.DType != dense.String {
			var err error
			if cell, err = withDecimalPoints(n, cell, where); err != nil {
				return dense.Tensor{}, err
			}
		}
		values, err := parseCells(n, cell, where, spec.DType)
		if err != nil {
			return values, err
		}
		return values.Reshape(tableShape(len(t.rows), width, spec)), nil
	}
}

// tableShape returns the shape of a table for a spec whose rank need not be 2.
func tableShape(rows, width int, spec Spec) []int {
	switch dims := spec.Shape.Dims; {
	case !spec.Shape.Ranked:
	case len(dims) == 0 && rows*width == 1:
		return nil
	case len(dims) == 1 && (width == 1 || rows == 1 && spec.DType != dense.String):
		return []int{rows * width}
	case len(dims) > 2 && dense.Count(dims[1:]) == width: // each row is a flattened example
		return slices.Concat([]int{rows}, dims[1:])
	}
	return []int{rows, width}
}
