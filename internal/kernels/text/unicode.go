package text

import (
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/kernels/internal/rows"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	define("UnicodeDecode", decodeShape, unicodeDecode)
	define("UnicodeDecodeWithOffsets", decodeShape, unicodeDecode)
	define("UnicodeTranscode", op.LikeInput(0), unicodeTranscode)
	define("UnicodeEncode", func(s *op.Infer) error {
		s.WithRank(0, 1)
		s.Set(0, rows.Plus(s.WithRank(1, 1)[0], -1))
		return nil
	}, unicodeEncode)
}

// errorPolicy says what becomes of characters that are not valid.
type errorPolicy struct {
	strict, drop bool
	controls     bool // treat control characters so too
	replacement  rune
}

func policyOf(n *op.Node) (errorPolicy, error) {
	mode, replacement := n.Str("errors"), n.Int("replacement_char")
	if replacement < 0 || replacement > unicode.MaxRune {
		return errorPolicy{}, status.Invalidf("replacement_char %d is not a Unicode code point", replacement)
	}
	return errorPolicy{mode == "strict", mode == "ignore", n.Bool("replace_control_characters"), rune(replacement)}, nil
}

// reader decodes strings of one encoding under one policy.
type reader struct {
	errorPolicy
	from encoding
	utf8 bool
}

func readerOf(n *op.Node) *reader {
	name := n.Str("input_encoding")
	return &reader{op.Must(policyOf(n)), op.Must(encodingNamed(name)), normalName(name) == "utf8"}
}

// takesAsIs reports whether s is UTF-8 in which the policy finds nothing to change.
func (d *reader) takesAsIs(s string) bool { return d.utf8 && !d.controls && utf8.ValidString(s) }

// decode counts the characters of s. It stores as many as fit in runes, and in offsets those of their first bytes.
func (d *reader) decode(runes []rune, offsets []int64, s string) (n int, err error) {
	if d.takesAsIs(s) {
		return decodeValid(runes, offsets, s), nil
	}
	next, mark := d.from(s)
	for offset, at := 0, mark; at < len(s); offset = at {
		r, size := next(s[at:])
		at += size
		switch {
		case r == malformed && d.strict:
			return 0, status.Invalidf("%s is not valid in its encoding at byte %d", excerpt(s), offset)
		case r != malformed && (r >= ' ' || !d.controls):
		case d.drop:
			continue
		default:
			r = d.replacement
		}
		if n < len(runes) {
			runes[n] = r
		}
		if n < len(offsets) {
			offsets[n] = int64(offset)
		}
		n++
	}
	return n, nil
}

// decodeValid is decode for valid UTF-8, and for lists that are empty or have room for all.
func decodeValid(runes []rune, offsets []int64, s string) (n int) {
	if len(runes) == 0 {
		return countCharacters(s)
	}
	for at := 0; at < len(s); {
		if len(s)-at >= 8 && word(s[at:])&highBits == 0 {
			b, r := s[at:at+8], runes[n:n+8]
			r[0], r[1], r[2], r[3] = rune(b[0]), rune(b[1]), rune(b[2]), rune(b[3])
			r[4], r[5], r[6], r[7] = rune(b[4]), rune(b[5]), rune(b[6]), rune(b[7])
			if len(offsets) > 0 {
				for i := range offsets[n : n+8] {
					offsets[n+i] = int64(at + i)
				}
			}
			at, n = at+8, n+8
			continue
		}
		r, size := utf8.DecodeRuneInString(s[at:])
		if runes[n] = r; len(offsets) > 0 {
			offsets[n] = int64(at)
		}
		at, n = at+size, n+1
	}
	return n
}

func decodeShape(s *op.Infer) error {
	s.SetAll(op.Unknown)
	s.Set(0, rows.Plus(dense.Count(s.Dims(0)), 1))
	return nil
}

func unicodeDecode(n *op.Node) (op.Kernel, error) {
	d := readerOf(n)
	return func(c *op.Call) error {
		in := strs(c.In[0])
		splits, cost := make([]int, len(in)+1), costOf(in)
		if err := spread(c, len(in), cost, func(lo, hi int) (err error) {
			for i := lo; i < hi && err == nil; i++ {
				checkLong(c, in[i])
				splits[i+1], err = d.decode(nil, nil, in[i])
			}
			return err
		}); err != nil {
			return err
		}
		total := accumulate(splits)
		rows.SetInts(c, 0, splits)
		runes, offsets := dense.Data[rune](c.NewOutput(1, total)), []int64(nil)
		if len(c.Out) == 3 {
			offsets = dense.Data[int64](c.NewOutput(2, total))
		}
		return spread(c, len(in), cost, func(lo, hi int) (err error) {
			for i := lo; i < hi && err == nil; i++ {
				checkLong(c, in[i])
				_, err = d.decode(runes[splits[i]:], offsets[min(splits[i], len(offsets)):], in[i])
			}
			return err
		})
	}, nil
}

func unicodeTranscode(n *op.Node) (op.Kernel, error) {
	d, to := readerOf(n), n.Str("output_encoding")
	encode, refuseControls := encoderNamed(to), d.strict && d.controls // unlike in decoding, strictness covers these
	if refuseControls {
		d.controls = false
	}
	return rewrite(func(w *writer, s string) error {
		if to == "UTF-8" && !refuseControls && d.takesAsIs(s) {
			w.grow(len(s))
			w.text = append(w.text, s...)
			return nil
		}
		w.runes = limit.Grow(w.runes[:0], len(s))[:len(s)]
		n, err := d.decode(w.runes, nil, s)
		if refuseControls && slices.ContainsFunc(w.runes[:n], func(r rune) bool { return r < ' ' }) {
			return status.Invalidf("%s has a control character", excerpt(s))
		}
		w.text = encode(w.text, w.runes[:n])
		return err
	}), nil
}

func unicodeEncode(n *op.Node) (op.Kernel, error) {
	policy, encode := op.Must(policyOf(n)), encoderNamed(n.Str("output_encoding"))
	return func(c *op.Call) error {
		characters := dense.Data[rune](c.In[0])
		splits, out := op.Must(rows.Splits(c.In[1], len(characters))), strs(c.Output(0))
		return write(c, out, 8+2*len(characters)/len(splits), func(w *writer, lo, hi int) error {
			for i := lo; i < hi; i++ {
				row, done := characters[splits[i]:splits[i+1]], 0
				for j, r := range row {
					switch {
					case isCharacter(r):
						continue
					case policy.strict:
						return status.Invalidf("%#x is not a Unicode character", r)
					case !policy.drop:
						w.runes = append(w.runes[:0], policy.replacement)
						w.text = encode(encode(w.text, row[done:j]), w.runes)
					case r < 0 || r > unicode.MaxRune: // TensorFlow ignores only what it cannot encode at all
						w.text = encode(w.text, row[done:j])
					default:
						continue
					}
					done = j + 1
				}
				w.text = encode(w.text, row[done:])
				w.end()
			}
			return nil
		})
	}, nil
}

// isCharacter reports whether r is neither out of range, a surrogate, nor one of Unicode's 66 noncharacters.
func isCharacter(r rune) bool {
	return uint32(r) < 0xd800 || (utf8.ValidRune(r) && r&0xfffe != 0xfffe && (r < 0xfdd0 || r > 0xfdef))
}
