package re2

import (
	"regexp/syntax"
	"unicode/utf8"

	"github.com/runnel-ml/runnel/internal/base/team"
)

// sieve finds where matches may start, with one look-up for each byte. It is a deterministic automaton that reads a
// text backwards, and whose states are made as they are met. A state is the set of the instructions from which the
// rest of the text leads to a match.
//
// It errs only towards matching: it takes every assertion to hold, and lets an instruction that matches some character
// beyond ASCII take any run of such bytes. The backtracker has the last word.
type sieve struct {
	re       *Regexp
	anywhere bool // whether a match may end before the text does
	full     bool // whether it has run out of room, and is of no more use

	sets   []string // of each state, with a byte for each instruction
	states map[string]state
	next   []state // a row for each state, with a column for each class of bytes; 0 where not yet known
	last   state   // at the end of a text
}

// state is where its row starts, which is odd if a match may start there.
type state uint32

const (
	sieveBytes = 1 << 20 // the most that the sets of a sieve take, and the most that its rows do
	stretch    = 1 << 16 // bytes between checks for cancellation
)

// findClasses prepares the program for sieves.
func (re *Regexp) findClasses() {
	re.before = make([][]uint32, len(re.program))
	var edges [2]uint64 // the characters that some instruction tells from the one before
	for pc := range re.program {
		in := &re.program[pc]
		for _, next := range in.successors() {
			re.before[next] = append(re.before[next], uint32(pc))
		}
		edges[0] |= in.ascii[0] ^ in.ascii[0]<<1
		edges[1] |= in.ascii[1] ^ (in.ascii[1]<<1 | in.ascii[0]>>63)
		re.asserts, re.wide = re.asserts || in.Op == syntax.InstEmptyWidth, re.wide || in.wide
	}
	for b := 1; b < len(re.classes); b++ {
		re.classes[b] = re.classes[b-1]
		if b == utf8.RuneSelf || (b < utf8.RuneSelf && edges[b/64]>>(b%64)&1 != 0) {
			re.classes[b]++
		}
	}
	re.width = int(re.classes[255]) + 1
}

// mark sets each element of possible to 1 if a match may start at that byte of text, and else to 0. It reports whether
// it could.
func (s *sieve) mark(stop team.Stop, possible []byte, text string) bool {
	at, classes, possible := s.end(), &s.re.classes, possible[:len(text)]
	for i, table := len(text)-1, s.next; i >= 0 && at != 0; i-- {
		next := table[at+state(classes[text[i]])]
		if next == 0 || i%stretch == stretch-1 {
			next = s.step(stop, at, text[i])
			table = s.next
		}
		at, possible[i] = next, byte(next&1)
	}
	return at != 0
}

// fits reports whether the pattern may match all of text, and whether that is sure to be the answer.
func (s *sieve) fits(stop team.Stop, text string) (possible, sure bool) {
	if len(text) > 1024 {
		stop.Check()
	}
	at, classes, seen := s.end(), &s.re.classes, byte(0)
	for i, table := len(text)-1, s.next; i >= 0 && at > dead; i-- {
		next := table[at+state(classes[text[i]])]
		if next == 0 || i%stretch == stretch-1 {
			next = s.step(stop, at, text[i])
			table = s.next
		}
		at, seen = next, seen|text[i]
	}
	if at&1 == 0 {
		return false, at != 0
	}
	return true, !s.re.asserts && (seen < utf8.RuneSelf || !s.re.wide)
}

// dead is the state with no instructions, which has no row.
const dead state = 2

// end returns the state at the end of a text, or 0 if the sieve is full.
func (s *sieve) end() state {
	if s.last == 0 && !s.full {
		s.begin()
	}
	return s.last
}

func (s *sieve) begin() {
	s.states = map[string]state{string(make([]byte, len(s.re.program))): dead}
	s.sets, s.next = []string{""}, make([]state, s.stride())
	s.last = s.close(make([]byte, len(s.re.program)), true)
}

// stride is the even distance between rows, each of which may start one place late.
func (s *sieve) stride() int { return (s.re.width + 4) &^ 1 }

// step returns the state before byte b, given the one after it, or 0 if the sieve is full.
func (s *sieve) step(stop team.Stop, after state, b byte) state {
	stop.Check()
	cell := after + state(s.re.classes[b])
	if s.next[cell] != 0 {
		return s.next[cell]
	}
	from, set := s.sets[int(after)/s.stride()], make([]byte, len(s.re.program))
	for pc := range set {
		switch in := &s.re.program[pc]; {
		case in.Op == anyByte || in.matchesASCII(b):
			set[pc] = from[in.Out]
		case in.wide && b >= utf8.RuneSelf:
			set[pc] = from[in.Out] | from[pc]
		}
	}
	before := s.close(set, s.anywhere)
	if before != 0 {
		s.next[cell] = before
	}
	return before
}

// close adds to a set what leads to it without reading a byte, and returns its state, or 0 if the sieve is full.
func (s *sieve) close(set []byte, matches bool) state {
	var pending []uint32
	for pc := range set {
		if set[pc] != 0 || (matches && s.re.program[pc].Op == syntax.InstMatch) {
			set[pc], pending = 1, append(pending, uint32(pc))
		}
	}
	for i := 0; i < len(pending); i++ {
		for _, pc := range s.re.before[pending[i]] {
			if op := s.re.program[pc].Op; set[pc] == 0 && op != syntax.InstRune && op != anyByte {
				set[pc], pending = 1, append(pending, pc)
			}
		}
	}
	if known, ok := s.states[string(set)]; ok {
		return known
	}
	if len(s.sets)*max(len(set), 4*s.stride()) > sieveBytes {
		*s = sieve{re: s.re, full: true}
		return 0
	}
	key, added := string(set), state(len(s.next))+state(set[s.re.start])
	s.states[key], s.sets, s.next = added, append(s.sets, key), append(s.next, make([]state, s.stride())...)
	return added
}
