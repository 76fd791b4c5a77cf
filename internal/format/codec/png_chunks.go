package codec

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"
)

const (
	pngMagic   = "\x89PNG\r\n\x1a\n"
	pngPalette = 3 // the colour type
	pngMaxSide = 1_000_000
	sRGBGamma  = 45455
)

// pngColorTypes holds the colour type of a file with 1 to 4 channels.
var pngColorTypes = []byte{0, 4, 2, 6}

// pngFile is what the chunks of a file say about its pixels.
type pngFile struct {
	width, height int
	depth         int // bits in a sample
	samples       int // in a pixel
	indexed       bool
	interlaced    bool

	palette      []byte
	transparency []byte // the opacities of the palette, or the one colour that is transparent
	gamma        int    // in hundred thousandths, or 0
	significant  int    // the bits that matter in a sample of colour, or 0

	deflated [][]byte // the first run of IDAT chunks
}

// readPNG reads the chunks up to IEND, and ignores what follows.
func readPNG(data []byte) (*pngFile, error) {
	rest, ok := bytes.CutPrefix(data, []byte(pngMagic))
	if !ok {
		return nil, damaged(PNG, "it starts with %q", data[:min(len(data), len(pngMagic))])
	}
	p, pastPixels := &pngFile{}, false
	for {
		if len(rest) < 12 || uint64(binary.BigEndian.Uint32(rest)) > uint64(len(rest)-12) {
			return nil, damaged(PNG, "it is cut short: its %d bytes have no whole IEND chunk", len(data))
		}
		end := 8 + int(binary.BigEndian.Uint32(rest))
		name, body := string(rest[4:8]), rest[8:end]
		sound := crc32.ChecksumIEEE(rest[4:end]) == binary.BigEndian.Uint32(rest[end:])
		rest = rest[end+4:]
		pastPixels = pastPixels || (p.deflated != nil && name != "IDAT")

		var err error
		switch {
		case !isChunkName(name):
			err = damaged(PNG, "%q is not the name of a chunk", name)
		case p.samples == 0 && name != "IHDR" && slices.Contains(pngChunksAfterHeader, name):
			err = damaged(PNG, "chunk %s comes before IHDR", name)
		case name[0] >= 'a':
			if sound && p.deflated == nil {
				p.readAncillary(name, body)
			}
		case name == "IEND" && p.deflated == nil:
			err = damaged(PNG, "it has no IDAT chunk")
		case name == "IEND":
			return p, nil
		case !sound && (name != "PLTE" || p.indexed):
			err = damaged(PNG, "chunk %s has the wrong checksum", name)
		case name == "IHDR":
			err = p.readHeader(body)
		case name == "PLTE":
			err = p.readPalette(body)
		case name != "IDAT":
			err = damaged(PNG, "the critical chunk %s is unknown", name)
		case p.indexed && p.palette == nil:
			err = damaged(PNG, "it has no palette before its pixels")
		case !pastPixels:
			p.deflated = append(p.deflated, body)
		}
		if err != nil {
			return nil, err
		}
	}
}

// pngChunksAfterHeader are the chunks that libpng knows. It lets others, such as Apple's, precede the header.
var pngChunksAfterHeader = []string{
	"PLTE", "IDAT", "IEND", "tRNS", "cHRM", "gAMA", "iCCP", "sBIT", "sRGB", "cICP", "mDCV", "eXIf", "cLLI", "tEXt",
	"zTXt", "iTXt", "bKGD", "hIST", "pHYs", "sPLT", "tIME", "oFFs", "pCAL", "sCAL",
}

// isChunkName reports whether name is all letters, with a capital in third place.
func isChunkName(name string) bool {
	for i := range len(name) {
		if name[i]|0x20 < 'a' || name[i]|0x20 > 'z' {
			return false
		}
	}
	return name[2] <= 'Z'
}

func (p *pngFile) readHeader(body []byte) error {
	if p.samples != 0 || len(body) != 13 {
		return damaged(PNG, "chunk IHDR is repeated or of the wrong length")
	}
	width, height := binary.BigEndian.Uint32(body), binary.BigEndian.Uint32(body[4:])
	if min(width, height) == 0 || max(width, height) > pngMaxSide {
		return damaged(PNG, "it is %d wide and %d high, and each must be from 1 to %d", width, height, pngMaxSide)
	}
	p.width, p.height, p.depth = int(width), int(height), int(body[8])
	p.samples, p.indexed, p.interlaced = slices.Index(pngColorTypes, body[9])+1, body[9] == pngPalette, body[12] == 1
	depths := []int{8, 16}
	if p.indexed {
		p.samples, depths = 1, []int{1, 2, 4, 8}
	} else if p.samples == 1 {
		depths = []int{1, 2, 4, 8, 16}
	}
	switch {
	case p.samples == 0 || !slices.Contains(depths, p.depth):
		return damaged(PNG, "there is no colour type %d of %d bits", body[9], p.depth)
	case body[10] != 0 || body[11] != 0 || body[12] > 1:
		return damaged(PNG, "its methods of compression, filtering and interlacing are %v", body[10:])
	}
	return nil
}

func (p *pngFile) readPalette(body []byte) error {
	usable := p.palette == nil && p.deflated == nil && len(body) <= 3*256 && len(body)%3 == 0
	switch {
	case !p.indexed && (!usable || p.samples < 3 || p.transparency != nil): // It is only a suggestion.
		return nil
	case !usable || len(body) == 0:
		return damaged(PNG, "a palette of %d bytes is malformed, repeated or late", len(body))
	}
	p.palette = body[:min(len(body), 3<<p.depth)]
	return nil
}

// readAncillary reads a chunk that comes before the pixels. One that is malformed, repeated or late has no effect.
func (p *pngFile) readAncillary(name string, body []byte) {
	if name == "tRNS" && p.transparency == nil && len(body) > 0 {
		if (p.indexed && 3*len(body) <= len(p.palette)) || (!p.indexed && p.samples%2 == 1 && len(body) == 2*p.samples) {
			p.transparency = body
		}
	}
	switch {
	case p.palette != nil:
	case name == "gAMA" && len(body) == 4 && body[0] < 0x80 && p.gamma == 0:
		p.gamma = int(binary.BigEndian.Uint32(body))
	case name == "sRGB" && len(body) == 1 && body[0] <= 3:
		p.gamma = sRGBGamma
	case name == "sBIT" && p.samples >= 3 && len(body) == p.samples && p.significant == 0 &&
		slices.Min(body) > 0 && int(slices.Max(body)) <= p.depth:
		p.significant = int(slices.Max(body[:3]))
	}
}
