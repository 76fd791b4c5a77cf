package table

import (
	"hash/maphash"
	"math/bits"
	"math/rand/v2"

	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/kernels/internal/short"
)

// index finds the row of a key, by linear probing in slots of which half or more are free.
//
// A slot holds a key's code. That of an integer, or of a string of up to 7 bytes, is the key itself, so most look-ups
// read one slot and nothing else. A longer string's code is a hash, and the string is then compared too.
type index struct {
	slots []slot
	shift uint     // of a scrambled code, to leave a slot's number
	names []string // the key of each row, unless keys are integers
}

type slot struct {
	code uint64
	row  int // counted from 1, and 0 in a free slot
}

// hashed is set in the code of a long string.
const hashed = 1 << 63

// Seeds keep keys from being chosen to collide. No result depends on them.
var nameSeed, codeSeed = maphash.MakeSeed(), rand.Uint64()

// codesOf sets each element of codes to that of a string.
func codesOf(codes []uint64, names []string) {
	for i, name := range names[:len(codes)] {
		if len(name) >= 8 {
			codes[i] = maphash.String(nameSeed, name) | hashed
		} else {
			codes[i] = short.Word(name) | uint64(len(name))<<56
		}
	}
}

func (x *index) home(code uint64) int {
	high, low := bits.Mul64(code^codeSeed, 0x9e3779b97f4a7c15)
	return int((high ^ low) >> (x.shift & 63))
}

// reserve makes room for n keys in all.
func (x *index) reserve(n int) {
	if 2*n <= len(x.slots) && x.slots != nil {
		return
	}
	old, size := x.slots, bits.Len(uint(2*max(n, 1)-1))
	x.slots, x.shift = limit.Make[slot](1<<size), uint(64-size)
	for _, s := range old {
		if s.row != 0 {
			at := x.home(s.code)
			for x.slots[at].row != 0 {
				at = (at + 1) & (len(x.slots) - 1)
			}
			x.slots[at] = s
		}
	}
}

// probe returns the first slot from at on that is free or holds a code.
func (x *index) probe(at int, code uint64) int {
	for slots := x.slots; ; at++ {
		at &= len(slots) - 1
		if s := &slots[at]; s.code == code || s.row == 0 {
			return at
		}
	}
}

// place returns the slot that holds key i, whose code is given, or else the free one where it belongs.
func (x *index) place(keys *keyList, i int, code uint64) int {
	at := x.probe(x.home(code), code)
	for keys.strs != nil && code >= hashed && x.slots[at].row != 0 && x.names[x.slots[at].row-1] != keys.strs[i] {
		at = x.probe(at+1, code)
	}
	return at
}

// batch is how many keys are taken at a time. Their codes are computed first, which lets the slots be read together.
const batch = 256

// codes returns the codes of the keys from start on, as many as fill room.
func (k *keyList) codes(room []uint64, start int) []uint64 {
	if k.strs == nil {
		return k.ints[start:][:len(room)]
	}
	codesOf(room, k.strs[start:])
	return room
}

// find sets rows to those of a batch of keys from start on, or to -1.
func (x *index) find(rows []int, keys *keyList, start int) {
	var room [batch]uint64
	var doubts [batch]uint8
	codes := keys.codes(room[:len(rows)], start)
	for _, i := range doubts[:x.findAtHome(rows, &doubts, codes)] {
		rows[i] = x.slots[x.probe(x.home(codes[i])+1, codes[i])].row - 1
	}
	for i := 0; keys.strs != nil && i < len(codes); i++ {
		if codes[i] >= hashed && rows[i] >= 0 && x.names[rows[i]] != keys.strs[start+i] {
			rows[i] = x.slots[x.place(keys, start+i, codes[i])].row - 1
		}
	}
}

// findAtHome sets rows from the first slot of each code, and lists those codes whose slot another has taken. Since it
// does not branch on what it reads, the processor can wait for many slots at once.
//
//go:noinline
func (x *index) findAtHome(rows []int, doubts *[batch]uint8, codes []uint64) (n int) {
	local, rows := index{slots: x.slots, shift: x.shift}, rows[:len(codes)]
	for i, code := range codes {
		s := local.slots[local.home(code)]
		rows[i], doubts[uint8(n)] = s.row-1, uint8(i)
		var other int
		if s.code != code {
			other = 1
		}
		n += other & int(uint(-s.row)>>63)
	}
	return n
}

// free empties a slot, and moves back the later ones that could no longer be reached.
func (x *index) free(hole int) {
	mask := len(x.slots) - 1
	for at := (hole + 1) & mask; x.slots[at].row != 0; at = (at + 1) & mask {
		if (at-x.home(x.slots[at].code))&mask >= (at-hole)&mask {
			x.slots[hole], hole = x.slots[at], at
		}
	}
	x.slots[hole] = slot{}
}
