package table

import (
	"fmt"
	"slices"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/sniff"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/kernels/files"
	"github.com/runnel-ml/runnel/internal/kernels/text"
	"github.com/runnel-ml/runnel/internal/op"
)

// Column numbers with a special meaning.
const (
	wholeLine  = -2
	lineNumber = -1
)

func initializeFromFile(c *op.Call, t *table) error {
	var filled bool
	if err := t.read(func() error {
		filled = t.filled
		return nil
	}); err != nil || filled {
		return err
	}
	if t.kind != static {
		return status.Invalidf("%s is mutable, and has no initializer", t)
	}
	name := dense.Data[string](c.In[1])[0]
	contents := op.Must(files.Read(c.Env, name))
	if err := sniff.Asset(name, strings.NewReader(contents)); err != nil {
		return err
	}
	keys, values, err := parseEntries(c.Node, &t.layout, contents)
	if err != nil {
		return status.Invalidf("%s: %w", name, err)
	}
	return t.fill(c, keys, values)
}

func parseEntries(n *op.Node, l *layout, contents string) (keys, values dense.Tensor, err error) {
	lines := slices.Collect(strings.Lines(strings.ReplaceAll(contents, "\r", "")))
	if size := n.Int("vocab_size"); size > len(lines) {
		return keys, values, fmt.Errorf("vocab_size is %d, but there are only %d lines", size, len(lines))
	} else if size >= 0 {
		lines = lines[:size]
	}
	for i, line := range lines {
		if lines[i] = strings.TrimSuffix(line, "\n"); lines[i] == "" {
			return keys, values, fmt.Errorf("line %d is empty", i+1)
		}
	}
	if keys, err = parseColumn(n, lines, n.Int("key_index"), l.keyType); err == nil {
		values, err = parseColumn(n, lines, n.Int("value_index"), l.valueType)
	}
	return keys, values, err
}

func parseColumn(n *op.Node, lines []string, column int, dtype dense.DType) (dense.Tensor, error) {
	out, delimiter, offset := dense.New(dtype, len(lines)), n.Str("delimiter"), n.Int("offset")
	switch {
	case len(delimiter) != 1:
		return out, fmt.Errorf("delimiter is %q, and must be one byte", delimiter)
	case column == lineNumber && dtype != dense.Int64:
		return out, fmt.Errorf("line numbers are int64, not %s", dtype)
	}
	for i, line := range lines {
		if column == lineNumber {
			dense.Data[int64](out)[i] = int64(i + offset)
			continue
		}
		if column != wholeLine {
			fields := strings.Split(line, delimiter)
			if column >= len(fields) {
				return out, fmt.Errorf("line %d has %d columns, so none numbered %d", i+1, len(fields), column)
			}
			line = fields[column]
		}
		if err := text.Parse(out, i, line); err != nil {
			return out, fmt.Errorf("line %d: %w", i+1, err)
		}
		if dtype == dense.Int32 { // TensorFlow shifts these too, but not the int64s that it reads
			dense.Data[int32](out)[i] += int32(offset)
		}
	}
	return out, nil
}
