package codec

import (
	"encoding/binary"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/team"
)

// Deflate shrinks data by at most 1032 times, and a pixel takes at least a bit.
const pngPixelsPerByte = 8 * 1032

// DecodePNG returns a picture as uint8 or uint16 [height, width, channels]. Channels is 1 to 4, or 0 for the file's.
func DecodePNG(stop team.Stop, data []byte, channels int, dtype dense.DType) (dense.Tensor, error) {
	p, err := readPNG(data)
	if err != nil {
		return dense.Tensor{}, err
	}
	if err := checkSize(PNG, p.width, p.height, len(data), pngPixelsPerByte); err != nil {
		return dense.Tensor{}, err
	}
	if channels == 0 {
		channels = p.channels()
	}
	if _, err := dense.Admit(dtype, []int{p.height, p.width, channels}); err != nil {
		return dense.Tensor{}, err
	}
	out := (*dense.Pool)(nil).Claim(dtype, []int{p.height, p.width, channels})
	if dtype == dense.Uint8 {
		err = readPNGRows(stop, p, dense.Data[uint8](out), channels)
	} else {
		err = readPNGRows(stop, p, dense.Data[uint16](out), channels)
	}
	if err != nil {
		return dense.Tensor{}, err
	}
	return out, nil
}

func (p *pngFile) channels() int {
	switch {
	case !p.indexed:
		return p.samples
	case p.transparency != nil:
		return 4
	}
	return 3
}

// pngPass is a grid of pixels: its first one, and the distances to the next.
type pngPass struct{ x, y, across, down int }

var adam7 = []pngPass{{0, 0, 8, 8}, {4, 0, 8, 8}, {0, 4, 4, 8}, {2, 0, 4, 4}, {0, 2, 2, 4}, {1, 0, 2, 2}, {0, 1, 1, 2}}

func readPNGRows[T uint8 | uint16](stop team.Stop, p *pngFile, out []T, channels int) error {
	stream, err := openPNGStream(p.deflated)
	if err != nil {
		return err
	}
	defer stream.close()
	passes, bits, store := adam7, p.samples*p.depth, newPNGStore[T](p, channels)
	if !p.interlaced {
		passes = []pngPass{{0, 0, 1, 1}}
	}
	for _, pass := range passes {
		width := (p.width - pass.x + pass.across - 1) / pass.across
		size := 1 + (width*bits+7)/8
		rows := limit.Make[byte](2 * size)
		row, above := rows[:size], rows[size:]
		for y := pass.y; y < p.height && width > 0; y += pass.down {
			stop.Check()
			if err := stream.read(row); err != nil {
				return err
			}
			if row[0] > filterPaeth {
				return damaged(PNG, "row %d has the unknown filter %d", y, row[0])
			}
			unfilter(row[0], row[1:], above[1:], max(bits/8, 1))
			store(out[(y*p.width+pass.x)*channels:], pass.across*channels, row[1:], width)
			row, above = above, row
		}
	}
	return stream.finish(stop)
}

// The filters of rows, which say what each byte is predicted from.
const (
	filterLeft = 1 + iota
	filterAbove
	filterMean
	filterPaeth
)

// unfilter adds the prediction to each byte of a row whose pixels have the given size.
func unfilter(filter byte, row, above []byte, size int) {
	head, rest := row[:size], row[size:]
	left, up, corner := row[:len(rest)], above[size:][:len(rest)], above[:len(rest)]
	switch filter {
	case filterLeft:
		for i := range rest {
			rest[i] += left[i]
		}
	case filterAbove:
		addBytes(row, above)
	case filterMean:
		for i := range head {
			head[i] += above[i] / 2
		}
		for i := range rest {
			rest[i] += byte((uint(left[i]) + uint(up[i])) / 2)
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
