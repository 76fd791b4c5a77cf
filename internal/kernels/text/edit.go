package text

import (
	"sync"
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
		return each(func(s string) int32 { return int32(countCharacters(s)) }), nil
	})
	define("Substr", func(s *op.Infer) error {
		s.SameShape(1, 2)
		return op.Broadcasting(s)
	}, substr)
}

// changeCase makes the kernel that flips the case of the 26 letters from first on or, given an encoding, of all.
func changeCase(first byte, caser func(language.Tag, ...cases.Option) cases.Caser) func(*op.Node) (op.Kernel, error) {
	return func(n *op.Node) (op.Kernel, error) {
		encoding := n.Str("encoding")
		if encoding != "" && encoding != "utf-8" {
			return nil, status.Invalidf(`encoding is %q, and must be "" or "utf-8"`, encoding)
		}
		flip := func(text []byte) { flipCase(text, first) }
		casers := sync.Pool{New: func() any { return new(caser(language.Und)) }} // they have state
		return rewrite(func(w *writer, s string) error {
			if encoding != "" && !isASCII(s) {
				convert := casers.Get().(*cases.Caser)
				s = convert.String(validUTF8(s))
				casers.Put(convert)
			}
			w.grow(len(s))
			w.text, w.edit = append(w.text, s...), flip
			return nil
		}), nil
	}
}

func substr(n *op.Node) (op.Kernel, error) {
	inBytes := n.Str("unit") == "BYTE"
	return func(c *op.Call) error {
		shape, out, in := c.OutputDims(0), strs(c.Output(0)), strs(c.In[0])
		starts, lengths := c.In[1].Ints(), c.In[2].Ints()
		return spread(c, len(out), costOf(in), func(lo, hi int) error {
			for i := lo; i < hi; i++ {
				from, j := i, 0
				if len(in) != len(out) {
					from = rows.Source(i, shape, c.In[0].Shape())
				}
				if len(starts) == len(out) {
					j = i
				} else if len(starts) > 1 {
					j = rows.Source(i, shape, c.In[1].Shape())
				}
				s, ok := in[from], false
				if inBytes {
					out[i], ok = cutBytes(s, starts[j], lengths[j])
				} else {
					checkLong(c, s)
					out[i], ok = cutCharacters(s, starts[j], lengths[j])
				}
				if !ok {
					return status.Invalidf("position %d is out of range for %s", starts[j], excerpt(s))
				}
			}
			return nil
		})
	}, nil
}

func cutBytes(s string, start, length int) (string, bool) {
	if start < -len(s) || start > len(s) {
		return "", false
	}
	if start < 0 {
		start += len(s)
	}
	return s[start:][:min(uint(length), uint(len(s)-start))], true // a negative length takes all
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
