package text

import (
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/kernels/internal/rows"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	define("StringStrip", op.LikeInput(0), op.Always(each(trimSpace)))
	define("StringLower", op.LikeInput(0), changeCase('A', cases.Lower))
	define("StringUpper", op.LikeInput(0), changeCase('a', cases.Upper))
	define("StringLength", op.LikeInput(0), func(n *op.Node) (op.Kernel, error) {
		if n.Str("unit") == "BYTE" {
			return each(func(s string) int32 { return int32(len(s)) }), nil
		}
		return each(countCharacters), nil
	})
	define("Substr", func(s *op.Infer) error {
		s.SameShape(1, 2)
		return op.Broadcasting(s)
	}, substr)
}

// changeCase makes the kernel that flips the case of the 26 letters from first on or, given an encoding, of all.
func changeCase(first byte, caser func(language.Tag, ...cases.Option) cases.Caser) func(*op.Node) (op.Kernel, error) {
	return func(n *op.Node) (op.Kernel, error) {
		switch n.Str("encoding") {
		case "":
			return each(func(s string) string { return flipASCII(s, first) }), nil
		case "utf-8":
			return func(c *op.Call) error {
				convert := caser(language.Und) // has state, so calls cannot share it
				return each(func(s string) string { return convert.String(validUTF8(s)) })(c)
			}, nil
		}
		return nil, status.Invalidf(`encoding is %q, and must be "" or "utf-8"`, n.Str("encoding"))
	}
}

func flipASCII(s string, first byte) string {
	var flipped []byte
	for i := range len(s) {
		if s[i]-first < 26 {
			if flipped == nil {
				flipped = []byte(s)
			}
			flipped[i] ^= 'a' ^ 'A'
		}
	}
	if flipped == nil {
		return s
	}
	return string(flipped)
}

func countCharacters(s string) (n int32) {
	for i := range len(s) {
		if utf8.RuneStart(s[i]) {
			n++
		}
	}
	return n
}

func substr(n *op.Node) (op.Kernel, error) {
	cut := cutCharacters
	if n.Str("unit") == "BYTE" {
		cut = cutBytes
	}
	return func(c *op.Call) error {
		out := c.Output(0)
		in, starts, lengths := strs(c.In[0]), c.In[1].Ints(), c.In[2].Ints()
		for i := range out.Len() {
			s, j := in[rows.Source(i, out.Shape(), c.In[0].Shape())], rows.Source(i, out.Shape(), c.In[1].Shape())
			checkAt(c, i, s)
			var ok bool
			if strs(out)[i], ok = cut(s, starts[j], lengths[j]); !ok {
				return status.Invalidf("position %d is out of range for %s", starts[j], excerpt(s))
			}
		}
		return nil
	}, nil
}

func cutBytes(s string, start, length int) (string, bool) {
	if start < -len(s) || start > len(s) {
		return "", false
	}
	if start < 0 {
		start += len(s)
	}
	if s = s[start:]; length >= 0 && length < len(s) {
		s = s[:length]
	}
	return s, true
}

func cutCharacters(s string, start, length int) (string, bool) {
	from, ok := 0, false
	if start >= 0 {
		from, ok = skipCharacters(s, start)
	} else {
		for from = len(s); start < 0 && from > 0; {
			if from--; from == 0 || utf8.RuneStart(s[from]) {
				start++
			}
		}
		ok = start == 0
	}
	size, _ := skipCharacters(s[from:], length)
	return s[from : from+size], ok
}

// skipCharacters returns the size in bytes of the first n characters, and whether there are that many.
func skipCharacters(s string, n int) (size int, ok bool) {
	for n > 0 && size < len(s) {
		if size++; size == len(s) || utf8.RuneStart(s[size]) {
			n--
		}
	}
	return size, n == 0
}
