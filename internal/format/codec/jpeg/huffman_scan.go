package jpeg

import "slices"

// huffmanScan decodes the blocks of a Huffman-coded scan.
type huffmanScan struct {
	bitReader
	scan
	codes       [4][2]*huffman // by member and class
	predicted   [4]int32
	emptyBlocks int32 // how many more blocks have no new coefficients
	eagerAbove  int   // the bytes that must be left for libjpeg to read eagerly, or 0 if it never does
}

func (d *decoder) newHuffmanScan(s *scan) (entropyDecoder, error) {
	h := &huffmanScan{bitReader: bitReader{source: &d.source}, scan: *s}
	for i, m := range s.members {
		for class, index := range m.tables {
			if !s.needs(class) {
				continue
			}
			spec := d.huffmans[class][index]
			if spec == nil && index < 2 && d.process != progressive {
				spec = typicalHuffmans[class][index]
			}
			if spec == nil {
				return nil, damaged("a Huffman table of channel %d is missing", m.id)
			}
			if h.codes[i][class] = newHuffman(spec); h.codes[i][class] == nil ||
				(class == 0 && slices.ContainsFunc(spec[16:], func(bits byte) bool { return bits > 15 })) {
				return nil, damaged("a Huffman table of channel %d is malformed", m.id)
			}
		}
	}
	if d.process != progressive && d.interval == 0 {
		h.eagerAbove = 512 * s.blocksInUnit()
	}
	return h, nil
}

func (s *huffmanScan) restart() {
	starved := s.starved() && s.marker != 0
	s.bitReader, s.emptyBlocks, s.predicted = bitReader{source: s.source}, 0, [4]int32{}
	if starved {
		s.padding = 1
	}
}

func (s *huffmanScan) startUnit() bool {
	if s.eager = 0; s.eagerAbove > 0 && len(s.data)-s.at >= s.eagerAbove {
		s.eager = 17
	}
	return !s.starved()
}

func (s *huffmanScan) decode(i int, b *block) {
	switch {
	case s.first > 0 && s.before > 0:
		s.refineAC(s.codes[i][1], b)
	case s.first > 0:
		s.startAC(s.codes[i][1], b)
	case s.before > 0:
		b[0] |= int16(s.read(1) << s.shift)
	default:
		s.predicted[i] += s.signed(s.symbol(s.codes[i][0]))
		if b[0] = int16(s.predicted[i] << s.shift); s.last > 0 {
			s.allAC(s.codes[i][1], b)
		}
	}
}

// sixteenZeros is the symbol for a run of zeros that no coefficient follows.
const sixteenZeros = 0xf0

func (s *huffmanScan) allAC(code *huffman, b *block) {
	for k := uint(1); k < 64; k++ {
		symbol := s.symbol(code)
		if k += symbol >> 4; symbol&15 != 0 {
			b[zigzag[k]&63] = int16(s.signed(symbol & 15))
		} else if symbol != sixteenZeros {
			return
		}
	}
}

func (s *huffmanScan) startAC(code *huffman, b *block) {
	for k := s.first; k <= s.last && s.emptyBlocks == 0; k++ {
		symbol := s.symbol(code)
		if k += symbol >> 4; symbol&15 != 0 {
			b[zigzag[k]] = int16(s.signed(symbol&15) << s.shift)
		} else if symbol != sixteenZeros {
			s.emptyBlocks = 1<<(symbol>>4) + s.read(symbol>>4)
		}
	}
	s.emptyBlocks = max(s.emptyBlocks-1, 0)
}

func (s *huffmanScan) refineAC(code *huffman, b *block) {
	k := s.first
	for ; k <= s.last && s.emptyBlocks == 0; k++ {
		symbol, fresh := s.symbol(code), int16(0)
		if symbol&15 != 0 {
			fresh = int16(s.signed(1) << s.shift)
		} else if symbol != sixteenZeros {
			s.emptyBlocks = 1<<(symbol>>4) + s.read(symbol>>4)
			break
		}
		if k = s.refine(b, k, symbol>>4); fresh != 0 {
			b[zigzag[k]] = fresh
		}
	}
	if s.emptyBlocks > 0 {
		s.refine(b, k, 64)
		s.emptyBlocks--
	}
}

// refine reads one more bit of each coefficient from k on that is not zero. It returns where it meets a zero after
// passing the given number of them.
func (s *huffmanScan) refine(b *block, k, zeros uint) uint {
	step := int16(1) << s.shift
	for ; k <= s.last; k++ {
		switch v := &b[zigzag[k]]; {
		case *v == 0 && zeros == 0:
			return k
		case *v == 0:
			zeros--
		case s.read(1) == 0 || *v&step != 0:
		case *v > 0:
			*v += step
		default:
			*v -= step
		}
	}
	return k
}
