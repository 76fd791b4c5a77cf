// Package re2 matches regular expressions against bytes, as the RE2 library does in TensorFlow.
//
// Package regexp has RE2's syntax, and parses and compiles for this one, but it reads text differently. It takes a
// byte that is not UTF-8 for U+FFFD, which . and [^a] match; it refuses the encodings of surrogates; it starts no match
// inside a character; and it lacks \C. Nor can it be stopped, and replacing every match may take it quadratic time.
package re2

import (
	"errors"
	"regexp/syntax"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

// anyByte is the instruction for \C, after those of package syntax.
const anyByte = syntax.InstNop + 16

type instruction struct {
	syntax.Inst
	ascii [2]uint64 // the characters below 128 that it matches
	loose bool      // whether it matches all others. RE2 then also takes long forms, and numbers past the last rune.
	wide  bool      // whether it may match any other
	loops bool      // whether it is a choice that prefers one character, and then comes again
	join  int       // if several ways lead to it, its place among such instructions; otherwise -1
}

// Regexp is a compiled pattern. It is safe for concurrent use.
type Regexp struct {
	program  []instruction
	start    uint32
	joins    int
	groups   int       // in parentheses
	anchored bool      // whether a match can only start the text
	starts   [256]bool // the bytes at which a match can start
	only     int       // the one such byte, or -1
	matchers sync.Pool

	classes [256]uint8 // bytes of one class are alike to a sieve
	width   int        // the number of classes
	before  [][]uint32 // the instructions that lead to each
	wide    bool       // whether it can match a character beyond ASCII
}

// Compile parses a pattern.
func Compile(pattern string) (*Regexp, error) {
	pattern, mark, marks := markAnyBytes(pattern)
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil, err
	}
	names := tree.CapNames()
	numbers := make([]uint32, len(names)) // of the groups, without the marks
	re := &Regexp{}
	for i, name := range names[1:] {
		if name == mark {
			marks--
			continue
		}
		re.groups++
		numbers[i+1] = uint32(re.groups)
	}
	if marks != 0 {
		return nil, errors.New(`a class of characters cannot hold \C`)
	}
	prog, err := syntax.Compile(tree.Simplify())
	if err != nil {
		return nil, err
	}
	re.start, re.anchored = uint32(prog.Start), prog.StartCond()&syntax.EmptyBeginText != 0
	for _, inst := range prog.Inst {
		if inst.Op == syntax.InstCapture {
			number, closes := numbers[inst.Arg/2], inst.Arg%2
			if inst.Arg = 2*number + closes; number == 0 {
				inst.Op = []syntax.InstOp{anyByte, syntax.InstNop}[closes]
			}
		}
		re.program = append(re.program, newInstruction(inst))
	}
	re.findJoins()
	re.findStarts()
	re.findClasses()
	return re, nil
}

// markAnyBytes replaces each \C with an empty group, and returns their name and their number.
func markAnyBytes(pattern string) (marked, name string, n int) {
	longest := 0
	for run := range strings.FieldsFuncSeq(pattern, func(r rune) bool { return r != '_' }) {
		longest = max(longest, len(run))
	}
	name = strings.Repeat("_", longest+1)
	var out strings.Builder
	for rest := pattern; rest != ""; {
		size := 1
		switch {
		case strings.HasPrefix(rest, `\C`):
			out.WriteString("(?P<" + name + ">)")
			rest, n = rest[2:], n+1
			continue
		case strings.HasPrefix(rest, `\Q`):
			quoted, _, _ := strings.Cut(rest, `\E`)
			size = len(quoted)
		case rest[0] == '\\':
			size = min(2, len(rest))
		}
		out.WriteString(rest[:size])
		rest = rest[size:]
	}
	return out.String(), name, n
}

func newInstruction(inst syntax.Inst) instruction {
	in := instruction{Inst: inst, join: -1}
	switch inst.Op {
	case syntax.InstRune, syntax.InstRune1, syntax.InstRuneAny, syntax.InstRuneAnyNotNL:
		in.Op = syntax.InstRune
		for r := range rune(utf8.RuneSelf) {
			if in.MatchRune(r) {
				in.ascii[r/64] |= 1 << (r % 64)
			}
		}
		n := len(in.Rune)
		in.loose = n > 1 && in.Rune[n-2] <= utf8.RuneSelf && in.Rune[n-1] == unicode.MaxRune
		// One rune may stand for its other cases, and K and S have some beyond ASCII.
		in.wide = (n == 1 && syntax.Flags(in.Arg)&syntax.FoldCase != 0) ||
			slices.ContainsFunc(in.Rune, func(r rune) bool { return r >= utf8.RuneSelf })
	}
	return in
}

func (in *instruction) successors() []uint32 {
	switch in.Op {
	case syntax.InstMatch, syntax.InstFail:
		return nil
	case syntax.InstAlt:
		return []uint32{in.Out, in.Arg}
	}
	return []uint32{in.Out}
}

func (re *Regexp) findJoins() {
	ways := make([]int, len(re.program))
	ways[re.start]++
	for i := range re.program {
		if in := &re.program[i]; in.Op == syntax.InstAlt {
			body := &re.program[in.Out]
			in.loops = body.Op == syntax.InstRune && int(body.Out) == i
		}
		for _, next := range re.program[i].successors() {
			if ways[next]++; ways[next] == 2 {
				re.program[next].join = re.joins
				re.joins++
			}
		}
	}
}

func (re *Regexp) findStarts() {
	seen := make([]bool, len(re.program))
	for pending := []uint32{re.start}; len(pending) > 0; {
		pc := pending[len(pending)-1]
		if pending = pending[:len(pending)-1]; seen[pc] {
			continue
		}
		seen[pc] = true
		in := &re.program[pc]
		if in.Op != syntax.InstRune && in.Op != syntax.InstMatch && in.Op != anyByte {
			pending = append(pending, in.successors()...)
			continue
		}
		for b := range re.starts {
			if in.Op != syntax.InstRune || in.matchesASCII(byte(b)) || (b >= 0xc2 && in.wide) {
				re.starts[b] = true
			}
		}
	}
	if re.only = slices.Index(re.starts[:], true); slices.Contains(re.starts[re.only+1:], true) {
		re.only = -1
	}
}

func (in *instruction) matchesASCII(b byte) bool {
	return b < utf8.RuneSelf && in.ascii[b/64&1]>>(b%64)&1 != 0
}

// matchOther returns the size of the character beyond ASCII that text starts with, if it matches, or else 0.
func (in *instruction) matchOther(text string) int {
	r, size, regular := decode(text)
	if size > 0 && (in.loose || (regular && in.MatchRune(r))) {
		return size
	}
	return 0
}

// decode reads a sequence of 2 to 4 bytes that has the form of UTF-8, or else returns the size 0. Regular is whether it
// is the shortest form of a rune, which may be a surrogate.
func decode(text string) (r rune, size int, regular bool) {
	var least rune
	switch lead := text[0]; {
	case lead < 0xc2 || lead > 0xf4:
		return 0, 0, false
	case lead < 0xe0:
		size, least = 2, 0x80
	case lead < 0xf0:
		size, least = 3, 0x800
	default:
		size, least = 4, 0x10000
	}
	r = rune(text[0] & (0x7f >> size))
	for i := 1; i < size; i++ {
		if i == len(text) || utf8.RuneStart(text[i]) {
			return 0, 0, false
		}
		r = r<<6 | rune(text[i]&0x3f)
	}
	return r, size, least <= r && r <= unicode.MaxRune
}
