// Package tensorjson reads tensors from JSON, and writes them as it.
//
// What people send is not quite JSON, since NaN, Infinity and -Infinity are numbers, and a tensor may have millions of
// elements. So this package has a scanner of its own, which goes straight from text to elements and allocates for
// neither. What surrounds the tensors, in a request or a file, is for its callers to read.
package tensorjson

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/runnel-ml/runnel/internal/base/budget"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/status"
)

// Scanner reads values one after another. Its first failure stays in Err and ends the input, so loops stop by
// themselves and callers check once.
type Scanner struct {
	Pos int // of the next byte; a caller may go back to where a value starts
	Err error

	// Lenient also takes a number in quotes, true and false as 1 and 0, and a whole number such as 2.0 as an integer.
	Lenient bool

	data    []byte
	text    []byte // the last string that had escapes
	account *budget.Account
}

// Reset starts on data, and keeps only small buffers. The account holds all that is made of the data.
func (s *Scanner) Reset(a *budget.Account, data []byte) {
	*s = Scanner{data: data, text: budget.Keep(s.text), account: a}
}

// AtEnd reports whether nothing but white space is left.
func (s *Scanner) AtEnd() bool {
	s.Peek()
	return s.Pos == len(s.data)
}

// Refused ends the input if the account gave an error, and reports whether it did.
func (s *Scanner) Refused(err error) bool {
	if err != nil {
		s.Err, s.Pos = cmp.Or(s.Err, err), len(s.data)
	}
	return err != nil
}

// grow makes room for n more items in a list, and reports whether it could.
func grow[T budget.Item](s *Scanner, list *[]T, n int) bool {
	if n <= cap(*list)-len(*list) {
		return true
	}
	var err error
	*list, err = budget.Grow(s.account, *list, n)
	return !s.Refused(err)
}

// Fail ends the input with an error that says where it was.
func (s *Scanner) Fail(format string, args ...any) {
	if s.Err == nil {
		line := 1 + bytes.Count(s.data[:s.Pos], []byte("\n"))
		s.Err = status.Invalidf("%s (at line %d, byte %d of the JSON)", fmt.Sprintf(format, args...), line, s.Pos)
	}
	s.Pos = len(s.data)
}

// Expected fails, and shows what comes instead.
func (s *Scanner) Expected(what string) {
	if s.AtEnd() {
		s.Fail("expected %s, but the text ends", what)
	} else {
		s.Fail("expected %s, but found %q", what, s.data[s.Pos:min(s.Pos+24, len(s.data))])
	}
}

// Peek skips white space and returns the next byte, or 0 at the end.
func (s *Scanner) Peek() byte {
	for ; s.Pos < len(s.data); s.Pos++ {
		if c := s.data[s.Pos]; c > ' ' || c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c
		}
	}
	return 0
}

func (s *Scanner) accept(c byte) bool {
	if s.Peek() != c {
		return false
	}
	s.Pos++
	return true
}

// AcceptWord reports whether word comes next, and if so moves past it.
func (s *Scanner) AcceptWord(word string) bool {
	s.Peek()
	if end := s.Pos + len(word); end <= len(s.data) && string(s.data[s.Pos:end]) == word {
		s.Pos = end
		return true
	}
	return false
}

// Element reports whether a list has an element i, and moves to it.
func (s *Scanner) Element(i int) bool {
	switch {
	case i > 0 && s.accept(','):
		return true
	case i == 0 && s.accept('['):
		return !s.accept(']')
	case i == 0:
		s.Expected("a list")
	case !s.accept(']'):
		s.Expected("a comma or ]")
	}
	return false
}

// member reports whether an object has a member i, and moves to its value. The key lasts until the next string.
func (s *Scanner) member(i int) (key []byte, ok bool) {
	switch {
	case i == 0 && !s.accept('{'):
		s.Expected("an object")
		return nil, false
	case s.accept('}'):
		return nil, false
	case i > 0 && !s.accept(','):
		s.Expected("a comma or }")
	}
	if key = s.Text(); !s.accept(':') {
		s.Expected("a colon")
	}
	return key, s.Err == nil
}

// Members yields the keys of an object. The body must read each value.
func (s *Scanner) Members(yield func(key []byte) bool) {
	for i := 0; ; i++ {
		if key, ok := s.member(i); !ok || !yield(key) {
			return
		}
	}
}

