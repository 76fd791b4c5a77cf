// Package inflate expands a deflate stream (RFC 1951) that is all in memory. That lets it read ahead freely, and makes it
// several times as fast as compress/flate.
package inflate

import (
	"encoding/binary"
	"errors"
	"io"

	"github.com/runnel-ml/runnel/internal/base/team"
)

// ErrCorrupt is the error of a stream that breaks the format's rules.
var ErrCorrupt = errors.New("the deflate stream is corrupt")

const (
	history      = 32 << 10
	piece        = 64 << 10 // the most that is expanded at a time, but for the end of a copy
	longestMatch = 258
)

// Reader is a stream. It is large, and worth reusing.
type Reader struct {
	coded []byte
	taken uint   // bytes of coded, which goes on past its end
	bits  uint64 // the next ones are the lowest
	count uint   // of bits

	window    [history + piece + longestMatch + 16]byte
	read, end int // of the window: what has been handed out, and expanded
	err       error

	last, inCodes      bool // whether this block is the last, and is coded and unfinished
	stored             int  // the bytes left of a block that is not coded
	literals, distance code
	fixed              bool // whether those are the format's fixed codes
	pairFrom           int  // the place in coded before which no more literals are paired
}

// Reset starts on a stream.
func (r *Reader) Reset(coded []byte) {
	r.coded, r.taken, r.bits, r.count = coded, 0, 0, 0
	r.read, r.end, r.err, r.last, r.inCodes, r.stored = 0, 0, nil, false, false, 0
	r.fixed, r.pairFrom = false, 0
}

// Used returns how many bytes of the stream have been decoded.
func (r *Reader) Used() int { return min(int(r.taken-r.count/8), len(r.coded)) }

// Next returns from 1 to n bytes, which last until the next call, or else an error: io.EOF after the last block,
// io.ErrUnexpectedEOF or ErrCorrupt. It decodes no further than the symbols that those bytes need.
func (r *Reader) Next(stop team.Stop, n int) ([]byte, error) {
	if r.read == r.end && r.end+min(n, piece) > history+piece {
		r.end = copy(r.window[:], r.window[max(r.end-history, 0):r.end])
		r.read = r.end
	}
	for goal := r.end + min(n, piece); r.read == r.end && r.err == nil; {
		stop.Check() // any number of blocks may be empty
		switch {
		case r.inCodes:
			r.err = r.expand(goal)
		case r.stored > 0:
			r.err = r.copyStored(goal)
		case r.last:
			r.err = io.EOF
		default:
			if r.err = r.startBlock(); r.starved() {
				r.err = io.ErrUnexpectedEOF
			}
		}
	}
	if r.read == r.end {
		return nil, r.err
	}
	out := r.window[r.read:min(r.end, r.read+n)]
	r.read += len(out)
	return out, nil
}

func (r *Reader) starved() bool { return r.taken-r.count/8 > uint(len(r.coded)) }

// word returns the eight bytes at a place, with zeros for those past the end.
func word(coded []byte, at uint) uint64 {
	var last [8]byte
	copy(last[:], coded[min(at, uint(len(coded))):])
	return binary.LittleEndian.Uint64(last[:])
}

// topUp fills the buffer to 56 bits or more.
func (r *Reader) topUp() {
	r.bits |= word(r.coded, r.taken) << (r.count & 63)
	r.taken, r.count = r.taken+(63-r.count)>>3, r.count|56
}

func (r *Reader) take(n uint) int {
	if r.count < n {
		r.topUp()
	}
	v := r.bits & (1<<n - 1)
	r.bits, r.count = r.bits>>n, r.count-n
	return int(v)
}

func (r *Reader) startBlock() error {
	r.last = r.take(1) == 1
	switch r.take(2) {
	case 0:
		r.take(r.count % 8)
		if r.stored = r.take(16); r.stored^r.take(16) != 0xffff {
			return ErrCorrupt
		}
		r.taken, r.bits, r.count = r.taken-r.count/8, 0, 0
		return nil
	case 1:
		if r.fixed {
			r.inCodes = true
			return nil
		}
		r.fixed = true
		return r.useCodes(fixedLengths())
	case 2:
		r.fixed = false
		return r.readCodes()
	}
	return ErrCorrupt
}

func (r *Reader) copyStored(goal int) error {
	n := copy(r.window[r.end:min(goal, r.end+r.stored)], r.coded[r.taken:])
	if r.end, r.stored, r.taken = r.end+n, r.stored-n, r.taken+uint(n); n == 0 {
		return io.ErrUnexpectedEOF
	}
	return nil
}

// expand decodes symbols until the window is filled to the goal, or the block ends.
func (r *Reader) expand(goal int) error {
	for r.end < goal {
		if r.expandCommon(goal); r.end >= goal {
			break
		}
		before := r.end
		err := r.expandOne()
		if r.starved() {
			r.end, err = before, io.ErrUnexpectedEOF
		}
		if err != nil || !r.inCodes {
			return err
		}
	}
	return nil
}

// expandOne decodes any one symbol, with what belongs to it.
func (r *Reader) expandOne() error {
	e := r.symbol(&r.literals)
	switch {
	case e&isLiteral != 0:
		r.window[r.end] = byte(e.value())
		r.end++
	case e&isEnd != 0:
		r.inCodes = false
	case e&isCopy == 0:
		return ErrCorrupt
	default:
		length := e.value() + r.take(e.extra())
		e = r.symbol(&r.distance)
		distance := e.value() + r.take(e.extra())
		if e&isCopy == 0 || distance > r.end {
			return ErrCorrupt
		}
		r.repeat(r.end, distance, length)
		r.end += length
	}
	return nil
}

// repeat copies within the window, where the source may run into the copy.
func (r *Reader) repeat(at, distance, length int) {
	for from, end := at-distance, at+length; at < end; {
		at += copy(r.window[at:end], r.window[from:at])
	}
}

// expandCommon is expandOne in a loop, for short codes away from the end of the stream. It stops before anything else.
func (r *Reader) expandCommon(goal int) {
	coded, taken, bits, count, end := r.coded, r.taken, r.bits, r.count, r.end
	for end < goal && taken+8 <= uint(len(coded)) {
		e := r.literals.table[bits&tableMask] // before the top-up where that changes nothing, to shorten the chain
		scarce := count < tableBits
		bits |= binary.LittleEndian.Uint64(coded[taken:taken+8]) << (count & 63)
		taken, count = taken+(63-count)>>3, count|56
		if scarce {
			continue
		}
		if e&isLiteral != 0 {
			binary.LittleEndian.PutUint16(r.window[end:], uint16(e.value()))
			bits, count, end = bits>>e.length(), count-e.length(), end+int(e.extra())
			continue
		}
		rest := bits >> e.length()
		length := e.value() + int(rest&(1<<e.extra()-1))
		rest >>= e.extra()
		d := r.distance.table[rest&tableMask]
		rest >>= d.length()
		distance := d.value() + int(rest&(1<<d.extra()-1))
		if e&d&isCopy == 0 || distance > end {
			break
		}
		bits, count = rest>>d.extra(), count-e.length()-e.extra()-d.length()-d.extra()
		if length <= 16 && length <= distance {
			*(*[16]byte)(r.window[end:]) = [16]byte(r.window[end-distance:])
		} else {
			r.repeat(end, distance, length)
		}
		end += length
	}
	r.taken, r.bits, r.count, r.end = taken, bits, count, end
}
