package text

import (
	"unicode"
	"unicode/utf8"

	"github.com/runnel-ml/runnel/internal/base/dense"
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

// decode yields each character of s with the offset of its first byte.
func (p errorPolicy) decode(from encoding, s string, yield func(r rune, offset int)) error {
	next, mark := from(s)
	for offset, at := 0, mark; at < len(s); offset = at {
		r, size := next(s[at:])
		at += size
		switch {
		case r == malformed && p.strict:
			return status.Invalidf("%s is not valid in its encoding at byte %d", excerpt(s), offset)
		case r != malformed && (r >= ' ' || !p.controls):
			yield(r, offset)
		case !p.drop:
			yield(p.replacement, offset)
		}
	}
	return nil
}

func decodeShape(s *op.Infer) error {
	s.SetAll(op.Unknown)
	s.Set(0, rows.Plus(dense.Count(s.Dims(0)), 1))
	return nil
}

func unicodeDecode(n *op.Node) (op.Kernel, error) {
	policy, from := op.Must(policyOf(n)), op.Must(encodingNamed(n.Str("input_encoding")))
	withOffsets := len(n.OutTypes) == 3
	return func(c *op.Call) error {
		var characters []rune
		var offsets []int64
		splits := make([]int, c.In[0].Len()+1)
		for i, s := range strs(c.In[0]) {
			checkAt(c, i, s)
			if err := policy.decode(from, s, func(r rune, offset int) {
				if characters = append(characters, r); withOffsets {
					offsets = append(offsets, int64(offset))
				}
			}); err != nil {
				return err
			}
			splits[i+1] = len(characters)
		}
		rows.SetInts(c, 0, splits)
		c.SetOutput(1, dense.Of(characters))
		if withOffsets {
			c.SetOutput(2, dense.Of(offsets))
		}
		return nil
	}, nil
}

func unicodeTranscode(n *op.Node) (op.Kernel, error) {
	policy, from := op.Must(policyOf(n)), op.Must(encodingNamed(n.Str("input_encoding")))
	encode := encoderNamed(n.Str("output_encoding"))
	return tryEach(func(s string) (string, error) {
		text, control := make([]byte, 0, len(s)), false
		err := policy.decode(from, s, func(r rune, _ int) { text = encode(text, r) })
		if err == nil && policy.strict && policy.controls { // here, unlike in decoding, strictness covers these too
			err = errorPolicy{}.decode(from, s, func(r rune, _ int) { control = control || r < ' ' })
		}
		if control {
			err = status.Invalidf("%s has a control character", excerpt(s))
		}
		return string(text), err
	}), nil
}

func unicodeEncode(n *op.Node) (op.Kernel, error) {
	policy, encode := op.Must(policyOf(n)), encoderNamed(n.Str("output_encoding"))
	return func(c *op.Call) error {
		characters := dense.Data[rune](c.In[0])
		splits, out := op.Must(rows.Splits(c.In[1], len(characters))), strs(c.Output(0))
		var text []byte
		for i := range out {
			c.Check()
			text = text[:0]
			for _, r := range characters[splits[i]:splits[i+1]] {
				switch {
				case isCharacter(r):
				case policy.strict:
					return status.Invalidf("%#x is not a Unicode character", r)
				case !policy.drop:
					r = policy.replacement
				case r < 0 || r > unicode.MaxRune: // TensorFlow ignores only what it cannot encode at all
					continue
				}
				text = encode(text, r)
			}
			out[i] = string(text)
		}
		return nil
	}, nil
}

func isCharacter(r rune) bool {
	return utf8.ValidRune(r) && !unicode.Is(unicode.Noncharacter_Code_Point, r)
}
