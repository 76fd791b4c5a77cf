package loop

import (
	"sync"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/op"
)

// Conversion returns the loop that converts between two dtypes that are not boxed.
func Conversion(to, from dense.DType) Loop {
	return Loop{dtype: from, width: to.Size(), cost: 1, run: func(dst, x, _, _ unsafe.Pointer, n int, _ vec.Scalars) {
		dense.ConvertAt(dst, x, to, from, n)
	}}
}

// A stage holds a block of each operand of a loop, and of its result, in the first cache.
type stage [4][stageBytes]byte

const stageBytes = 4096

var stages = sync.Pool{New: func() any { return new(stage) }}

// After returns a conversion l of the results of first, a unary loop that keeps its dtype.
func (l Loop) After(first Loop) Loop {
	both, size, block := first, l.dtype.Size(), stageBytes/l.dtype.Size()
	both.cost, both.width, both.scalars, both.one = first.cost+l.cost, l.width, 0, nil
	both.run = func(dst, x, _, _ unsafe.Pointer, n int, _ vec.Scalars) {
		room := stages.Get().(*stage)
		for done, middle := 0, unsafe.Pointer(room); done < n; done += block {
			first.run(middle, unsafe.Add(x, done*size), nil, nil, min(block, n-done), 0)
			l.run(unsafe.Add(dst, done*l.width), middle, nil, nil, min(block, n-done), 0)
		}
		stages.Put(room)
	}
	return both
}

// ComparingParts is Partwise for OpEqual and OpNotEqual, which give one bool for both parts.
func ComparingParts(o vec.Op) Loop {
	return Loop{find: func(dtype dense.DType) *Loop {
		l := Partwise(o).find(dtype)
		if l == nil {
			return nil
		}
		parts, pairs, alike := l.run, o.Kernel(dense.Uint16), [2]bool{o == vec.OpEqual, o == vec.OpEqual}
		l.run = func(dst, x, y, _ unsafe.Pointer, n int, _ vec.Scalars) {
			const block = stageBytes / 2
			room := stages.Get().(*stage)
			for done := 0; done < n; done += block {
				count, offset := min(block, n-done), done*dtype.Size()
				parts(unsafe.Pointer(room), unsafe.Add(x, offset), unsafe.Add(y, offset), nil, count, 0)
				pairs(unsafe.Add(dst, done), unsafe.Pointer(room), unsafe.Pointer(&alike), nil, count, 0b10)
			}
			stages.Put(room)
		}
		return l
	}}
}

// narrowed returns the loop for n, given that l is the loop for its widened form. It converts block by block.
func (l *Loop) narrowed(n, wide *op.Node) *Loop {
	from, to, result, wideResult := n.InTypes, wide.InTypes, n.OutTypes[0], wide.OutTypes[0]
	block := stageBytes / max(l.dtype.Size(), wideResult.Size())
	narrow := &Loop{dtype: from[len(from)-1], cost: l.cost + 2, scalars: l.scalars}
	narrow.run = func(dst, x, y, z unsafe.Pointer, n int, scalars vec.Scalars) {
		room, operands := stages.Get().(*stage), [3]unsafe.Pointer{x, y, z}
		for done := 0; done < n; done += block {
			var at [3]unsafe.Pointer
			count := min(block, n-done)
			for i, dtype := range from {
				at[i] = unsafe.Pointer(&room[i])
				if scalars>>i&1 == 0 {
					dense.ConvertAt(at[i], unsafe.Add(operands[i], done*dtype.Size()), to[i], dtype, count)
				} else if done == 0 {
					dense.ConvertAt(at[i], operands[i], to[i], dtype, 1)
				}
			}
			out := unsafe.Add(dst, done*result.Size())
			if result == wideResult {
				l.call(out, at[0], at[1], at[2], count, scalars)
				continue
			}
			results := unsafe.Pointer(&room[len(room)-1])
			l.call(results, at[0], at[1], at[2], count, scalars)
			dense.ConvertAt(out, results, result, wideResult, count)
		}
		stages.Put(room)
	}
	if l.check != nil {
		narrow.check = func(y dense.Tensor) error { return l.check(y.As(l.dtype)) }
	}
	return narrow
}
