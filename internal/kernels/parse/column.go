package parse

import (
	"errors"
	"fmt"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/tfpb/fieldnum"
	"github.com/runnel-ml/runnel/internal/kernels/internal/rows"
	"github.com/runnel-ml/runnel/internal/op"
)

// layout is the form in which an op returns a feature.
type layout uint8

const (
	asSparse layout = iota
	asDense
	asRagged
)

// spec describes one feature that a node parses. It does not depend on the node's inputs.
type spec struct {
	layout   layout
	sequence bool // a feature list, with one feature for each step
	dtype    dense.DType
	outputs  []int // where the feature's tensors go, in the order of the op's outputs

	// For the dense layout only.
	shape    []int // of one step, or of one of the rows of a padded feature
	size     int   // the number of elements in shape
	padded   bool  // records have any number of rows, and shorter ones are padded
	fallback int   // the input that holds the default
}

// column gathers one feature from a batch of records.
type column struct {
	*spec
	values
	slot     int   // of its key
	optional bool  // a dense feature list that records may lack
	splits   []int // cuts the values into features
	steps    []int // for a feature list, cuts the features into records
}

func (col *column) reset() {
	col.values.reset()
	col.splits, col.steps = append(col.splits[:0], 0), append(col.steps[:0], 0)
}

// extend appends the records of another column for the same feature.
func (col *column) extend(next *column) {
	col.steps = appendSplits(col.steps, next.steps)
	col.splits = appendSplits(col.splits, next.splits)
	col.appendTensor(next.tensor())
}

func appendSplits(splits, more []int) []int {
	last := splits[len(splits)-1]
	for _, end := range more[1:] {
		splits = append(splits, last+end)
	}
	return splits
}

// add appends what one record holds for the column's key, which is nil if it has no such key.
func (col *column) add(c *op.Call, found []byte) error {
	fixed := col.layout == asDense && !col.padded
	switch {
	case col.sequence && fixed && found == nil && !col.optional:
		return errors.New("it is required, but missing; allow it to be missing to take it as empty")
	case col.sequence:
		return col.addSteps(found)
	case fixed && len(found) == 0:
		if c.In[col.fallback].Len() == 0 {
			return errors.New("it is required, but missing")
		}
		col.appendTensor(c.In[col.fallback])
		col.splits = append(col.splits, col.len())
		return nil
	}
	return col.addFeature(found)
}

func (col *column) addSteps(list []byte) error {
	for len(list) > 0 {
		step, rest := tfpb.Raw(list).Cut()
		if !step.Holds(fieldnum.FeatureList_Feature) {
			return errMalformed
		}
		if err := col.addFeature(step.Data); err != nil {
			return fmt.Errorf("step %d: %w", len(col.splits)-1-col.steps[len(col.steps)-1], err)
		}
		list = rest
	}
	col.steps = append(col.steps, len(col.splits)-1)
	return nil
}

func (col *column) addFeature(feature []byte) error {
	before := col.len()
	if err := col.appendFeature(feature); err != nil {
		return err
	}
	switch n := col.len() - before; {
	case col.layout != asDense || n == col.size:
	case !col.padded:
		return fmt.Errorf("it has %d values, but shape %s needs %d", n, dense.FormatShape(col.shape), col.size)
	case n != 0 && (col.size == 0 || n%col.size != 0):
		return fmt.Errorf("it has %d values, which do not make whole rows of shape %s", n, dense.FormatShape(col.shape))
	}
	col.splits = append(col.splits, col.len())
	return nil
}

// emit makes the column's outputs. Batch is the shape of the serialized input: [] or [records].
func (col *column) emit(c *op.Call, batch []int) {
	flat, nested := col.tensor(), [][]int{col.splits}
	if col.sequence {
		nested = [][]int{col.steps, col.splits}
	}
	switch col.layout {
	case asDense:
		col.emitDense(c, batch, flat)
	case asSparse:
		shape := slices.Clone(batch)
		for _, splits := range nested {
			shape = append(shape, rows.Longest(splits))
		}
		rows.Coordinates(c.NewOutput(col.outputs[0], flat.Len(), len(shape)), nested...)
		dense.Copy(c.NewOutput(col.outputs[1], flat.Len()), 0, flat, 0, flat.Len())
		rows.SetInts(c, col.outputs[2], shape)
	case asRagged:
		dense.Copy(c.NewOutput(col.outputs[0], flat.Len()), 0, flat, 0, flat.Len())
		if len(batch) == 0 {
			nested[0] = nil // one record alone has no splits between records
		}
		for i, splits := range nested {
			rows.SetInts(c, col.outputs[1+i], splits)
		}
	}
}

func (col *column) emitDense(c *op.Call, batch []int, flat dense.Tensor) {
	var room [8]int
	shape := append(room[:0], batch...)
	if !col.padded && !col.sequence {
		dense.Copy(c.NewOutput(col.outputs[0], append(shape, col.shape...)...), 0, flat, 0, flat.Len())
		return
	}
	records, unit := col.splits, 1 // records cuts the values, counted in units
	longest := rows.Longest(records) / max(col.size, 1)
	if col.sequence {
		records, unit, longest = col.steps, col.size, rows.Longest(col.steps)
	}
	out := c.NewOutput(col.outputs[0], append(append(shape, longest), col.shape...)...)
	if col.sequence {
		out.Zero()
	} else {
		rows.Fill(out, c.In[col.fallback])
	}
	for i, end := range records[1:] {
		dense.Copy(out, i*longest*col.size, flat, records[i]*unit, (end-records[i])*unit)
	}
	if len(col.outputs) > 1 {
		lengths := dense.Data[int64](c.NewOutput(col.outputs[1], batch...))
		for i := range lengths {
			lengths[i] = int64(records[i+1] - records[i])
		}
	}
}

// infer sets the shapes of the feature's outputs.
func (f *spec) infer(s *op.Infer, batch []int) {
	rank := len(batch) + 1
	if f.sequence {
		rank++
	}
	switch {
	case f.layout == asSparse:
		s.Set(f.outputs[0], op.Unknown, rank)
		s.Set(f.outputs[1], op.Unknown)
		s.Set(f.outputs[2], rank)
	case f.layout == asRagged:
		for _, i := range f.outputs {
			s.Set(i, op.Unknown)
		}
	case f.sequence || f.padded:
		s.Set(f.outputs[0], slices.Concat(batch, []int{op.Unknown}, f.shape)...)
		for _, lengths := range f.outputs[1:] {
			s.Set(lengths, batch...)
		}
	default:
		s.Set(f.outputs[0], slices.Concat(batch, f.shape)...)
	}
}

// checkDefault checks the default of a dense feature. An empty one makes the feature required.
func (f *spec) checkDefault(t dense.Tensor) error {
	switch {
	case f.padded && t.Len() != 1:
		return fmt.Errorf("its length varies, so its default must be one value to pad with, but is %s", t.Type())
	case !f.padded && t.Len() > 0 && !slices.Equal(t.Shape(), f.shape):
		return fmt.Errorf("it has shape %s, but its default is %s", dense.FormatShape(f.shape), t.Type())
	}
	return nil
}