// Text reads a string. The result lasts until the next one.
func (s *Scanner) Text() []byte {
	if !s.accept('"') {
		s.Expected("a string")
		return nil
	}
	start, escaped := s.Pos, false
	for s.Pos < len(s.data) {
		switch c := s.data[s.Pos]; {
		case c == '"':
			s.Pos++
			rest := s.data[start : s.Pos-1]
			if !escaped {
				return rest
			}
			if grow(s, &s.text, len(rest)) {
				s.text = append(s.text, rest...)
			}
			return s.text
		case c == '\\':
			if !escaped {
				s.text, escaped = s.text[:0], true
			}
			if !grow(s, &s.text, s.Pos-start+utf8.UTFMax) {
				return nil
			}
			s.text = append(s.text, s.data[start:s.Pos]...)
			s.escape()
			start = s.Pos
		case c < ' ':
			s.Fail("a string has the unescaped control character %q", c)
		default:
			s.Pos++
		}
	}
	s.Expected("a closing quote")
	return nil
}

func (s *Scanner) escape() {
	if s.Pos+1 < len(s.data) {
		if i := bytes.IndexByte([]byte(`"\/bfnrt`), s.data[s.Pos+1]); i >= 0 {
			s.text, s.Pos = append(s.text, "\"\\/\b\f\n\r\t"[i]), s.Pos+2
			return
		}
	}
	r := s.codeUnit()
	if utf16.IsSurrogate(r) {
		if r = utf16.DecodeRune(r, s.codeUnit()); r == utf8.RuneError {
			s.Fail("a string has half of a surrogate pair")
		}
	}
	s.text = utf8.AppendRune(s.text, r)
}

func (s *Scanner) codeUnit() rune {
	if rest := s.data[s.Pos:]; len(rest) >= 6 && string(rest[:2]) == `\u` {
		if r, err := strconv.ParseUint(string(rest[2:6]), 16, 16); err == nil {
			s.Pos += 6
			return rune(r)
		}
	}
	s.Expected(`an escape such as \n or \u00e9`)
	return 0
}

// AtBase64 reports whether an object with the first key b64 comes next.
func (s *Scanner) AtBase64() bool {
	start := s.Pos
	found := s.accept('{') && s.AcceptWord(`"b64"`)
	s.Pos = start
	return found
}

// AppendBytes reads a string, or {"b64": "..."} in either alphabet and with or without padding. Dst is the account's.
func (s *Scanner) AppendBytes(dst []byte) []byte {
	if !s.AtBase64() {
		if text := s.Text(); grow(s, &dst, len(text)) {
			dst = append(dst, text...)
		}
		return dst
	}
	s.member(0)
	text, encoding := bytes.TrimRight(s.Text(), "=\r\n"), base64.RawStdEncoding
	if bytes.ContainsAny(text, "-_") {
		encoding = base64.RawURLEncoding
	}
	if !grow(s, &dst, encoding.DecodedLen(len(text))) {
		return dst
	}
	dst, err := encoding.AppendDecode(dst, text)
	if err != nil {
		s.Fail("b64: %v", err)
	} else if !s.accept('}') {
		s.Expected("} after the value of b64")
	}
	return dst
}

// Skip checks a value that is at the given depth, and drops it.
func (s *Scanner) Skip(depth int) {
	switch c := s.Peek(); {
	case !limit.Nesting.Allows(depth):
		s.tooDeep()
	case c == '[':
		for i := 0; s.Element(i); i++ {
			s.Skip(depth + 1)
		}
	case c == '{':
		for range s.Members {
			s.Skip(depth + 1)
		}
	case c == '"':
		s.Text()
	case c == '-' || c-'0' <= 9 || c == 'N' || c == 'I':
		s.number()
	case !s.AcceptWord("true") && !s.AcceptWord("false") && !s.AcceptWord("null"):
		s.Expected("a value")
	}
}

func (s *Scanner) tooDeep() { s.Fail("%v", limit.Nesting.Exceeded("the depth of lists and objects")) }

// structural marks the bytes at which a value may begin or end.
var structural = [256]bool{'"': true, '[': true, ']': true, '{': true, '}': true}

// Pass moves past a value that will be read later, and returns where it starts. It checks only the depth.
func (s *Scanner) Pass() (start int) {
	c := s.Peek()
	if start = s.Pos; c != '[' && c != '{' {
		s.Skip(0)
		return start
	}
	for depth := 0; ; {
		rest, i := s.data[s.Pos:], 0
		for i < len(rest) && !structural[rest[i]] {
			i++
		}
		if s.Pos += i; i == len(rest) {
			s.Expected("] or }")
			return start
		}
		switch rest[i] {
		case '"':
			s.Text()
		case '[', '{':
			if s.Pos, depth = s.Pos+1, depth+1; !limit.Nesting.Allows(depth + 1) {
				s.tooDeep()
			}
		default:
			if s.Pos, depth = s.Pos+1, depth-1; depth == 0 {
				return start
			}
		}
	}
}
