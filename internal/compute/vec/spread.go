package vec

import "unsafe"

// SpreadSlack is the number of bytes after its result that Spread may overwrite.
const SpreadSlack = 64

// Spread writes each of the count elements at src times times in a row at dst. An element has 1, 2, 4 or 8 bytes. Like
// a [Kernel], it checks nothing.
func Spread(dst, src unsafe.Pointer, size, count, times int) {
	if k := activeOps.spread[size]; k != nil && count > 0 && times > 0 {
		k(dst, src, count, times*size)
	} else {
		spreadPlainly(dst, src, size, count, times)
	}
}

func spreadPlainly(dst, src unsafe.Pointer, size, count, times int) {
	switch size {
	case 1:
		spread[uint8](dst, src, count, times)
	case 2:
		spread[uint16](dst, src, count, times)
	case 4:
		spread[uint32](dst, src, count, times)
	default:
		spread[uint64](dst, src, count, times)
	}
}

func spread[T any](dst, src unsafe.Pointer, count, times int) {
	out := elements[T](dst, count*times)
	for i, v := range elements[T](src, count) {
		row := out[i*times:][:times]
		for j := range row {
			row[j] = v
		}
	}
}
