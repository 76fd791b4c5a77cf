package re2

import (
	"bytes"
	"math"
	"regexp/syntax"
	"strings"
	"unicode/utf8"

	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/team"
)

// Matcher searches one text at a time, by backtracking. It never takes the same instruction at the same place twice,
// even for different matches, so all the matches of a text take time linear in its length. For that it keeps a bit for
// each byte and each instruction that has several ways to it.
type Matcher struct {
	re             *Regexp
	stop           team.Stop
	steps, checkAt int

	text    string
	visited []uint64
	choices []choice
	bounds  []int // where the match and its first groups start and end, or -1
	out     []byte

	anywhere, whole sieve  // for matches that may end anywhere, and only with the text
	misses          int    // the starts that have failed in this text
	possible        []byte // once those are many, 1 at each place where a match may start
}

// choice is what is left to try: instruction pc at the places from at+more down to at. If undoes is set, it is instead
// that bounds[pc] was at.
type choice struct {
	at     int
	pc     uint32
	more   uint16
	undoes bool
}

// Matcher returns a matcher that stop can end.
func (re *Regexp) Matcher(stop team.Stop) *Matcher {
	m, ok := re.matchers.Get().(*Matcher)
	if !ok {
		m = &Matcher{re: re, anywhere: sieve{re: re, anywhere: true}, whole: sieve{re: re}}
	}
	m.stop = stop
	return m
}

// Release ends the use of m, and lets a later matcher have its memory and what its sieves have learned.
func (m *Matcher) Release() {
	m.text, m.stop = "", team.Never
	m.re.matchers.Put(m)
}

func (m *Matcher) reset(text string, groups int) {
	m.stop.Check()
	words := int(min(m.bit(len(text)+1, 63)/64, math.MaxInt))
	m.text, m.visited = text, limit.Grow(m.visited[:0], words)[:words]
	m.bounds = limit.Grow(m.bounds[:0], 2+2*groups)[:2+2*groups]
	m.misses, m.possible = 0, m.possible[:0]
	clear(m.visited)
}

// bit returns a place in visited.
func (m *Matcher) bit(at, join int) uint64 { return uint64(at)*uint64(m.re.joins) + uint64(join) }

// FullMatch reports whether the pattern matches all of text.
func (m *Matcher) FullMatch(text string) bool {
	if text != "" && !m.re.starts[text[0]] {
		return false
	}
	if possible, sure := m.whole.fits(m.stop, text); sure {
		return possible
	}
	m.reset(text, 0)
	return m.matchAt(0, len(text))
}

// find sets bounds to the first match that starts at from or later, and reports whether there is one.
func (m *Matcher) find(from int) bool {
	for i := range m.bounds {
		m.bounds[i] = -1
	}
	for at := from; at <= len(m.text) && (at == 0 || !m.re.anchored); at++ {
		if !m.re.anchored {
			at = m.nextStart(at)
		}
		if !m.matchAt(at, at) {
			m.miss(at)
			continue
		}
		// What was visited has failed, except on the way to this match. Only its end can be reached again.
		for bit := m.bit(m.bounds[1], 0); bit < m.bit(m.bounds[1]+1, 0); bit++ {
			m.visited[bit/64] &^= 1 << (bit % 64)
		}
		return true
	}
	return false
}

// nextStart returns the first place from at on where a match may start, or else the end of the text.
func (m *Matcher) nextStart(at int) int {
	text, skip := m.text, 0
	switch {
	case len(m.possible) > 0:
		skip = bytes.IndexByte(m.possible[at:], 1)
	case m.re.only >= 0:
		skip = strings.IndexByte(text[at:], byte(m.re.only))
	default:
		for starts := &m.re.starts; at < len(text) && !starts[text[at]]; {
			at++
		}
	}
	if skip < 0 {
		return len(text)
	}
	return at + skip
}

// miss notes a start that failed. Once one for every few bytes has, it pays to sift the rest of the text.
func (m *Matcher) miss(at int) {
	if m.misses++; m.misses < 2+at/16 || len(m.possible) > 0 || m.anywhere.full {
		return
	}
	m.possible = limit.Grow(m.possible, len(m.text)+1)[:len(m.text)+1]
	if !m.anywhere.mark(m.stop, m.possible[at+1:], m.text[at:]) {
		m.possible = m.possible[:0]
	}
}

