package jpeg

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
	"sync"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/team"
)

// codebook is a Huffman code for writing, and the counts of symbols that it may be fitted to.
type codebook struct {
	counts  [256]int64
	codes   [256]uint32
	lengths [256]uint8
}

// set takes the code from its form in a file.
func (c *codebook) set(spec []byte) {
	code, symbols := uint32(0), spec[16:]
	for i, count := range spec[:16] {
		for _, symbol := range symbols[:count] {
			c.codes[symbol], c.lengths[symbol] = code, uint8(i+1)
			code++
		}
		code, symbols = code<<1, symbols[count:]
	}
}

// fit returns the code for the counts, by the procedure of annex K.2 of the standard.
func (c *codebook) fit() []byte {
	type tree struct {
		count   int64
		symbols []int
	}
	var trees []tree
	for symbol, count := range append(c.counts[:], 1) { // The extra symbol takes the code that is all ones.
		if count > 0 {
			trees = append(trees, tree{count, []int{symbol}})
		}
	}
	rarest := func(except int) (found int) { // the last of them
		least := int64(math.MaxInt64)
		for i, t := range trees {
			if i != except && t.count <= least {
				found, least = i, t.count
			}
		}
		return found
	}
	var depths [257]int
	for len(trees) > 1 {
		i := rarest(-1)
		j := rarest(i)
		trees[i] = tree{trees[i].count + trees[j].count, append(trees[i].symbols, trees[j].symbols...)}
		for _, symbol := range trees[i].symbols {
			depths[symbol]++
		}
		trees = slices.Delete(trees, j, j+1)
	}
	var perLength [len(depths) + 1]int
	for _, symbol := range trees[0].symbols {
		perLength[depths[symbol]]++
	}
	longestUpTo := func(length int) int {
		for perLength[length] == 0 {
			length--
		}
		return length
	}
	for long := longestUpTo(len(depths)); long > 16; long = longestUpTo(long) {
		// Of two codes that are too long, one takes their parent's place, and one shares that of a shorter code.
		short := longestUpTo(long - 2)
		perLength[long] -= 2
		perLength[long-1]++
		perLength[short+1] += 2
		perLength[short]--
	}
	perLength[longestUpTo(16)]--

	var spec []byte
	for _, count := range perLength[1:17] {
		spec = append(spec, byte(count))
	}
	for symbol, depth := range depths[:256] {
		if depth > 0 {
			spec = append(spec, byte(symbol))
		}
	}
	slices.SortStableFunc(spec[16:], func(a, b byte) int { return depths[a] - depths[b] })
	return spec
}

// scanWriter appends Huffman-coded scans to a file.
type scanWriter struct {
	file   []byte
	fitted bool // whether each scan is first gone through to count its symbols

	order *fileOrder

	*scan
	counting    bool
	books       [2][2]codebook // by class and index
	bits        uint64
	count       uint // of bits
	predicted   [3]int32
	emptyBlocks int32  // how many blocks have ended early and wait to be told of
	corrections []byte // the bits that refine them
}

func (w *scanWriter) write(stop team.Stop, f *frame, s *scan) {
	if w.scan, w.books = s, [2][2]codebook{}; w.fitted {
		w.pass(stop, f, true)
	}
	header := []byte{byte(len(s.members))}
	for i, m := range s.members {
		var tables byte
		for class, index := range m.tables {
			if !s.needs(class) {
				continue
			}
			if tables |= index << (4 - 4*class); i > 0 && index == s.members[i-1].tables[class] {
				continue
			}
			spec := typicalHuffmans[class][index]
			if w.fitted {
				spec = w.books[class][index].fit()
			}
			w.books[class][index].set(spec)
			w.file = appendSegment(w.file, huffmanTables, append([]byte{byte(class<<4) | index}, spec...))
		}
		header = append(header, m.id, tables)
	}
	w.file = appendSegment(w.file, startOfScan, append(header, byte(s.first), byte(s.last), byte(s.before<<4|s.shift)))
	w.pass(stop, f, false)
	w.put(0x7f, -w.count&7)
	w.flush()
}

func (w *scanWriter) pass(stop team.Stop, f *frame, counting bool) {
	w.counting, w.predicted, w.count = counting, [3]int32{}, 0
	across, down, _ := w.units(f)
	var unit []unitBlock
	for row := range down {
		stop.Check()
		unit = w.unit(unit[:0], row)
		for column := range across {
			for i := range unit {
				w.block(unit[i].member, unit[i].at(column))
			}
		}
	}
	w.endEmptyBlocks(&w.books[1][w.members[0].table])
}

// put writes the n low bits of v.
func (w *scanWriter) put(v uint32, n uint) {
	if w.bits, w.count = w.bits<<(n&63)|uint64(v)&(1<<(n&63)-1), w.count+n; w.count >= 32 {
		w.flush()
	}
}

// flush moves the whole bytes of the bits to the file.
func (w *scanWriter) flush() {
	const ones = 0x0101010101010101
	word, n := w.bits<<(64-w.count), w.count/8
	switch w.count %= 8; {
	case w.counting:
	case (^word-ones)&word&(ones<<7) == 0: // No byte is 0xff.
		w.file = binary.BigEndian.AppendUint64(w.file, word)[:len(w.file)+int(n)]
	default:
		for ; n > 0; n, word = n-1, word<<8 {
			if w.file = append(w.file, byte(word>>56)); word>>56 == 0xff {
				w.file = append(w.file, 0)
			}
		}
	}
}

