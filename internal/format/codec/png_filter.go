package codec

import "encoding/binary"

// The filters of rows, which say what each byte is predicted from.
const (
	filterLeft = 1 + iota
	filterAbove
	filterMean
	filterPaeth
)

// unfilter adds the prediction to each byte of a row whose pixels have the given size.
func unfilter(filter byte, row, above []byte, size int) {
	switch {
	case filter == filterAbove:
		addBytes(row, above)
	case size == 1:
		unfilterGrey(filter, row, above)
	case size == 3 && filter != filterPaeth:
		unfilterRGB(filter, row, above)
	default:
		unfilterAny(filter, row, above, size)
	}
}

// unfilterGrey and unfilterRGB keep the pixel to the left in registers, since small pixels would wait for its store.
func unfilterGrey(filter byte, row, above []byte) {
	var left, corner byte
	switch above = above[:len(row)]; filter {
	case filterLeft:
		for i, v := range row {
			left += v
			row[i] = left
		}
	case filterMean:
		for i, v := range row {
			left = v + mean(left, above[i])
			row[i] = left
		}
	case filterPaeth:
		for i, v := range row {
			left, corner = v+byte(paeth(int(left), int(above[i]), int(corner))), above[i]
			row[i] = left
		}
	}
}

func unfilterRGB(filter byte, row, above []byte) {
	var r, g, b byte
	switch above = above[:len(row)]; filter {
	case filterLeft:
		for i := 0; i < len(row)-2; i += 3 {
			r, g, b = row[i]+r, row[i+1]+g, row[i+2]+b
			row[i], row[i+1], row[i+2] = r, g, b
		}
	case filterMean:
		for i := 0; i < len(row)-2; i += 3 {
			r, g, b = row[i]+mean(r, above[i]), row[i+1]+mean(g, above[i+1]), row[i+2]+mean(b, above[i+2])
			row[i], row[i+1], row[i+2] = r, g, b
		}
	}
}

func mean(a, b byte) byte { return byte((uint(a) + uint(b)) / 2) }

func unfilterAny(filter byte, row, above []byte, size int) {
	head, rest := row[:size], row[size:]
	left, up, corner := row[:len(rest)], above[size:][:len(rest)], above[:len(rest)]
	switch filter {
	case filterLeft:
		for i := range rest {
			rest[i] += left[i]
		}
	case filterMean:
		for i := range head {
			head[i] += above[i] / 2
		}
		for i := range rest {
			rest[i] += mean(left[i], up[i])
		}
	case filterPaeth:
		addBytes(head, above)
		for i := range rest {
			rest[i] += byte(paeth(int(left[i]), int(up[i]), int(corner[i])))
		}
	}
}

func addBytes(dst, x []byte) {
	const tops = 0x8080808080808080
	for ; len(dst) >= 8 && len(x) >= 8; dst, x = dst[8:], x[8:] {
		a, b := binary.LittleEndian.Uint64(dst), binary.LittleEndian.Uint64(x)
		binary.LittleEndian.PutUint64(dst, (a&^tops+b&^tops)^(a^b)&tops)
	}
	for i := range dst {
		dst[i] += x[i]
	}
}

// paeth returns the first of three neighbours that is nearest to left+up-corner, in a form that needs no branches.
func paeth(left, up, corner int) int {
	low, high, pivot := min(left, up), max(left, up), 3*corner-left-up
	best := corner
	if high <= pivot {
		best = low
	}
	if pivot <= low {
		best = high
	}
	return best
}
