package jpeg

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/runnel-ml/runnel/internal/limit"
)

// The second bytes of markers.
const (
	baselineFrame    = 0xc0
	extendedFrame    = 0xc1
	progressiveFrame = 0xc2
	huffmanTables    = 0xc4
	lastFrame        = 0xcf
	firstRestart     = 0xd0
	lastRestart      = 0xd7
	startOfImage     = 0xd8
	endOfImage       = 0xd9
	startOfScan      = 0xda
	quantTables      = 0xdb
	restartInterval  = 0xdd
	jfifSegment      = 0xe0
	xmpSegment       = 0xe1
	adobeSegment     = 0xee

	endOfData = 0 // stands for a marker where the file stops
)

// maxScans bounds the passes over a picture, each of which a few bytes can ask for. Real files have about ten.
const maxScans = 500

// block is 8 by 8 coefficients in row-major order.
type block [64]int16

// zigzag gives the place in a block of each coefficient in the order of the file. Entries beyond the 64th catch the
// runs of a damaged file.
var zigzag = [80]uint8{
	0, 1, 8, 16, 9, 2, 3, 10, 17, 24, 32, 25, 18, 11, 4, 5,
	12, 19, 26, 33, 40, 48, 41, 34, 27, 20, 13, 6, 7, 14, 21, 28,
	35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23, 30, 37, 44, 51,
	58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63,
	63, 63, 63, 63, 63, 63, 63, 63, 63, 63, 63, 63, 63, 63, 63, 63,
}

type component struct {
	id, table     byte
	h, v          int // its blocks across and down a unit of an interleaved scan
	columns, rows int // the blocks that cover the picture
	stride        int // the blocks in a row, which is padded to whole units
	blocks        []block
	quant         *[64]int32 // fixed by its first scan

	dc, ac    *huffman
	predicted int32
}

type decoder struct {
	data []byte
	at   int

	width, height int
	maxH, maxV    int
	components    []*component
	progressive   bool
	jfif, adobe   bool
	transform     byte // of the Adobe segment

	quants    [4]*[64]int32
	huffmans  [2][4]*huffman
	restart   int
	scan      []byte // the header of the next scan, or nil after the last
	ended     bool   // whether the file has its final marker
	wholeRows int    // how many rows of pixels the file holds in full
}

// nextMarker skips to the next marker and returns it.
func (d *decoder) nextMarker() byte {
	for ; d.at+1 < len(d.data); d.at++ {
		if m := d.data[d.at+1]; d.data[d.at] == 0xff && m != 0 && m != 0xff {
			d.at += 2
			return m
		}
	}
	d.at = len(d.data)
	return endOfData
}

func (d *decoder) readHeader() error {
	if !bytes.HasPrefix(d.data, []byte{0xff, startOfImage}) {
		return damaged("it starts with %q", d.data[:min(len(d.data), 8)])
	}
	d.at = 2
	if err := d.readSegments(); err != nil {
		return err
	}
	if d.scan == nil || d.components == nil {
		return damaged("there is no picture in its %d bytes", len(d.data))
	}
	return nil
}

// readSegments reads up to the coded data of the next scan.
func (d *decoder) readSegments() (err error) {
	for d.scan = nil; d.scan == nil && err == nil; {
		marker := d.nextMarker()
		if firstRestart <= marker && marker <= lastRestart {
			continue
		}
		rest := d.data[d.at:]
		if d.ended = marker == endOfImage; d.ended || len(rest) < 2 || number(rest) > len(rest) {
			return nil
		}
		size := max(number(rest), 2)
		d.at += size
		err = d.readSegment(marker, rest[2:size])
	}
	return err
}

func number(b []byte) int { return int(binary.BigEndian.Uint16(b)) }