// symbol writes a symbol, and then the n low bits of v.
func (w *scanWriter) symbol(c *codebook, symbol uint, v uint32, n uint) {
	if w.counting {
		c.counts[byte(symbol)]++
		return
	}
	w.put(c.codes[byte(symbol)]<<(n&31)|v&(1<<(n&31)-1), uint(c.lengths[byte(symbol)])+n)
}

// value writes a number that follows fewer than 16 zeros.
func (w *scanWriter) value(c *codebook, zeros uint, v int32) {
	n := uint(bits.Len32(uint32(v ^ v>>31 - v>>31)))
	w.symbol(c, zeros<<4|n, uint32(v+v>>31), n)
}

func (w *scanWriter) putEach(corrections []byte) {
	for _, bit := range corrections {
		w.put(uint32(bit), 1)
	}
}

func (w *scanWriter) endEmptyBlocks(c *codebook) {
	if w.emptyBlocks == 0 {
		return
	}
	n := uint(bits.Len32(uint32(w.emptyBlocks))) - 1
	w.symbol(c, n<<4, uint32(w.emptyBlocks), n)
	w.putEach(w.corrections)
	w.emptyBlocks, w.corrections = 0, w.corrections[:0]
}

func (w *scanWriter) block(i int, b *block) {
	table, mean := w.members[i].table, int32(b[0])>>w.shift
	switch {
	case w.needs(0):
		w.value(&w.books[0][table], 0, mean-w.predicted[i])
		w.predicted[i] = mean
	case w.first == 0:
		w.put(uint32(mean), 1)
	}
	if !w.needs(1) {
		return
	}
	book, ended := &w.books[1][table], false
	if w.before == 0 {
		ended = w.startAC(book, b)
	} else {
		ended = w.refineAC(book, b)
	}
	if ended {
		w.emptyBlocks++
	}
	const mostCorrections = 937 // libjpeg's
	if w.first == 0 || w.emptyBlocks == math.MaxInt16 || len(w.corrections) > mostCorrections {
		w.endEmptyBlocks(book)
	}
}

// coefficient returns the bits of a coefficient's magnitude from the scan's shift up, with its sign.
func (w *scanWriter) coefficient(b *block, k uint) int32 {
	v := int32(b[zigzag[k&63]&63])
	return (v + v>>31&(1<<(w.shift&15)-1)) >> (w.shift & 15)
}

// significant returns a mask of the scan's AC coefficients that are not zero from its shift up, in the order of the file.
func (w *scanWriter) significant(b *block) (mask uint64) {
	const ones = 0x0001000100010001
	below := uint64(1<<(w.shift&15)-1) * ones
	for i, word := range (*[16]uint64)(unsafe.Pointer(b)) {
		negative := word >> 15 & ones
		magnitudes := (word ^ negative*0xffff + negative) &^ below
		set := (magnitudes + ones*0x7fff) >> 15 & ones
		mask |= w.order[i][set*(1<<48|1<<33|1<<18|1<<3)>>48&15]
	}
	return mask & (2<<w.last - 1<<max(w.first, 1))
}

// fileOrder turns a mask of four neighbouring coefficients into one in the order of the file.
type fileOrder [16][16]uint64

var allFileOrder = sync.OnceValue(func() *fileOrder {
	t := new(fileOrder)
	for k, place := range zigzag[:64] {
		for four := range t[place/4] {
			t[place/4][four] |= uint64(four>>(place%4)&1) << k
		}
	}
	return t
})

// startAC writes the first bits of a block's coefficients, and reports whether it ended early.
func (w *scanWriter) startAC(c *codebook, b *block) bool {
	next, mask := max(w.first, 1), w.significant(b)
	if mask != 0 {
		w.endEmptyBlocks(c)
	}
	for ; mask != 0; mask &= mask - 1 {
		k := uint(bits.TrailingZeros64(mask))
		zeros := k - next
		for ; zeros > 15; zeros -= 16 {
			w.symbol(c, sixteenZeros, 0, 0)
		}
		w.value(c, zeros, w.coefficient(b, k))
		next = k + 1
	}
	return next <= w.last
}

// refineAC writes one more bit of each, and reports likewise.
func (w *scanWriter) refineAC(c *codebook, b *block) bool {
	mask, lastFresh := w.significant(b), uint(0)
	for rest := mask; rest != 0 && lastFresh == 0; {
		k := uint(bits.Len64(rest) - 1)
		if rest ^= 1 << k; uint32(w.coefficient(b, k)+1) <= 2 {
			lastFresh = k
		}
	}
	next, zeros, corrections := w.first, uint(0), make([]byte, 0, 64)
	for ; mask != 0; mask &= mask - 1 {
		k := uint(bits.TrailingZeros64(mask))
		v := w.coefficient(b, k)
		zeros, next = zeros+k-next, k+1
		for ; zeros > 15 && k <= lastFresh; zeros -= 16 {
			w.endEmptyBlocks(c)
			w.symbol(c, sixteenZeros, 0, 0)
			w.putEach(corrections)
			corrections = corrections[:0]
		}
		if v != 1 && v != -1 {
			corrections = append(corrections, byte(v&1))
			continue
		}
		w.endEmptyBlocks(c)
		w.value(c, zeros, v)
		w.putEach(corrections)
		zeros, corrections = 0, corrections[:0]
	}
	w.corrections = append(w.corrections, corrections...)
	return zeros > 0 || next <= w.last || len(corrections) > 0
}
