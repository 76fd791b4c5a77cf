package loop

import (
	"slices"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/op"
)

// Kernel returns the kernel that applies l to so many inputs. Small operands need no sweep if they line up in memory.
func (l *Loop) Kernel(inputs int) op.Kernel {
	p := single(l, inputs)
	d := &direct{p, l, team.Grain(l.cost) * p.density()}
	switch {
	case p.inputs == 1:
		return d.unary
	case p.inputs == 2 && l.check == nil:
		return d.binary
	case p.inputs == 3:
		return d.ternary
	}
	return func(c *op.Call) error { return p.run(c, c.In) }
}

// direct holds the kernels that call a loop themselves.
type direct struct {
	*program
	loop  *Loop
	limit int // the most elements that are not worth sharing among threads
}

// output makes the output and returns its memory.
func (d *direct) output(c *op.Call, shape []int) unsafe.Pointer {
	if c.Dying != 0 && d.forward(c, c.In, 0, 0, shape) {
		return c.Out[0].Pointer()
	}
	return c.Allocate(0, shape).Pointer()
}

func (d *direct) unary(c *op.Call) error {
	x, shape, n := c.In[0].Pointer(), c.In[0].Shape(), c.In[0].Len()
	if n > d.limit {
		return d.run(c, c.In)
	}
	d.loop.call(d.output(c, shape), x, nil, nil, n, 0)
	return nil
}

func (d *direct) binary(c *op.Call) error {
	x, y := c.In[0], c.In[1]
	if x.Len() > d.limit || !slices.Equal(x.Shape(), y.Shape()) {
		return d.broadcasting(c)
	}
	d.loop.call(d.output(c, x.Shape()), x.Pointer(), y.Pointer(), nil, x.Len(), 0)
	return nil
}

func (d *direct) broadcasting(c *op.Call) error {
	x, shape, nx := c.In[0].Pointer(), c.In[0].Shape(), c.In[0].Len()
	y, suffix, ny := c.In[1].Pointer(), c.In[1].Shape(), c.In[1].Len()
	if len(shape) < len(suffix) || (len(shape) == len(suffix) && nx < ny) {
		shape, suffix = suffix, shape
	}
	for len(suffix) > 0 && suffix[0] == 1 { // it broadcasts just as well without
		suffix = suffix[1:]
	}
	switch l := d.loop; {
	case nx != ny && l.byRow != nil && suitsRows(min(nx, ny)) && endsWith(shape, suffix):
		if nx < ny {
			x, y, nx, ny = y, x, ny, nx
		}
		rows{l.byRow, slice[float32](d.output(c, shape), nx), slice[float32](x, nx), slice[float32](y, ny)}.run(c)
	case max(nx, ny) > d.limit || !endsWith(shape, suffix):
		return d.run(c, c.In)
	case nx == ny:
		l.call(d.output(c, shape), x, y, nil, nx, 0)
	case ny == 1 && len(suffix) == 0 && l.scalars&0b10 != 0:
		l.run(d.output(c, shape), x, y, nil, nx, 0b10)
	case nx == 1 && len(suffix) == 0 && l.scalars&0b01 != 0:
		l.run(d.output(c, shape), x, y, nil, ny, 0b01)
	case min(nx, ny) > 1 && max(nx, ny) <= fewRows*min(nx, ny):
		d.eachRow(d.output(c, shape), x, y, nx, ny, c.Node.OutTypes[0].Size())
	default:
		return d.run(c, c.In)
	}
	return nil
}

// fewRows is the most rows for which a call each is quicker than starting a sweep.
const fewRows = 16

// eachRow applies the loop to the shorter operand and each row of the longer, given the size of a result.
func (d *direct) eachRow(dst, x, y unsafe.Pointer, nx, ny, result int) {
	length, size := min(nx, ny), d.loop.dtype.Size()
	for at := 0; at < max(nx, ny); at += length {
		d.loop.run(unsafe.Add(dst, at*result), unsafe.Add(x, at*size*bit(nx > ny)), unsafe.Add(y, at*size*bit(ny > nx)), nil,
			length, 0)
	}
}

func (d *direct) ternary(c *op.Call) error {
	var shape []int
	var scalars vec.Scalars
	n := 1
	for i, t := range c.In {
		switch {
		case t.Rank() == 0:
			scalars |= 1 << i
		case shape == nil:
			shape, n = t.Shape(), t.Len()
		case !slices.Equal(shape, t.Shape()):
			return d.run(c, c.In)
		}
	}
	if n == 1 {
		scalars = 0
	}
	if n > d.limit || scalars&^d.loop.scalars != 0 {
		return d.run(c, c.In)
	}
	x, y, z := c.In[0].Pointer(), c.In[1].Pointer(), c.In[2].Pointer()
	d.loop.call(d.output(c, shape), x, y, z, n, scalars)
	return nil
}

// suitsRows reports whether rows of the given length are quicker one by one than joined by a sweep.
func suitsRows(length int) bool {
	return length <= directLength && ((length%8 == 0 && length >= 32) || length >= minRun)
}

// rows applies a loop to each row of x with the same y.
type rows struct {
	loop      func(dst, x, y []float32)
	dst, x, y []float32
}

var rowLoop = team.Loop[rows]{Body: func(r *rows, lo, hi int) {
	r.loop(r.dst[lo*len(r.y):hi*len(r.y)], r.x[lo*len(r.y):], r.y)
}}

func (r rows) run(c *op.Call) {
	if count, grain := len(r.x)/len(r.y), team.Grain(len(r.y)/2); count > grain {
		rowLoop.Run(c.Stop(), count, grain, r)
	} else {
		r.loop(r.dst, r.x, r.y)
	}
}