func (d *decoder) readSegment(marker byte, body []byte) error {
	switch {
	case marker == startOfScan:
		d.scan = body
	case marker == huffmanTables:
		return d.readHuffmanTables(body)
	case marker == quantTables:
		return d.readQuantTables(body)
	case marker == baselineFrame || marker == extendedFrame || marker == progressiveFrame:
		d.progressive = marker == progressiveFrame
		return d.readFrame(body)
	case baselineFrame < marker && marker <= lastFrame:
		return damaged("marker %#x is for lossless, hierarchical or arithmetic coding, which is not supported", marker)
	case marker == restartInterval && len(body) == 2:
		d.restart = number(body)
	case marker == jfifSegment && bytes.HasPrefix(body, []byte("JFIF\x00")):
		d.jfif = true
	case marker == adobeSegment && len(body) >= 12 && bytes.HasPrefix(body, []byte("Adobe")):
		d.adobe, d.transform = true, body[11]
	}
	return nil
}

func (d *decoder) readFrame(body []byte) error {
	if d.components != nil || len(body) < 6 || len(body) != 6+3*int(body[5]) {
		return damaged("the frame header is repeated or of the wrong length")
	}
	d.height, d.width = number(body[1:]), number(body[3:])
	if n := body[5]; body[0] != 8 || d.height == 0 || d.width == 0 || (n != 1 && n != 3 && n != 4) {
		return damaged("a picture %d wide and %d high with %d channels of %d bits is not supported",
			d.width, d.height, n, body[0])
	}
	for spec := range slices.Chunk(body[6:], 3) {
		c := &component{id: spec[0], h: int(spec[1] >> 4), v: int(spec[1] & 15), table: spec[2]}
		if c.h < 1 || c.h > 4 || c.v < 1 || c.v > 4 || c.table > 3 {
			return damaged("a channel has sampling factors %d and %d, and table %d", c.h, c.v, c.table)
		}
		d.components, d.maxH, d.maxV = append(d.components, c), max(d.maxH, c.h), max(d.maxV, c.v)
	}
	for _, c := range d.components {
		if d.maxH%c.h != 0 || d.maxV%c.v != 0 {
			return damaged("sampling factors %d and %d do not divide %d and %d", c.h, c.v, d.maxH, d.maxV)
		}
		c.columns, c.rows = ceilDiv(d.width*c.h, 8*d.maxH), ceilDiv(d.height*c.v, 8*d.maxV)
		c.stride = ceilDiv(d.width, 8*d.maxH) * c.h
	}
	return nil
}

func (d *decoder) readQuantTables(body []byte) error {
	for len(body) > 0 {
		width, index := int(body[0]>>4)+1, body[0]&15
		if width > 2 || index > 3 || len(body) < 1+64*width {
			return damaged("quantization table %#x is malformed", body[0])
		}
		table := new([64]int32)
		for i, b := range body[1:][:64*width] {
			table[zigzag[i/width]] = table[zigzag[i/width]]<<8 | int32(b)
		}
		d.quants[index], body = table, body[1+64*width:]
	}
	return nil
}

func (d *decoder) readHuffmanTables(body []byte) error {
	for len(body) > 0 {
		class, index := body[0]>>4, body[0]&15
		table, size := newHuffman(body[1:])
		if table == nil || class > 1 || index > 3 {
			return damaged("Huffman table %#x is malformed", body[0])
		}
		d.huffmans[class][index], body = table, body[1+size:]
	}
	return nil
}

// readScans fills the blocks of every component.
func (d *decoder) readScans() error {
	for _, c := range d.components {
		c.blocks = limit.Make[block](c.stride * ceilDiv(d.height, 8*d.maxV) * c.v)
	}
	for range maxScans {
		s, err := d.newScan(d.scan)
		if err != nil {
			return err
		}
		rows := s.run()
		if !d.progressive && len(s.components) == len(d.components) {
			d.wholeRows = rows
			return nil
		}
		if err := d.readSegments(); err != nil || d.scan == nil {
			if d.ended {
				d.wholeRows = d.height
			}
			return err
		}
	}
	return damaged("it has more than %d scans", maxScans)
}
