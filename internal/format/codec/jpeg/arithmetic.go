package jpeg

// context is an adaptive estimate of a decision: an index of estimates, below the more probable outcome.
type context byte

// Where the groups of contexts start in a table, as annex F of the standard lays them out.
const (
	dcWidths     = 20
	acLowWidths  = 189
	acHighWidths = 217
	widthToBits  = 14 // from the context of a magnitude's width to that of its bits
)

// arithmeticScan decodes the blocks of an arithmetic-coded scan.
type arithmeticScan struct {
	*source
	scan
	conditions *[2][16]byte
	arithmeticState
	contexts [2][16]*[256]context // by class and index
}

// arithmeticState is what is zero at a restart.
type arithmeticState struct {
	code, span int64
	spare      int  // the bits of code that are below those of span
	failed     bool // whether a code was impossible, after which the blocks stay as they are
	predicted  [4]int32
	dcContext  [4]int
}

func (d *decoder) newArithmeticScan(s *scan) *arithmeticScan {
	a := &arithmeticScan{source: &d.source, scan: *s, conditions: &d.conditions}
	for _, m := range s.members {
		for class, index := range m.tables {
			a.contexts[class][index] = new([256]context)
		}
	}
	return a
}

func (s *arithmeticScan) startUnit() bool { return true }

func (s *arithmeticScan) restart() {
	s.arithmeticState = arithmeticState{}
	for _, m := range s.members {
		for class, index := range m.tables {
			clear(s.contexts[class][index][:])
		}
	}
}

func (s *arithmeticScan) load() {
	s.code = s.code<<8 | int64(s.coded())
	s.commit()
}

// decide decodes one decision, and adapts its context.
func (s *arithmeticScan) decide(c *context) bool {
	if s.span == 0 {
		s.load()
		s.load()
		s.span = 1 << 16
	}
	for ; s.span < 1<<15; s.span <<= 1 {
		if s.spare--; s.spare < 0 {
			s.load()
			s.spare += 8
		}
	}
	estimate, likely := estimates[*c&0x7f], *c&0x80
	share := int64(estimate.unlikely)
	s.span -= share
	surprise := s.span < share // The two parts of the span change places if the likely one is the smaller.
	if s.code >= s.span<<s.spare {
		s.code, s.span, surprise = s.code-s.span<<s.spare, share, !surprise
	} else if s.span >= 1<<15 {
		return likely != 0
	}
	if surprise {
		*c = likely ^ context(estimate.swaps<<7|estimate.afterUnlikely)
		return likely == 0
	}
	*c = likely | context(estimate.afterLikely)
	return likely != 0
}

func (s *arithmeticScan) toss() bool {
	c := context(evenOdds)
	return s.decide(&c)
}

// magnitude decodes a number whose highest bit is top or above: its width, by the contexts from the first on, and then
// its lower bits. It also returns that bit.
func (s *arithmeticScan) magnitude(contexts []context, top int32) (value, highest int32) {
	for ; s.decide(&contexts[0]); contexts = contexts[1:] {
		if top <<= 1; top == 1<<15 {
			s.failed = true
			return 0, 0
		}
	}
	value = top
	for bit := top >> 1; bit > 0; bit >>= 1 {
		if s.decide(&contexts[widthToBits]) {
			value |= bit
		}
	}
	return value, top
}

func withSign(v int32, negative bool) int32 {
	if negative {
		return -v
	}
	return v
}

func (s *arithmeticScan) decodeUnits(row, column, _ int) int {
	var room [maxBlocksInUnit]unitBlock
	for _, b := range s.unit(room[:0], row) {
		s.decode(b.member, b.at(column))
	}
	return 1
}

func (s *arithmeticScan) decode(i int, b *block) {
	tables := s.members[i].tables
	switch {
	case s.failed:
	case s.first > 0 && s.before > 0:
		s.refineAC(s.contexts[1][tables[1]], b)
	case s.before > 0:
		if s.toss() {
			b[0] |= 1 << s.shift
		}
	default:
		if s.first == 0 {
			s.startDC(i, tables[0], b)
		}
		s.startAC(tables[1], b)
	}
}

func (s *arithmeticScan) startDC(i int, table byte, b *block) {
	contexts, bounds := s.contexts[0][table], s.conditions[0][table]
	group := contexts[s.dcContext[i]:]
	if s.dcContext[i] = 0; s.decide(&group[0]) {
		var value, highest int32
		sign := 0
		if s.decide(&group[1]) {
			sign = 1
		}
		if s.decide(&group[2+sign]) {
			value, highest = s.magnitude(contexts[dcWidths:], 1)
		}
		switch { // The next difference is expected to be like this one: about zero, large or small.
		case s.failed:
			return
		case highest < 1<<(bounds&15)>>1:
		case highest > 1<<(bounds>>4)>>1:
			s.dcContext[i] = 12 + 4*sign
		default:
			s.dcContext[i] = 4 + 4*sign
		}
		s.predicted[i] += withSign(value+1, sign == 1)
	}
	b[0] = int16(s.predicted[i] << s.shift)
}

// Each AC coefficient has three contexts: whether the block ends before it, whether it is not zero, and its size.
func (s *arithmeticScan) startAC(table byte, b *block) {
	contexts := s.contexts[1][table]
	for k := max(s.first, 1); k <= s.last && !s.failed && !s.decide(&contexts[3*k-3]); k++ {
		for !s.decide(&contexts[3*k-2]) {
			if k++; k > s.last {
				s.failed = true
				return
			}
		}
		negative, value, widths := s.toss(), int32(0), acHighWidths
		if k <= uint(s.conditions[1][table]) {
			widths = acLowWidths
		}
		if s.decide(&contexts[3*k-1]) {
			if value = 1; s.decide(&contexts[3*k-1]) {
				value, _ = s.magnitude(contexts[widths:], 2)
			}
		}
		if !s.failed {
			b[zigzag[k]] = int16(withSign(value+1, negative) << s.shift)
		}
	}
}

func (s *arithmeticScan) refineAC(contexts *[256]context, b *block) {
	known := s.last // the last coefficient that is not zero
	for known > 0 && b[zigzag[known]] == 0 {
		known--
	}
	for k := s.first; k <= s.last && (k <= known || !s.decide(&contexts[3*k-3])); k++ {
		for b[zigzag[k]] == 0 && !s.decide(&contexts[3*k-2]) {
			if k++; k > s.last {
				s.failed = true
				return
			}
		}
		if v := &b[zigzag[k]]; *v == 0 {
			*v = int16(withSign(1<<s.shift, s.toss()))
		} else if s.decide(&contexts[3*k-1]) {
			*v += int16(withSign(1<<s.shift, *v < 0))
		}
	}
}
