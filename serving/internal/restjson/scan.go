// Package restjson reads and writes the JSON of TensorFlow Serving's REST API.
//
// That is not quite JSON, since NaN, Infinity and -Infinity are numbers, and a tensor may have millions of elements.
// So this package has a scanner of its own, which goes straight from text to elements and allocates for neither.
package restjson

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

// scanner reads values one after another. Its first failure stays in err and ends the input, so loops stop by
// themselves and callers check once.
type scanner struct {
	data  []byte
	pos   int
	text  []byte // the last string that had escapes
	bytes []byte // the last string of a feature
	err   error

	account *budget.Account
}

// refused ends the input if the account gave an error, and reports whether it did.
func (s *scanner) refused(err error) bool {
	if err != nil {
		s.err, s.pos = cmp.Or(s.err, err), len(s.data)
	}
	return err != nil
}

// grow makes room for n more items in a list, and reports whether it could.
func grow[T budget.Item](s *scanner, list *[]T, n int) bool {
	if n <= cap(*list)-len(*list) {
		return true
	}
	var err error
	*list, err = budget.Grow(s.account, *list, n)
	return !s.refused(err)
}

func (s *scanner) fail(format string, args ...any) {
	if s.err == nil {
		s.err = status.Invalidf("%s (at byte %d of the JSON)", fmt.Sprintf(format, args...), s.pos)
	}
	s.pos = len(s.data)
}

// expected fails, and shows what comes instead.
func (s *scanner) expected(what string) {
	if s.peek(); s.pos == len(s.data) {
		s.fail("expected %s, but the text ends", what)
	} else {
		s.fail("expected %s, but found %q", what, s.data[s.pos:min(s.pos+24, len(s.data))])
	}
}

// peek skips white space and returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.pos < len(s.data); s.pos++ {
		if c := s.data[s.pos]; c > ' ' || c != ' ' && c != '\n' && c != '\t' && c != '\r' {
			return c
		}
	}
	return 0
}

func (s *scanner) accept(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.pos++
	return true
}

func (s *scanner) acceptWord(word string) bool {
	s.peek()
	if end := s.pos + len(word); end <= len(s.data) && string(s.data[s.pos:end]) == word {
		s.pos = end
		return true
	}
	return false
}

// element reports whether a list has an element i, and moves to it.
func (s *scanner) element(i int) bool {
	switch {
	case i > 0 && s.accept(','):
		return true
	case i == 0 && s.accept('['):
		return !s.accept(']')
	case i == 0:
		s.expected("a list")
	case !s.accept(']'):
		s.expected("a comma or ]")
	}
	return false
}

// member reports whether an object has a member i, and moves to its value. The key lasts until the next string.
func (s *scanner) member(i int) (key []byte, ok bool) {
	switch {
	case i == 0 && !s.accept('{'):
		s.expected("an object")
		return nil, false
	case s.accept('}'):
		return nil, false
	case i > 0 && !s.accept(','):
		s.expected("a comma or }")
	}
	if key = s.string(); !s.accept(':') {
		s.expected("a colon")
	}
	return key, s.err == nil
}

// members yields the keys of an object. The body must read each value.
func (s *scanner) members(yield func(key []byte) bool) {
	for i := 0; ; i++ {
		if key, ok := s.member(i); !ok || !yield(key) {
			return
		}
	}
}

// string reads a string. The result lasts until the next one.
func (s *scanner) string() []byte {
	if !s.accept('"') {
		s.expected("a string")
		return nil
	}
	start, escaped := s.pos, false
	for s.pos < len(s.data) {
		switch c := s.data[s.pos]; {
		case c == '"':
			s.pos++
			rest := s.data[start : s.pos-1]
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
			if !grow(s, &s.text, s.pos-start+utf8.UTFMax) {
				return nil
			}
			s.text = append(s.text, s.data[start:s.pos]...)
			s.escape()
			start = s.pos
		case c < ' ':
			s.fail("a string has the unescaped control character %q", c)
		default:
			s.pos++
		}
	}
	s.expected("a closing quote")
	return nil
}

