package re2

import (
	"regexp/syntax"
	"slices"
	"unicode/utf8"

	"github.com/runnel-ml/runnel/internal/base/team"
)

// sieve finds where matches may start, with one look-up for each byte. It is a deterministic automaton that reads a
// text backwards, and whose states are made as they are met. A state is the set of the instructions from which the
// rest of the text leads to a match. Assertions look at the byte before too, so what reads no byte joins a set only on
// the way out of its state, and each match is reported one byte late.
//
// It errs only towards matching, by letting an instruction that matches some character beyond ASCII take any run of
// such bytes. The backtracker has the last word.
type sieve struct {
	re       *Regexp
	anywhere bool // whether a match may end before the text does
	full     bool // whether it has run out of room, and is of no more use

	sets   []string // of each state, with a byte for each instruction, and one for the kind of the byte last read
	states map[string]state
	next   []state // a row for each state, with a column for each class and one for the start of a text; 0 if unknown
	last   state   // at the end of a text
}

// state is where its row starts, which is odd if a match may start after the byte last read.
type state uint32

const (
	sieveBytes = 1 << 20 // the most that the sets of a sieve take, and the most that its rows do
	stretch    = 1 << 12 // bytes between checks for cancellation
)

// findClasses prepares the program for sieves.
func (re *Regexp) findClasses() {
	re.before = make([][]uint32, len(re.program))
	asserts := false
	var edges [2]uint64 // the characters that some instruction tells from the one before
	for pc := range re.program {
		in := &re.program[pc]
		for _, next := range in.successors() {
			re.before[next] = append(re.before[next], uint32(pc))
		}
		edges[0] |= in.ascii[0] ^ in.ascii[0]<<1
		edges[1] |= in.ascii[1] ^ (in.ascii[1]<<1 | in.ascii[0]>>63)
		asserts, re.wide = asserts || in.Op == syntax.InstEmptyWidth, re.wide || in.wide
	}
	for b := 1; b < len(re.classes); b++ {
		re.classes[b] = re.classes[b-1]
		if b == utf8.RuneSelf || (b < utf8.RuneSelf && edges[b/64]>>(b%64)&1 != 0) ||
			(asserts && kindOf(b) != kindOf(b-1)) {
			re.classes[b]++
		}
	}
	re.width = int(re.classes[255]) + 1
}

// edge stands for what is before the first byte of a text, or after its last.
const edge = -1

// kindOf returns one of the bytes that no assertion tells from b, or 0 for the edge.
func kindOf(b int) byte {
	switch {
	case b == edge:
		return 0
	case b == '\n':
		return '\n'
	case syntax.IsWordChar(rune(b)):
		return 'a'
	}
	return ' '
}

// mark sets each element of possible to 1 if a match may start after that byte of text, and else to 0. It reports
// whether it could.
func (s *sieve) mark(stop team.Stop, possible []byte, text string) bool {
	at, classes, possible := s.end(), &s.re.classes, possible[:len(text)]
	for i := len(text); i > 0 && at != 0; {
		for table, until := s.next, max(i-stretch, 0); i > until; i-- {
			next := table[uint(at)+uint(classes[text[i-1]])]
			if next == 0 {
				break
			}
			at, possible[i-1] = next, byte(next&1)
		}
		if i > 0 {
			i--
			at = s.step(stop, at, int(text[i]))
			possible[i] = byte(at & 1)
		}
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
		next := table[uint(at)+uint(classes[text[i]])]
		if next == 0 || i%stretch == stretch-1 {
			next = s.step(stop, at, int(text[i]))
			table = s.next
		}
		at, seen = next, seen|text[i]
	}
	if at > dead {
		at = s.step(team.Never, at, edge)
	}
	if at&1 == 0 {
		return false, at != 0
	}
	return true, seen < utf8.RuneSelf || !s.re.wide
}

// dead is the state from which nothing can match.
const dead state = 2

// end returns the state at the end of a text, or 0 if the sieve is full.
func (s *sieve) end() state {
	if s.last == 0 && !s.full {
		s.begin()
	}
	return s.last
}

func (s *sieve) begin() {
	s.states, s.sets, s.next = map[string]state{}, []string{""}, make([]state, s.stride())
	s.last = s.stateOf(make([]byte, len(s.re.program)+1), 0)
}

// stride is the even distance between rows, each of which may start one place late.
func (s *sieve) stride() int { return (s.re.width + 3) &^ 1 }

// step returns the state before b, which is a byte or the edge, given the one after it; or 0 if the sieve is full.
func (s *sieve) step(stop team.Stop, after state, b int) state {
	stop.Check()
	cell := int(after) + s.re.width
	if b != edge {
		cell = int(after) + int(s.re.classes[b])
	}
	if s.next[cell] != 0 {
		return s.next[cell]
	}
	from := s.closure(s.sets[int(after)/s.stride()], b)
	set := make([]byte, len(from)+1)
	for pc := range from {
		switch in := &s.re.program[pc]; {
		case b == edge:
		case in.Op == anyByte || in.matchesASCII(byte(b)):
			set[pc] = from[in.Out]
		case in.wide && b >= utf8.RuneSelf:
			set[pc] = from[in.Out] | from[pc]
		}
	}
	before, starts := dead, from[s.re.start]
	if s.anywhere || starts != 0 || slices.Contains(set, 1) {
		set[len(from)] = kindOf(b)
		before = s.stateOf(set, starts)
	}
	if before != 0 {
		s.next[cell] = before
	}
	return before
}

// closure returns a state's instructions, and those that lead to them without reading a byte, where b comes before.
func (s *sieve) closure(key string, b int) []byte {
	program := s.re.program
	set, after := []byte(key[:len(program)]), rune(key[len(program)])
	if after == rune(kindOf(edge)) {
		after = edge
	}
	var pending []uint32
	for pc := range set {
		if set[pc] != 0 || (program[pc].Op == syntax.InstMatch && (s.anywhere || after == edge)) {
			set[pc], pending = 1, append(pending, uint32(pc))
		}
	}
	for i := 0; i < len(pending); i++ {
		for _, pc := range s.re.before[pending[i]] {
			in := &program[pc]
			if set[pc] == 0 && in.Op != syntax.InstRune && in.Op != anyByte &&
				(in.Op != syntax.InstEmptyWidth || in.MatchEmptyWidth(rune(b), after)) {
				set[pc], pending = 1, append(pending, pc)
			}
		}
	}
	return set
}

// stateOf returns the state with a set, which is odd if starts is 1; or 0 if the sieve is full.
func (s *sieve) stateOf(set []byte, starts byte) state {
	key := string(append(set, starts))
	if known, ok := s.states[key]; ok {
		return known
	}
	if len(s.sets)*max(len(key), 4*s.stride()) > sieveBytes {
		*s = sieve{re: s.re, full: true}
		return 0
	}
	added := state(len(s.next)) + state(starts)
	s.states[key], s.sets, s.next = added, append(s.sets, key), append(s.next, make([]state, s.stride())...)
	return added
}
