package re2

import (
	"strings"

	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/kernels/internal/short"
)

// Rewrite is the text that replaces a match. In it \0 is the match, \1 to \9 are its groups, and \\ is a backslash.
type Rewrite struct {
	pieces    []piece
	groups    int  // the highest that it names
	malformed bool // whether pieces ends early, at an unknown escape
}

// piece is some text and then a group, unless that is -1.
type piece struct {
	text  string
	group int
}

// ParseRewrite never fails: what RE2 refuses, TensorFlow takes for a replacement that changes nothing.
func ParseRewrite(text string) (r Rewrite) {
	for text != "" {
		literal, escape, found := strings.Cut(text, `\`)
		p, known := piece{literal, -1}, !found
		switch {
		case escape == "":
		case escape[0] == '\\':
			p.text, known = text[:len(literal)+1], true
		case escape[0]-'0' < 10:
			p.group, known = int(escape[0]-'0'), true
		}
		if r.groups = max(r.groups, p.group); !r.malformed {
			r.pieces, r.malformed = append(r.pieces, p), !known
		}
		text = escape[min(1, len(escape)):]
	}
	return r
}

// Replace returns text with its first match, or all of them, replaced.
func (m *Matcher) Replace(text string, with Rewrite, all bool) string {
	if with.groups > m.re.groups || (with.malformed && !all) {
		return text
	}
	m.reset(text, with.groups)
	m.out = m.out[:0]
	copied, replaced := 0, false
	for from := 0; (all || !replaced) && m.find(from); {
		if replaced && m.bounds[1] == copied { // An empty match does not count right after another.
			from += characterSize(text[from:])
			continue
		}
		m.write(text[copied:m.bounds[0]])
		for _, p := range with.pieces {
			if m.write(p.text); p.group >= 0 && m.bounds[2*p.group] >= 0 {
				m.write(text[m.bounds[2*p.group]:m.bounds[2*p.group+1]])
			}
		}
		from, copied, replaced = m.bounds[1], m.bounds[1], true
	}
	if !replaced {
		return text
	}
	m.write(text[copied:])
	limit.Block(len(m.out), 1)
	return string(m.out)
}

func (m *Matcher) write(s string) {
	if len(s)+short.Slack > cap(m.out)-len(m.out) {
		m.out = limit.Grow(m.out, len(s)+short.Slack)
	}
	m.out = m.out[:len(m.out)+short.Copy(m.out[len(m.out):cap(m.out)], s)]
}

// characterSize returns the size of the first character of text, or 1 if there is none.
func characterSize(text string) int {
	if text != "" {
		if _, size, regular := decode(text); regular {
			return size
		}
	}
	return 1
}