func (s *scanner) escape() {
	if s.pos+1 < len(s.data) {
		if i := bytes.IndexByte([]byte(`"\/bfnrt`), s.data[s.pos+1]); i >= 0 {
			s.text, s.pos = append(s.text, "\"\\/\b\f\n\r\t"[i]), s.pos+2
			return
		}
	}
	r := s.codeUnit()
	if utf16.IsSurrogate(r) {
		if r = utf16.DecodeRune(r, s.codeUnit()); r == utf8.RuneError {
			s.fail("a string has half of a surrogate pair")
		}
	}
	s.text = utf8.AppendRune(s.text, r)
}

func (s *scanner) codeUnit() rune {
	if rest := s.data[s.pos:]; len(rest) >= 6 && string(rest[:2]) == `\u` {
		if r, err := strconv.ParseUint(string(rest[2:6]), 16, 16); err == nil {
			s.pos += 6
			return rune(r)
		}
	}
	s.expected(`an escape such as \n or \u00e9`)
	return 0
}

// atBase64 reports whether an object with the first key b64 comes next.
func (s *scanner) atBase64() bool {
	start := s.pos
	found := s.accept('{') && s.acceptWord(`"b64"`)
	s.pos = start
	return found
}

// appendBytes reads a string, or {"b64": "..."} in either alphabet and with or without padding. Dst is the account's.
func (s *scanner) appendBytes(dst []byte) []byte {
	if !s.atBase64() {
		if text := s.string(); grow(s, &dst, len(text)) {
			dst = append(dst, text...)
		}
		return dst
	}
	s.member(0)
	text, encoding := bytes.TrimRight(s.string(), "=\r\n"), base64.RawStdEncoding
	if bytes.ContainsAny(text, "-_") {
		encoding = base64.RawURLEncoding
	}
	if !grow(s, &dst, encoding.DecodedLen(len(text))) {
		return dst
	}
	dst, err := encoding.AppendDecode(dst, text)
	if err != nil {
		s.fail("b64: %v", err)
	} else if !s.accept('}') {
		s.expected("} after the value of b64")
	}
	return dst
}

// skip checks a value that is at the given depth, and drops it.
func (s *scanner) skip(depth int) {
	switch c := s.peek(); {
	case !limit.Nesting.Allows(depth):
		s.tooDeep()
	case c == '[':
		for i := 0; s.element(i); i++ {
			s.skip(depth + 1)
		}
	case c == '{':
		for range s.members {
			s.skip(depth + 1)
		}
	case c == '"':
		s.string()
	case !s.acceptWord("true") && !s.acceptWord("false") && !s.acceptWord("null"):
		s.number()
	}
}

func (s *scanner) tooDeep() { s.fail("%v", limit.Nesting.Exceeded("the depth of lists and objects")) }

// structural marks the bytes at which a value may begin or end.
var structural = [256]bool{'"': true, '[': true, ']': true, '{': true, '}': true}

// pass moves past a value that will be read later, and returns where it starts. It checks only the depth.
func (s *scanner) pass() (start int) {
	c := s.peek()
	if start = s.pos; c != '[' && c != '{' {
		s.skip(0)
		return start
	}
	for depth := 0; ; {
		rest, i := s.data[s.pos:], 0
		for i < len(rest) && !structural[rest[i]] {
			i++
		}
		if s.pos += i; i == len(rest) {
			s.expected("] or }")
			return start
		}
		switch rest[i] {
		case '"':
			s.string()
		case '[', '{':
			if s.pos, depth = s.pos+1, depth+1; !limit.Nesting.Allows(depth + 1) {
				s.tooDeep()
			}
		default:
			if s.pos, depth = s.pos+1, depth-1; depth == 0 {
				return start
			}
		}
	}
}
