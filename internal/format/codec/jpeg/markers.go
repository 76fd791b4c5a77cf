package jpeg

import (
	"bytes"
	"encoding/binary"
	"slices"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/compute/dct"
)

// The second bytes of markers.
const (
	temporary        = 0x01
	baselineFrame    = 0xc0
	progressiveFrame = 0xc2
	huffmanTables    = 0xc4
	conditioning     = 0xcc
	firstRestart     = 0xd0
	lastRestart      = 0xd7
	startOfImage     = 0xd8
	endOfImage       = 0xd9
	startOfScan      = 0xda
	quantTables      = 0xdb
	numberOfLines    = 0xdc
	restartInterval  = 0xdd
	jfifSegment      = 0xe0
	xmpSegment       = 0xe1
	adobeSegment     = 0xee
	lastApplication  = 0xef
	comment          = 0xfe

	// The marker of a frame is baselineFrame plus one of four processes, and this bit for arithmetic coding.
	progressive, lossless = 2, 3
	arithmeticBit         = 8
)

// maxSide is libjpeg's bound on the width and the height.
const maxSide = 65500

type block = dct.Block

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
	h, v          int               // its blocks across and down a unit of an interleaved scan
	columns, rows int               // the blocks that cover the picture
	stride        int               // the blocks in a row, which is padded to whole units
	blocks        [][]block         // by row, which is nil until it is written
	masks         [][]uint64        // likewise, for the progressive scans of Huffman codes
	borrowed      []*scratch.Buffer // holds those rows
	scans         int               // that it is a member of, so far
	quant         *[64]int32        // fixed by its first scan

	lacks, lacked precision // after its last scan, and before it
}

// blockRow returns a row of blocks to write to. A few bytes can declare gigabytes of them, which in one piece would take
// seconds to clear, with no stop between.
func (c *component) blockRow(y int) []block {
	if c.blocks[y] == nil {
		c.blocks[y] = borrowRow[block](c)
	}
	return c.blocks[y]
}

func (c *component) maskRow(y int) []uint64 {
	if c.masks == nil {
		c.masks = make([][]uint64, len(c.blocks))
	}
	if c.masks[y] == nil {
		c.masks[y] = borrowRow[uint64](c)
	}
	return c.masks[y]
}

// borrowRow returns a zero for each block in a row.
func borrowRow[T block | uint64](c *component) []T {
	words, buffer := scratch.Get[uint64](c.stride * int(unsafe.Sizeof(*new(T))) / 8)
	clear(words)
	c.borrowed = append(c.borrowed, buffer)
	return unsafe.Slice((*T)(unsafe.Pointer(&words[0])), c.stride)
}

// admit makes the lists of rows, and refuses at once what could never be filled.
func (f *frame) admit() {
	for _, c := range f.components {
		c.blocks = make([][]block, f.bands()*c.v)
		limit.Block(len(c.blocks)*c.stride, int(unsafe.Sizeof(block{})))
	}
}

// release gives back the memory of the blocks.
func (f *frame) release() {
	for _, c := range f.components {
		for _, buffer := range c.borrowed {
			buffer.Release()
		}
	}
}

var emptyBlock block

// blockAt returns a block to read.
func (c *component) blockAt(x, y int) *block {
	if c.blocks[y] == nil {
		return &emptyBlock
	}
	return &c.blocks[y][x]
}

// frame is the layout of a picture in blocks.
type frame struct {
	width, height int
	maxH, maxV    int
	components    []*component
}

// layOut completes the frame and its components from their sampling factors.
func (f *frame) layOut() {
	for _, c := range f.components {
		f.maxH, f.maxV = max(f.maxH, c.h), max(f.maxV, c.v)
	}
	for _, c := range f.components {
		c.columns, c.rows = ints.CeilDiv(f.width*c.h, 8*f.maxH), ints.CeilDiv(f.height*c.v, 8*f.maxV)
		c.stride = ints.CeilDiv(f.width, 8*f.maxH) * c.h
	}
}

// bands returns the number of rows of units in an interleaved scan.
func (f *frame) bands() int { return ints.CeilDiv(f.height, 8*f.maxV) }

type decoder struct {
	source
	frame
	process, bits byte
	arithmetic    bool
	jfif, adobe   bool
	transform     byte // of the Adobe segment

	quants     [4]*[64]int32
	huffmans   [2][16][]byte // by class and index, as the file has them
	conditions [2][16]byte   // likewise, for arithmetic coding
	interval   int           // the units between restart markers, or 0

	room []byte // for the plain form of all the coded data

	scan     *scan // the next one, or nil after the last
	scans    int   // how many have been decoded
	finished bool  // whether the final marker has been read
	lastBand int   // the last band for which the last scan had data
}

// newDecoder reads a file up to the coded data of its first scan.
func newDecoder(data []byte, recover bool) (*decoder, error) {
	if !bytes.HasPrefix(data, []byte{0xff, startOfImage}) {
		return nil, damaged("it starts with %q", data[:min(len(data), 8)])
	}
	d := &decoder{source: source{data: data, at: 2, checkpoint: 2, recover: recover}}
	for i := range d.conditions[0] {
		d.conditions[0][i], d.conditions[1][i] = 0x10, 5
	}
	if err := d.readSegments(); err != nil {
		return nil, err
	}
	if d.scan == nil {
		return nil, damaged("there is no picture in its %d bytes", len(data))
	}
	return d, nil
}

