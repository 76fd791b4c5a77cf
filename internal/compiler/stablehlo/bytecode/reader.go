package bytecode

import (
	"bytes"
	"math/bits"

	"github.com/runnel-ml/runnel/internal/base/status"
)

// damage unwinds from wherever the input is found wanting to Parse.
type damage struct{ error }

// reader consumes the bytes of file from at to end.
type reader struct {
	file    []byte
	at, end int
}

func (r *reader) fail(format string, args ...any) {
	panic(damage{status.Errorf(status.DataLoss, "the StableHLO module is damaged at byte %d: "+format,
		append([]any{r.at}, args...)...)})
}

func (r *reader) left() int { return r.end - r.at }

// split consumes n bytes and returns a reader of them.
func (r *reader) split(n uint64) reader {
	if n > uint64(r.left()) {
		r.fail("%d bytes are needed, but %d are left", n, r.left())
	}
	r.at += int(n)
	return reader{r.file, r.at - int(n), r.at}
}

func (r *reader) bytes(n uint64) []byte {
	part := r.split(n)
	return r.file[part.at:part.end]
}

func (r *reader) byte() byte { return r.bytes(1)[0] }

// uint reads a number whose first byte has as many trailing zeros as there are further bytes.
func (r *reader) uint() uint64 {
	first := r.byte()
	more := bits.TrailingZeros8(first)
	var rest uint64
	for i, b := range r.bytes(uint64(more)) {
		rest |= uint64(b) << (8 * i)
	}
	if more == 8 {
		return rest
	}
	return (rest<<8 | uint64(first)) >> (more + 1)
}

func (r *reader) int() int64 {
	v := r.uint()
	return int64(v>>1) ^ -int64(v&1)
}

// flagged reads a number whose lowest bit is a flag.
func (r *reader) flagged() (uint64, bool) {
	v := r.uint()
	return v >> 1, v&1 != 0
}

// count reads the length of a list. Lists grow as their items are read, so a false length allocates nothing.
func (r *reader) count() int { return r.bounded(r.uint()) }

// bounded returns the length of a list whose items each take at least one of the bytes that are left.
func (r *reader) bounded(n uint64) int {
	if n > uint64(r.left()) {
		r.fail("a list of %d items does not fit in %d bytes", n, r.left())
	}
	return int(n)
}

// text reads a string that ends with a zero.
func (r *reader) text() string {
	n := bytes.IndexByte(r.file[r.at:r.end], 0)
	if n < 0 {
		r.fail("a string has no end")
	}
	return string(r.bytes(uint64(n + 1))[:n])
}

func (r *reader) section() (id byte, contents reader) {
	const aligned = 0x80
	id = r.byte()
	size := r.uint()
	if id&aligned != 0 {
		alignment := r.uint()
		if bits.OnesCount64(alignment) != 1 {
			r.fail("the alignment %d is not a power of two", alignment)
		}
		r.split(-uint64(r.at) & (alignment - 1))
	}
	return id &^ aligned, r.split(size)
}

// item returns the entry of a table that r referred to.
func item[T any](r *reader, table []T, i uint64, what string) T {
	if i >= uint64(len(table)) {
		r.fail("there is no %s numbered %d", what, i)
	}
	return table[i]
}
