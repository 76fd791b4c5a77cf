package jpeg

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/dct"
)

// Encoding is the choices for writing a file.
type Encoding struct {
	Quality            int  // from 0 to 100
	FullChroma         bool // keep chroma at full resolution rather than half
	Progressive        bool
	Optimize           bool // fit the Huffman codes to the picture, as a progressive file always does
	PerCentimetre      bool // densities are not per inch
	XDensity, YDensity int
	XMP                string
}

const xmpPrefix = "http://ns.adobe.com/xap/1.0/\x00"

// Encode returns a JPEG of uint8 pixels [height, width, 1 or 3].
func Encode(stop team.Stop, pixels dense.Tensor, e Encoding) ([]byte, error) {
	if pixels.Rank() != 3 || (pixels.Dim(2) != 1 && pixels.Dim(2) != 3) || pixels.Len() == 0 ||
		max(pixels.Dim(0), pixels.Dim(1)) > maxSide {
		return nil, status.Invalidf("a JPEG has 1 to %d rows and columns and 1 or 3 channels, not the shape %s",
			maxSide, dense.FormatShape(pixels.Shape()))
	}
	if e.Quality < 0 || e.Quality > 100 {
		return nil, status.Invalidf("quality is %d, and must be from 0 to 100", e.Quality)
	}
	if len(xmpPrefix)+len(e.XMP)+2 > math.MaxUint16 {
		return nil, status.Invalidf("%d bytes of XMP metadata do not fit in a JPEG segment", len(e.XMP))
	}
	jfif := []byte("JFIF\x00\x01\x01\x01")
	if e.PerCentimetre {
		jfif[len(jfif)-1] = 2
	}
	jfif = binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(jfif, uint16(e.XDensity)), uint16(e.YDensity))
	file := appendSegment([]byte{0xff, startOfImage}, jfifSegment, append(jfif, 0, 0))
	if e.XMP != "" {
		file = appendSegment(file, xmpSegment, []byte(xmpPrefix+e.XMP))
	}

	f := newFrame(pixels, e)
	f.admit()
	defer f.release()
	for i, c := range f.components {
		f.analyse(stop, c, pixels.Bytes(), i)
	}
	file = slices.Grow(f.appendHeader(file, e.Progressive), pixels.Len()/8)
	w := &scanWriter{file: file, fitted: e.Optimize || e.Progressive, order: allFileOrder()}
	for _, s := range f.script(e.Progressive) {
		w.write(stop, f, s)
	}
	return append(w.file, 0xff, endOfImage), nil
}

func appendSegment(file []byte, marker byte, body []byte) []byte {
	return append(binary.BigEndian.AppendUint16(append(file, 0xff, marker), uint16(len(body)+2)), body...)
}

func newFrame(pixels dense.Tensor, e Encoding) *frame {
	f := &frame{width: pixels.Dim(1), height: pixels.Dim(0)}
	percent := int32(200 - 2*e.Quality)
	if e.Quality < 50 {
		percent = int32(5000 / max(e.Quality, 1))
	}
	for i := range pixels.Dim(2) {
		c := &component{id: byte(i + 1), table: byte(min(i, 1)), h: 1, v: 1, quant: new([64]int32)}
		if i == 0 && pixels.Dim(2) == 3 && !e.FullChroma {
			c.h, c.v = 2, 2
		}
		for k, q := range typicalQuants[c.table] {
			c.quant[k] = max(1, min((int32(q)*percent+50)/100, 255))
		}
		f.components = append(f.components, c)
	}
	f.layOut()
	return f
}

// analyse fills the blocks of a component. The picture's last row and column stand for those beyond them.
func (f *frame) analyse(stop team.Stop, c *component, pixels []byte, index int) {
	for y := range c.blocks {
		c.blockRow(y)
	}
	forward := dct.NewForward(c.quant)
	channels, shrink, stride := len(f.components), f.maxH/c.h, 8*c.columns
	readRow := func(dst []byte, y int) {
		row := pixels[min(y, f.height-1)*f.width*channels:][:f.width*channels]
		if channels == 1 {
			copy(dst, row)
		} else {
			dct.FromRGB(dst[:f.width], row, index)
		}
		for x := f.width; x < len(dst); x++ {
			dst[x] = dst[x-1]
		}
	}
	stop.For(c.rows, team.Grain(32*c.columns), func(lo, hi int) {
		samples, upper, lower := make([]byte, 8*stride), make([]byte, 2*stride), make([]byte, 2*stride)
		for row := lo; row < hi; row++ {
			for i := range 8 {
				dst, y := samples[i*stride:][:stride], min(8*row+i, (f.height-1)/shrink)
				if shrink == 1 {
					readRow(dst, y)
					continue
				}
				readRow(upper, 2*y)
				readRow(lower, 2*y+1)
				dct.Halve(dst, upper, lower)
			}
			forward.Row(c.blocks[row][:c.columns], samples, stride)
		}
	})
	for y, blocks := range c.blocks { // A block that only pads a unit has the mean of the one that is coded before it.
		for x := range blocks {
			if y >= c.rows {
				blocks[x][0] = c.blocks[y-1][x/c.h*c.h+c.h-1][0]
			} else if x >= c.columns {
				blocks[x][0] = blocks[x-1][0]
			}
		}
	}
}

func (f *frame) appendHeader(file []byte, isProgressive bool) []byte {
	header := binary.BigEndian.AppendUint32([]byte{8}, uint32(f.height)<<16|uint32(f.width))
	header = append(header, byte(len(f.components)))
	for i, c := range f.components {
		if header = append(header, c.id, byte(c.h<<4|c.v), c.table); i == int(c.table) {
			table := []byte{c.table}
			for _, at := range zigzag[:64] {
				table = append(table, byte(c.quant[at]))
			}
			file = appendSegment(file, quantTables, table)
		}
	}
	if isProgressive {
		return appendSegment(file, progressiveFrame, header)
	}
	return appendSegment(file, baselineFrame, header)
}

// script returns the scans to write. Those of a progressive file are libjpeg's usual ones.
func (f *frame) script(isProgressive bool) (scans []*scan) {
	var all []member
	for _, c := range f.components {
		all = append(all, member{c, [2]byte{c.table, c.table}})
	}
	if !isProgressive {
		return []*scan{{members: all, last: 63}}
	}
	colours := func(before, shift uint) {
		for i := len(all) - 1; i > 0; i-- {
			scans = append(scans, &scan{all[i : i+1], 1, 63, before, shift})
		}
	}
	scans = append(scans, &scan{all, 0, 0, 0, 1}, &scan{all[:1], 1, 5, 0, 2})
	colours(0, 1)
	scans = append(scans, &scan{all[:1], 6, 63, 0, 2}, &scan{all[:1], 1, 63, 2, 1}, &scan{all, 0, 0, 1, 0})
	colours(1, 0)
	return append(scans, &scan{all[:1], 1, 63, 1, 0})
}