// readSegments reads up to the coded data of the next scan, or to the end.
func (d *decoder) readSegments() (err error) {
	for d.scan = nil; d.scan == nil && err == nil; {
		marker := d.findMarker()
		switch d.marker = 0; {
		case marker == endOfImage || d.ending != unended:
			d.finished = true
			return nil
		case marker == temporary || (firstRestart <= marker && marker <= lastRestart):
		case marker == comment || marker == numberOfLines || (jfifSegment <= marker && marker <= lastApplication):
			d.readApplication(marker)
		case marker == startOfScan || marker == huffmanTables || marker == conditioning || marker == quantTables ||
			marker == restartInterval || marker&^(arithmeticBit|3) == baselineFrame && marker != 0xc8:
			err = d.readSegment(marker)
		default:
			err = damaged("marker %#x is unknown, out of place, or for hierarchical coding", marker)
		}
	}
	return err
}

func number(b []byte) int { return int(binary.BigEndian.Uint16(b)) }

// readApplication skips a segment, and notes what its start says of the colours.
func (d *decoder) readApplication(marker byte) {
	size, start := max(number(d.take(2))-2, 0), []byte(nil)
	if marker == jfifSegment || marker == adobeSegment {
		start = d.take(min(size, 14))
	}
	switch d.skip(size - len(start)); {
	case d.scans > 0:
	case marker == jfifSegment && len(start) == 14 && bytes.HasPrefix(start, []byte("JFIF\x00")):
		d.jfif = true
	case marker == adobeSegment && len(start) >= 12 && bytes.HasPrefix(start, []byte("Adobe")):
		d.adobe, d.transform = true, start[11]
	}
}

func (d *decoder) readSegment(marker byte) error {
	size := number(d.take(2))
	body := d.take(max(size-2, 0))
	if d.commit(); size < 2 || d.ending != unended {
		return damaged("segment %#x is cut short", marker)
	}
	switch marker {
	case startOfScan:
		return d.readScanHeader(body)
	case huffmanTables:
		return d.readHuffmanTables(body)
	case conditioning:
		return d.readConditions(body)
	case quantTables:
		return d.readQuantTables(body)
	case restartInterval:
		if len(body) != 2 {
			return damaged("a restart interval has %d bytes", len(body))
		}
		d.interval = number(body)
		return nil
	}
	d.process, d.arithmetic = marker&3, marker&arithmeticBit != 0
	return d.readFrame(body)
}

func (d *decoder) readFrame(body []byte) error {
	if d.components != nil || len(body) < 6 || len(body) != 6+3*int(body[5]) {
		return damaged("the frame header is repeated or of the wrong length")
	}
	d.bits, d.height, d.width = body[0], number(body[1:]), number(body[3:])
	if n := body[5]; min(d.height, d.width) == 0 || max(d.height, d.width) > maxSide || n == 0 || n > 10 ||
		(d.bits != 8 && d.bits != 12 && d.process != lossless) {
		return damaged("it is %d wide and %d high, with %d channels of %d bits", d.width, d.height, n, d.bits)
	}
	for spec := range slices.Chunk(body[6:], 3) {
		c := &component{id: spec[0], h: int(spec[1] >> 4), v: int(spec[1] & 15), table: spec[2], lacks: nothingKnown}
		if c.h < 1 || c.h > 4 || c.v < 1 || c.v > 4 {
			return damaged("a channel has sampling factors %d and %d", c.h, c.v)
		}
		d.components = append(d.components, c)
	}
	d.layOut()
	return nil
}

func (d *decoder) readScanHeader(body []byte) error {
	if len(body) < 6 || body[0] > 4 || len(body) != 4+2*int(body[0]) {
		return damaged("a scan header has %d bytes", len(body))
	}
	end := body[len(body)-3:]
	s := &scan{first: uint(end[0]), last: uint(end[1]), before: uint(end[2] >> 4), shift: uint(end[2] & 15)}
	for spec := range slices.Chunk(body[1:len(body)-3], 2) {
		// libjpeg looks for the nth channel of a scan from the nth of the frame on, so it may take repeated names.
		later := d.components[len(s.members):]
		i := slices.IndexFunc(later, func(c *component) bool { return c.id == spec[0] })
		if i < 0 || slices.ContainsFunc(s.members, func(m member) bool { return m.component == later[i] }) {
			return damaged("a scan names channel %d, which is unknown or out of order", spec[0])
		}
		s.members = append(s.members, member{later[i], [2]byte{spec[1] >> 4, spec[1] & 15}})
	}
	d.scan = s
	return nil
}

func (d *decoder) readQuantTables(body []byte) error {
	for len(body) > 0 {
		width, index := min(int(body[0]>>4), 1)+1, body[0]&15
		if index > 3 || len(body) < 1+64*width {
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

// readHuffmanTables leaves the checking of each code to the scans that use it.
func (d *decoder) readHuffmanTables(body []byte) error {
	for len(body) > 0 {
		class, index, symbols := body[0]>>4, body[0]&15, 0
		for _, count := range body[1:min(17, len(body))] {
			symbols += int(count)
		}
		if class > 1 || index > 3 || symbols > 256 || 17+symbols > len(body) {
			return damaged("Huffman table %#x is malformed", body[0])
		}
		d.huffmans[class][index], body = body[1:17+symbols], body[17+symbols:]
	}
	return nil
}

func (d *decoder) readConditions(body []byte) error {
	for spec := range slices.Chunk(body, 2) {
		class, index := spec[0]>>4, spec[0]&15
		if len(spec) < 2 || class > 1 || (class == 0 && spec[1]&15 > spec[1]>>4) {
			return damaged("conditioning table %#x is malformed", spec[0])
		}
		d.conditions[class][index] = spec[1]
	}
	return nil
}
