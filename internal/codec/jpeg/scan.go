package jpeg

import "slices"

// scan is one pass over the blocks of some components. In a progressive file it holds only the coefficients from first
// to last, and only their bits from shift up.
type scan struct {
	bitReader
	d           *decoder
	components  []*component
	first, last uint
	shift       uint
	decode      func(*scan, *component, *block)
	emptyBlocks int32 // how many more blocks have no new coefficients
}

func (d *decoder) newScan(header []byte) (*scan, error) {
	if len(header) < 6 || len(header) != 4+2*int(header[0]) {
		return nil, damaged("a scan header has %d bytes", len(header))
	}
	s := &scan{bitReader: bitReader{data: d.data, at: d.at}, d: d, last: 63, decode: (*scan).whole}
	specs, band, refines := header[1:len(header)-3], header[len(header)-3:], false
	if d.progressive {
		s.first, s.last, s.shift, refines = uint(band[0]), uint(band[1]), uint(band[2]&15), band[2]>>4 != 0
		switch {
		case s.first > s.last || s.last > 63 || s.shift > 13 || (s.last > 0 && (s.first == 0 || header[0] > 1)):
			return nil, damaged("a scan of %d channels has coefficients %d to %d", header[0], s.first, s.last)
		case s.first == 0 && refines:
			s.decode = (*scan).refineDC
		case s.first == 0:
			s.decode = (*scan).startDC
		case refines:
			s.decode = (*scan).refineAC
		default:
			s.decode = (*scan).startAC
		}
	}
	for spec := range slices.Chunk(specs, 2) {
		i := slices.IndexFunc(d.components, func(c *component) bool {
			return c.id == spec[0] && !slices.Contains(s.components, c)
		})
		if i < 0 {
			return nil, damaged("a scan names the unknown channel %d", spec[0])
		}
		c := d.components[i]
		if c.quant == nil {
			c.quant = d.quants[c.table]
		}
		c.dc, c.ac, c.predicted = d.huffmans[0][spec[1]>>4&3], d.huffmans[1][spec[1]&3], 0
		if c.quant == nil || (c.dc == nil && s.first == 0 && !refines) || (c.ac == nil && s.last > 0) {
			return nil, damaged("a table of channel %d is missing", c.id)
		}
		s.components = append(s.components, c)
	}
	return s, nil
}

// run decodes the scan, and returns the rows of pixels that it covered before the file ended. Like libjpeg it leaves
// blocks as they are where the coded data stops early at a marker.
func (s *scan) run() int {
	d, alone := s.d, s.components[0]
	across, down, unitHeight := ceilDiv(d.width, 8*d.maxH), ceilDiv(d.height, 8*d.maxV), 8*d.maxV
	if len(s.components) == 1 {
		across, down, unitHeight = alone.columns, alone.rows, unitHeight/alone.v
	}
	defer func() { d.at = s.at }()
	for unit := range across * down {
		if d.restart > 0 && unit > 0 && unit%d.restart == 0 {
			s.restart()
		}
		row, column := unit/across, unit%across
		switch {
		case s.starved():
		case len(s.components) == 1:
			s.decode(s, alone, &alone.blocks[row*alone.stride+column])
		default:
			for _, c := range s.components {
				for y := row * c.v; y < (row+1)*c.v; y++ {
					for x := column * c.h; x < (column+1)*c.h; x++ {
						s.decode(s, c, &c.blocks[y*c.stride+x])
					}
				}
			}
		}
		if s.starved() && s.at+1 >= len(s.data) {
			return row * unitHeight
		}
	}
	return d.height
}

// restart passes a restart marker. Any other marker ends the scan's data.
func (s *scan) restart() {
	s.d.at = s.at
	marker := s.d.nextMarker()
	s.bitReader, s.emptyBlocks = bitReader{data: s.data, at: s.d.at}, 0
	if marker < firstRestart || marker > lastRestart {
		s.padding = 1
		if marker != endOfData {
			s.at -= 2
		}
	}
	for _, c := range s.components {
		c.predicted = 0
	}
}

func (s *scan) startDC(c *component, b *block) {
	c.predicted += s.signed(s.symbol(c.dc) & 15)
	b[0] = int16(c.predicted << s.shift)
}

func (s *scan) refineDC(_ *component, b *block) {
	if s.bit() {
		b[0] |= 1 << s.shift
	}
}

// sixteenZeros is the symbol for a run of zeros that no coefficient follows.
const sixteenZeros = 0xf0

func (s *scan) whole(c *component, b *block) {
	s.startDC(c, b)
	for k := uint(1); k < 64; k++ {
		symbol := s.symbol(c.ac)
		if k += symbol >> 4; symbol&15 != 0 {
			b[zigzag[k]&63] = int16(s.signed(symbol & 15))
		} else if symbol != sixteenZeros {
			return
		}
	}
}

func (s *scan) startAC(c *component, b *block) {
	for k := s.first; k <= s.last && s.emptyBlocks == 0; k++ {
		symbol := s.symbol(c.ac)
		if k += symbol >> 4; symbol&15 != 0 {
			b[zigzag[k]] = int16(s.signed(symbol&15) << s.shift)
		} else if symbol != sixteenZeros {
			s.emptyBlocks = 1<<(symbol>>4) + s.take(symbol>>4)
		}
	}
	s.emptyBlocks = max(s.emptyBlocks-1, 0)
}

func (s *scan) refineAC(c *component, b *block) {
	k := s.first
	for ; k <= s.last && s.emptyBlocks == 0; k++ {
		symbol, fresh := s.symbol(c.ac), int16(0)
		if symbol&15 != 0 {
			fresh = int16(s.signed(1) << s.shift)
		} else if symbol != sixteenZeros {
			s.emptyBlocks = 1<<(symbol>>4) + s.take(symbol>>4)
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
func (s *scan) refine(b *block, k, zeros uint) uint {
	step := int16(1) << s.shift
	for ; k <= s.last; k++ {
		switch v := &b[zigzag[k]]; {
		case *v == 0 && zeros == 0:
			return k
		case *v == 0:
			zeros--
		case !s.bit() || *v&step != 0:
		case *v > 0:
			*v += step
		default:
			*v -= step
		}
	}
	return k
}
