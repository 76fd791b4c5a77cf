package jpeg

import (
	"bytes"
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
	counts [256]int64
	codes  [256]uint32 // code<<8 | length
}

// set takes the code from its form in a file.
func (c *codebook) set(spec []byte) {
	code, symbols := uint32(0), spec[16:]
	for i, count := range spec[:16] {
		for _, symbol := range symbols[:count] {
			c.codes[symbol] = code<<8 | uint32(i+1)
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
	out         bitWriter
	buffer      bitBuffer
	predicted   [3]int32
	emptyBlocks int32         // how many blocks have ended early and wait to be told of
	waiting     []corrections // what refines them
	waitingBits uint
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
	w.put(0x7f, -w.out.count&7)
	w.flush()
}

func (w *scanWriter) pass(stop team.Stop, f *frame, counting bool) {
	w.counting, w.predicted, w.out = counting, [3]int32{}, bitWriter{}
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

// A bitWriter gathers bits in a buffer, which has room for a block's after it is half full. It is a value, so that a loop
// can keep it in registers.
type bitWriter struct {
	bits      uint64
	count, at uint // of the bits that are no whole byte, and where those go
}

const bufferSize = 4096

type bitBuffer [bufferSize + 8]byte

// put writes n bits, from 1 to 56 of them.
func (w bitWriter) put(buffer *bitBuffer, v uint64, n uint) bitWriter {
	w.bits, w.count = w.bits<<(n&63)|v, w.count+n
	binary.BigEndian.PutUint64(buffer[w.at%bufferSize:], w.bits<<(-w.count&63))
	return bitWriter{w.bits, w.count & 7, w.at + w.count>>3}
}

// flush moves the whole bytes of the buffer to the file, with a zero after each 0xff.
func (w *scanWriter) flush() {
	for plain := w.buffer[:w.out.at]; len(plain) > 0 && !w.counting; {
		n := bytes.IndexByte(plain, 0xff) + 1
		if n == 0 {
			w.file = append(w.file, plain...)
			break
		}
		w.file, plain = append(append(w.file, plain[:n]...), 0), plain[n:]
	}
	w.out.at = 0
}

// put writes the n low bits of v.
func (w *scanWriter) put(v uint64, n uint) {
	if n > 0 {
		w.out = w.out.put(&w.buffer, v&(1<<(n&63)-1), n)
	}
}

// symbol writes a symbol, and then the n low bits of v.
func (w *scanWriter) symbol(c *codebook, symbol uint, v uint32, n uint) {
	c.counts[byte(symbol)]++
	code := c.codes[byte(symbol)]
	w.out = w.out.put(&w.buffer, uint64(code>>8<<(n&31)|v&(1<<(n&31)-1)), uint(code&0xff)+n)
}

// value writes a number that follows fewer than 16 zeros.
func (w *scanWriter) value(c *codebook, zeros uint, v int32) {
	n := uint(bits.Len32(uint32(v ^ v>>31 - v>>31)))
	w.symbol(c, zeros<<4|n, uint32(v+v>>31), n)
}

// corrections are the next bits of some coefficients of a block, up to 63.
type corrections struct {
	bits  uint64
	count uint
}

func (w *scanWriter) correct(c corrections) {
	if c.count > 32 {
		w.put(c.bits>>32, c.count-32)
	}
	w.put(c.bits, min(c.count, 32))
}

func (w *scanWriter) endEmptyBlocks(c *codebook) {
	if w.emptyBlocks == 0 {
		return
	}
	n := uint(bits.Len32(uint32(w.emptyBlocks))) - 1
	w.symbol(c, n<<4, uint32(w.emptyBlocks), n)
	for _, c := range w.waiting {
		w.correct(c)
	}
	w.emptyBlocks, w.waiting, w.waitingBits = 0, w.waiting[:0], 0
}

func (w *scanWriter) block(i int, b *block) {
	if w.out.at > bufferSize/2 {
		w.flush()
	}
	table, mean := w.members[i].table, int32(b[0])>>w.shift
	switch {
	case w.needs(0):
		w.value(&w.books[0][table], 0, mean-w.predicted[i])
		w.predicted[i] = mean
	case w.first == 0:
		w.put(uint64(mean), 1)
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
	if w.first == 0 || w.emptyBlocks == math.MaxInt16 || w.waitingBits > mostCorrections {
		w.endEmptyBlocks(book)
	}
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
	out, shift := w.out, w.shift&15
	for ; mask != 0; mask &= mask - 1 {
		k := uint(bits.TrailingZeros64(mask))
		for ; k-next > 15; next += 16 {
			c.counts[sixteenZeros]++
			out = out.put(&w.buffer, uint64(c.codes[sixteenZeros]>>8), uint(c.codes[sixteenZeros]&0xff))
		}
		v := int64(b[zigzag[k&63]&63])
		negative := v >> 63
		magnitude := uint64(v^negative-negative) >> shift
		n := uint(bits.Len64(magnitude|1)) & 15
		symbol := byte((k-next)<<4 | n)
		if next = k + 1; w.counting {
			c.counts[symbol]++
			continue
		}
		code := uint64(c.codes[symbol])
		out = out.put(&w.buffer, (code>>8-uint64(negative))<<n+uint64(int64(magnitude)^negative), uint(code&0xff)+n)
	}
	w.out = out
	return next <= w.last
}

// refineAC writes one more bit of each, and reports likewise.
func (w *scanWriter) refineAC(c *codebook, b *block) bool {
	var fresh, all uint64 // the coefficients that have just become significant, and the bits of the others from the top
	mask, known := w.significant(b), uint(0)
	for rest := mask; rest != 0; rest &= rest - 1 {
		v := int64(b[zigzag[bits.TrailingZeros64(rest)&63]&63])
		magnitude := uint64(v^v>>63-v>>63) >> (w.shift & 15)
		isFresh := uint64(int64(magnitude-2) >> 63)
		fresh |= rest & -rest & isFresh
		all |= magnitude &^ isFresh << 63 >> (known & 63)
		known += uint(1 + isFresh)
	}
	next, zeros := w.first, uint(0)
	var passed corrections
	// pass goes on to coefficient k.
	pass := func(k uint) {
		n := uint(bits.OnesCount64(mask & (1<<k - 1<<next)))
		passed = corrections{passed.bits<<(n&63) | all>>1>>((63-n)&63), passed.count + n}
		all, zeros, next = all<<(n&63), zeros+k-next-n, k
	}
	for ; fresh != 0; fresh &= fresh - 1 {
		k := uint(bits.TrailingZeros64(fresh))
		w.endEmptyBlocks(c)
		for next < k {
			if k-next+zeros <= 15 {
				pass(k)
				break
			}
			// A long run of zeros is told of at the first significant coefficient after it.
			for pass(uint(bits.TrailingZeros64(mask >> next << next))); zeros > 15; zeros -= 16 {
				w.symbol(c, sixteenZeros, 0, 0)
				w.correct(passed)
				passed = corrections{}
			}
			pass(min(next+1, k))
		}
		w.symbol(c, zeros<<4|1, uint32(^b[zigzag[k&63]&63]>>15), 1)
		w.correct(passed)
		next, zeros, passed = k+1, 0, corrections{}
	}
	ended := next <= w.last
	if pass(w.last + 1); passed.count > 0 {
		w.waiting, w.waitingBits = append(w.waiting, passed), w.waitingBits+passed.count
	}
	return ended
}