// matchAt looks for the preferred match that starts at start, and does not end before end.
func (m *Matcher) matchAt(start, end int) bool {
	m.choices = m.choices[:0]
	for pc, at, ok := m.re.start, start, true; ok; pc, at, ok = m.backtrack() {
		if at = m.follow(pc, at); at >= end {
			m.bounds[0], m.bounds[1] = start, at
			return true
		}
	}
	return false
}

// follow takes the preferred way from an instruction, and notes the others. It returns where it matches, or -1.
func (m *Matcher) follow(pc uint32, at int) int {
	for text, program := m.text, m.re.program; ; {
		if m.steps++; m.steps >= m.checkAt {
			m.checkAt = m.steps + 4096
			m.stop.Check()
		}
		in := &program[pc]
		if in.join >= 0 {
			bit := m.bit(at, in.join)
			if m.visited[bit/64]>>(bit%64)&1 != 0 {
				return -1
			}
			m.visited[bit/64] |= 1 << (bit % 64)
		}
		switch pc = in.Out; in.Op {
		case syntax.InstRune, anyByte:
			switch {
			case at == len(text):
				return -1
			case in.matchesASCII(text[at]) || in.Op == anyByte:
				at++
			case text[at] < utf8.RuneSelf:
				return -1
			default:
				size := in.matchOther(text[at:])
				if at += size; size == 0 {
					return -1
				}
			}
		case syntax.InstAlt:
			if in.loops {
				at = m.repeat(in, at)
			}
			m.push(choice{pc: in.Arg, at: at})
		case syntax.InstCapture:
			if int(in.Arg) < len(m.bounds) {
				m.push(choice{pc: in.Arg, at: m.bounds[in.Arg], undoes: true})
				m.bounds[in.Arg] = at
			}
		case syntax.InstEmptyWidth:
			if !in.MatchEmptyWidth(m.byteAt(at-1), m.byteAt(at)) {
				return -1
			}
		case syntax.InstMatch:
			return at
		case syntax.InstFail:
			return -1
		}
	}
}

// repeat goes round a loop of one instruction for as many characters of ASCII as it can, and returns where it is then.
// It leaves the visits and the choices that follow would.
func (m *Matcher) repeat(loop *instruction, at int) int {
	body, start := &m.re.program[loop.Out], at
	join := max(loop.join, body.join)
	if min(loop.join, body.join) >= 0 || join < 0 {
		return at
	}
	bit := m.bit(at, join) // the one to set next
	if loop.join >= 0 {
		bit += uint64(m.re.joins)
	}
	text, visited, step := m.text[:at+min(len(m.text)-at, math.MaxUint16)], m.visited, uint64(m.re.joins)
	for ; at < len(text) && body.matchesASCII(text[at]) && visited[bit/64]>>(bit%64)&1 == 0; at, bit = at+1, bit+step {
		visited[bit/64] |= 1 << (bit % 64)
	}
	if at > start {
		m.push(choice{pc: loop.Arg, at: start, more: uint16(at - start - 1)})
	}
	m.steps += at - start
	return at
}

func (m *Matcher) byteAt(at int) rune {
	if at < 0 || at == len(m.text) {
		return -1
	}
	return rune(m.text[at])
}

func (m *Matcher) push(c choice) {
	if n := len(m.choices); n > 0 && !c.undoes {
		last := &m.choices[n-1]
		if last.pc == c.pc && !last.undoes && last.more < math.MaxUint16-c.more && last.at+int(last.more)+1 == c.at {
			last.more += c.more + 1
			return
		}
	}
	if len(m.choices) == cap(m.choices) {
		m.choices = limit.Grow(m.choices, 16)
	}
	m.choices = append(m.choices, c)
}

// backtrack returns the latest choice that is left.
func (m *Matcher) backtrack() (pc uint32, at int, ok bool) {
	for len(m.choices) > 0 {
		last := &m.choices[len(m.choices)-1]
		if last.more > 0 {
			last.more--
			return last.pc, last.at + int(last.more) + 1, true
		}
		if m.choices = m.choices[:len(m.choices)-1]; !last.undoes {
			return last.pc, last.at, true
		}
		m.bounds[last.pc] = last.at
	}
	return 0, 0, false
}
