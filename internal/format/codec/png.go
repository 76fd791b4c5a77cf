package codec

import (
	"cmp"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/scratch"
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
	out := newPicture(dtype, p.height, p.width, channels)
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
	passes, store := adam7, newPNGStore[T](p, channels)
	if !p.interlaced {
		passes = []pngPass{{0, 0, 1, 1}}
	}
	for _, pass := range passes {
		width, height := ints.CeilDiv(max(p.width-pass.x, 0), pass.across), ints.CeilDiv(max(p.height-pass.y, 0), pass.down)
		if width == 0 || height == 0 {
			continue
		}
		if err := stream.readPass(stop, width, height, p.samples*p.depth, func(y int, row []byte) {
			store(out[((pass.y+y*pass.down)*p.width+pass.x)*channels:], pass.across*channels, row, width)
		}); err != nil {
			return err
		}
	}
	return stream.finish(stop)
}

// readPass visits the unfiltered rows of a grid whose pixels have so many bits. It inflates one batch of them while it
// finishes the one before, which gives a second thread work.
func (s *pngStream) readPass(stop team.Stop, width, height, bits int, visit func(y int, row []byte)) error {
	const batchBytes = 48 << 10
	size := 1 + (width*bits+7)/8
	batch := min(ints.CeilDiv(batchBytes, size), height)
	room, buffer := scratch.Get[byte]((2*batch + 1) * size)
	defer buffer.Release()
	rowsFrom := func(y int) []byte { return room[y%(2*batch)*size:][:min(batch, height-y)*size] }
	carried := room[2*batch*size:]
	clear(carried)
	var errs [2]error
	y := -batch
	both := func(task, _ int) {
		if task == 1 {
			rows, above := rowsFrom(y), carried
			s.sum = adler(s.sum, rows)
			for at := y; len(rows) > 0; at, above, rows = at+1, rows[:size], rows[size:] {
				if stop.Check(); rows[0] > filterPaeth {
					errs[0] = damaged(PNG, "row %d has the unknown filter %d", at, rows[0])
					return
				}
				unfilter(rows[0], rows[1:size], above[1:], max(bits/8, 1))
				visit(at, rows[1:size])
			}
			copy(carried, above)
		} else if y+batch < height {
			errs[1] = s.read(stop, rowsFrom(y+batch))
		}
	}
	both(0, 1)
	for y = 0; y < height && cmp.Or(errs[:]...) == nil; y += batch {
		stop.For(2, 1, both)
	}
	return cmp.Or(errs[:]...)
}
