package codec

import (
	"encoding/binary"
	"errors"
	"image"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
)

// DecodeGIF returns the frames of an animation, or only the first, as uint8 [frames, height, width, 3]. As in
// TensorFlow, the canvas has the size of the largest frame, starts black, and is never cleared, and the frames end
// where the file is cut short or damaged.
func DecodeGIF(stop team.Stop, data []byte, allFrames bool) (dense.Tensor, error) {
	const screenSize = 13
	r := gifReader{stop: stop, rest: data}
	if screen := r.take(screenSize); !r.cut {
		r.palette = r.readPalette(screen[10])
	}
	var frames []gifFrame
	var canvas image.Point
	for {
		stop.Check()
		frame, err := r.next()
		if err != nil && frames == nil {
			return dense.Tensor{}, damaged(GIF, "%w", err)
		} else if err != nil {
			break
		}
		canvas = image.Pt(max(canvas.X, frame.area.Dx()), max(canvas.Y, frame.area.Dy()))
		if allFrames || frames == nil {
			frames = append(frames, frame)
		}
		if float64(len(frames))*float64(canvas.X)*float64(canvas.Y) >= maxPixels {
			return dense.Tensor{}, status.Invalidf("a GIF of %d frames %d wide and %d high is too large",
				len(frames), canvas.X, canvas.Y)
		}
		if _, err := dense.CheckShape(dense.Uint8, []int{len(frames), canvas.Y, canvas.X, 3}); err != nil {
			return dense.Tensor{}, err
		}
	}
	out := dense.New(dense.Uint8, len(frames), canvas.Y, canvas.X, 3)
	for i, frame := range frames {
		if stop.Check(); i > 0 {
			copy(out.Row(i).Bytes(), out.Row(i-1).Bytes())
		}
		if err := frame.draw(out.Row(i).Bytes(), canvas); err != nil {
			return dense.Tensor{}, damaged(GIF, "frame %d: %w", i, err)
		}
	}
	return out, nil
}

type gifFrame struct {
	area        image.Rectangle
	interlaced  bool
	palette     []byte
	transparent int // an index, or -1
	indices     []byte
}

// draw paints the part of the frame that lies on the canvas.
func (f *gifFrame) draw(pixels []byte, canvas image.Point) error {
	if f.palette == nil {
		return errors.New("it has no palette")
	}
	passes := [][2]int{{0, 1}} // the first row, and the distance to the next
	if f.interlaced {
		passes = [][2]int{{0, 8}, {4, 8}, {2, 4}, {1, 2}}
	}
	rest, shown := f.indices, min(f.area.Max.X, canvas.X)-f.area.Min.X
	for _, pass := range passes {
		for y := f.area.Min.Y + pass[0]; y < f.area.Max.Y; y, rest = y+pass[1], rest[f.area.Dx():] {
			if y >= canvas.Y || shown <= 0 {
				continue
			}
			row := pixels[3*(y*canvas.X+f.area.Min.X):]
			for x, index := range rest[:shown] {
				switch at := 3 * int(index); {
				case int(index) == f.transparent:
				case at >= len(f.palette):
					return status.Invalidf("colour %d is not in its palette of %d", index, len(f.palette)/3)
				default:
					*(*[3]byte)(row[3*x:]) = [3]byte(f.palette[at:])
				}
			}
		}
	}
	return nil
}

type gifReader struct {
	stop    team.Stop
	rest    []byte
	cut     bool // whether more was taken than the file has
	palette []byte
	coded   []byte // kept for its memory
	lzw     lzw
}

// take returns the next n bytes, or zeros if there are fewer.
func (r *gifReader) take(n int) (taken []byte) {
	if n > len(r.rest) {
		r.rest, r.cut = nil, true
		return make([]byte, n)
	}
	taken, r.rest = r.rest[:n], r.rest[n:]
	return taken
}

// block returns the next block of a list, or nothing at the end of the list or of the file.
func (r *gifReader) block() []byte {
	if block := r.take(int(r.take(1)[0])); !r.cut {
		return block
	}
	return nil
}

func (r *gifReader) readPalette(flags byte) []byte {
	if flags&0x80 == 0 {
		return nil
	}
	return r.take(3 << (flags&7 + 1))
}

var errCutShort = errors.New("it is cut short")

// next returns the next frame, or why there is none.
func (r *gifReader) next() (gifFrame, error) {
	const graphicControl = 0xf9
	var control []byte // the first counts
	for {
		switch kind := r.take(1)[0]; {
		case r.cut:
			return gifFrame{}, errCutShort
		case kind == ',':
			return r.readFrame(control)
		case kind != '!':
			return gifFrame{}, status.Invalidf("it has the byte %q in place of a frame", kind)
		}
		label, block := r.take(1)[0], r.block()
		if label == graphicControl && len(control) == 0 {
			control = block
		}
		for len(block) > 0 {
			block = r.block()
		}
	}
}

func (r *gifReader) readFrame(control []byte) (gifFrame, error) {
	header := r.take(9)
	field := func(i int) int { return int(binary.LittleEndian.Uint16(header[2*i:])) }
	f := gifFrame{
		area:       image.Rect(field(0), field(1), field(0)+field(2), field(1)+field(3)),
		interlaced: header[8]&0x40 != 0, palette: r.readPalette(header[8]), transparent: -1,
	}
	if f.palette == nil {
		f.palette = r.palette
	}
	if len(control) == 4 && control[0]&1 != 0 {
		f.transparent = int(control[3])
	}
	bits, pixels := r.take(1)[0], int64(field(2))*int64(field(3))
	r.coded = r.coded[:0]
	for block := r.block(); len(block) > 0; block = r.block() {
		r.coded = append(r.coded, block...)
	}
	if r.cut {
		return f, errCutShort
	}
	if bits > 8 || pixels == 0 || pixels >= maxPixels {
		return f, status.Invalidf("a frame is %d wide and %d high, with indices of %d bits", field(2), field(3), bits)
	}
	var err error
	f.indices, err = r.lzw.expand(r.stop, r.coded, uint(bits), int(pixels))
	return f, err
}
