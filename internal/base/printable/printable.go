// Package printable makes text from a model or a file safe to show. It escapes only what a terminal would obey, so text
// in any script stays as it is. The escapes are JSON's, so JSON keeps its meaning.
package printable

import (
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Name escapes every control character, so that s stays within one cell of one line.
func Name(s string) string { return escape(s, "") }

// Text is Name, but keeps line breaks and tabs.
func Text(s string) string { return escape(s, layout) }

const layout = "\n\t"

func escape(s, keep string) string {
	if isPlain(s, keep) {
		return s
	}
	var b strings.Builder
	b.Grow(len(s))
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&b, `\x%02x`, s[0])
		case isControl(r) && !strings.ContainsRune(keep, r):
			fmt.Fprintf(&b, `\u%04x`, r)
		default:
			b.WriteString(s[:size])
		}
		s = s[size:]
	}
	return b.String()
}

// isPlain reports whether s is ASCII that needs no escape.
func isPlain[S string | []byte](s S, keep string) bool {
	for i := range len(s) {
		if c := s[i]; c-' ' > '~'-' ' && strings.IndexByte(keep, c) < 0 {
			return false
		}
	}
	return true
}

// isControl also counts the separators of lines, and the characters that reorder the text after them.
func isControl(r rune) bool {
	return unicode.IsControl(r) || '\u2028' <= r && r <= '\u202e' || '\u2066' <= r && r <= '\u2069'
}

// Writer returns a writer that passes the Text of each write on to w.
func Writer(w io.Writer) io.Writer { return writer{w} }

type writer struct{ to io.Writer }

func (w writer) Write(p []byte) (int, error) {
	if isPlain(p, layout) {
		return w.to.Write(p)
	}
	if _, err := io.WriteString(w.to, Text(string(p))); err != nil {
		return 0, err
	}
	return len(p), nil
}
