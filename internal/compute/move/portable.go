package move

import "unsafe"

var portable = kernels{
	copyRows: copyRowsPortable,
	fillRows: [...]rowsKernel{
		fillRowsPortable[[1]byte], fillRowsPortable[[2]byte], fillRowsPortable[[4]byte], fillRowsPortable[[8]byte],
		fillRowsPortable[[16]byte],
	},
	gatherRows: func(rows, table *byte, indices *int64, step, count, size, limit, _ int) int {
		return indexedPortable(rows, table, unsafe.Slice(indices, count), step, size, limit, false)
	},
	scatterRows: func(rows, table *byte, indices *int64, step, count, size, limit, _ int) int {
		return indexedPortable(rows, table, unsafe.Slice(indices, count), step, size, limit, true)
	},
	transposers: []transposer{{portableBand, [...]bandKernel{
		transposePortable[[1]byte], transposePortable[[2]byte], transposePortable[[4]byte], transposePortable[[8]byte],
		transposePortable[[16]byte],
	}}},
}

const portableBand = 16

func as[T any](p *byte) *T { return (*T)(unsafe.Pointer(p)) }

func copyRowsPortable(dst, src *byte, dstStep, srcStep, count, size int) {
	switch size {
	case 1:
		copyEach[[1]byte](dst, src, dstStep, srcStep, count)
	case 2:
		copyEach[[2]byte](dst, src, dstStep, srcStep, count)
	case 4:
		copyEach[[4]byte](dst, src, dstStep, srcStep, count)
	case 8:
		copyEach[[8]byte](dst, src, dstStep, srcStep, count)
	default:
		for i := range count {
			copy(unsafe.Slice(add(dst, i*dstStep), size), unsafe.Slice(add(src, i*srcStep), size))
		}
	}
}

func copyEach[T any](dst, src *byte, dstStep, srcStep, count int) {
	for i := range count {
		*as[T](add(dst, i*dstStep)) = *as[T](add(src, i*srcStep))
	}
}

func fillRowsPortable[T any](dst, src *byte, dstStep, srcStep, count, size int) {
	for i := range count {
		value := *as[T](add(src, i*srcStep))
		row := unsafe.Slice(as[T](add(dst, i*dstStep)), size/int(unsafe.Sizeof(value)))
		for j := range row {
			row[j] = value
		}
	}
}

func indexedPortable(rows, table *byte, indices []int64, step, size, limit int, toTable bool) (left int) {
	for i, index := range indices {
		if uint64(index) >= uint64(limit) {
			return len(indices) - i
		}
		dst, src := add(rows, i*step), add(table, int(index)*size)
		if toTable {
			dst, src = src, dst
		}
		if size == 4 {
			*as[[4]byte](dst) = *as[[4]byte](src)
		} else {
			copy(unsafe.Slice(dst, size), unsafe.Slice(src, size))
		}
	}
	return 0
}

func transposePortable[T any](dst, src *byte, dstStep, srcStep, count int) {
	size := int(unsafe.Sizeof(*as[T](src)))
	for r := range portableBand / size {
		copyEach[T](add(dst, r*size), add(src, r*srcStep), dstStep, size, 16*count/size)
	}
}
