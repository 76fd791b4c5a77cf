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

	room  []byte // for plain data
	empty bool   // whether the scan is sequential, and the first of its members
	band  uint64 // has the bits from first to last
}

func (d *decoder) newHuffmanScan(s *scan) (entropyDecoder, error) {
	h := &huffmanScan{
		bitReader: bitReader{source: &d.source}, scan: *s, room: d.room, band: 2<<s.last - 1<<s.first,
		empty: d.process != progressive && !slices.ContainsFunc(s.members, func(m member) bool { return m.scans > 1 }),
	}
	var made [2][16]*huffman
	for i, m := range s.members {
		for class, index := range m.tables {
			if !s.needs(class) {
				continue
			}
			if h.codes[i][class] = made[class][index]; made[class][index] != nil {
				continue
			}
			spec := d.huffmans[class][index]
			if spec == nil && index < 2 && d.process != progressive {
				spec = typicalHuffmans[class][index]
			}
			if spec == nil {
				return nil, damaged("a Huffman table of channel %d is missing", m.id)
			}
			if h.codes[i][class] = huffmanFor(spec, class == 1 && h.empty && len(d.data)-d.at >= pairsAbove); h.codes[i][class] == nil ||
				(class == 0 && slices.ContainsFunc(spec[16:], func(bits byte) bool { return bits > 15 })) {
				return nil, damaged("a Huffman table of channel %d is malformed", m.id)
			}
			made[class][index] = h.codes[i][class]
		}
	}
	if d.process != progressive && d.interval == 0 {
		h.eagerAbove = 512 * s.blocksInUnit()
	}
	h.restart()
	return h, nil
}

func (s *huffmanScan) restart() {
	starved := s.starved() && s.marker != 0
	s.bitReader, s.emptyBlocks, s.predicted = bitReader{source: s.source}, 0, [4]int32{}
	if starved {
		s.padding = 1
	}
	if plain := s.unescape(s.room[:0]); plain != nil {
		s.plain = append(plain, make([]byte, plainPadding)...)
	}
}

func (s *huffmanScan) startUnit() bool {
	if s.eager = 0; s.plain == nil && s.eagerAbove > 0 && len(s.data)-s.at >= s.eagerAbove {
		s.eager = 17
	}
	return !s.starved()
}

func (s *huffmanScan) decodeUnits(row, from, to int) int {
	if s.plain == nil {
		to = from + 1
	}
	column := from
	if s.first > 0 {
		blocks, masks, code := s.members[0].blockRow(row), s.members[0].maskRow(row), s.codes[0][1]
		for ; column < to && (column == from || !s.starved()); column++ {
			switch {
			case s.emptyBlocks > 0 && (s.before == 0 || masks[column]&s.band == 0):
				s.emptyBlocks--
			case s.before > 0:
				s.refineAC(code, &blocks[column], &masks[column])
			default:
				s.startAC(code, &blocks[column], &masks[column])
			}
		}
		return column - from
	}
	var room [maxBlocksInUnit]unitBlock
	for unit := s.unit(room[:0], row); column < to && (column == from || !s.starved()); column++ {
		for i := range unit {
			switch member, b := unit[i].member, unit[i].at(column); {
			case s.empty && s.plain != nil:
				s.wholeBlock(member, b)
			case s.before > 0:
				b[0] |= int16(s.read(1) << s.shift)
			default:
				s.predicted[member] += s.signed(s.symbol(s.codes[member][0]))
				if b[0] = int16(s.predicted[member] << s.shift); s.last > 0 {
					s.allAC(s.codes[member][1], b)
				}
			}
		}
	}
	return column - from
}

// sixteenZeros is the symbol for a run of zeros that no coefficient follows.
const sixteenZeros = 0xf0

func (s *huffmanScan) allAC(code *huffman, b *block) {
	for k := uint(1); k < 64; k++ {
		symbol, v := s.coefficient(code, 15)
		if k += symbol >> 4; symbol&15 != 0 {
			b[zigzag[k]&63] = int16(v)
		} else if symbol != sixteenZeros {
			return
		}
	}
}
