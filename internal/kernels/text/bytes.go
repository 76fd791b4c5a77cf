package text

import (
	"encoding/base64"
	"encoding/binary"
	"math/bits"
	"strings"
	"sync"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/wire"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	define("EncodeBase64", op.LikeInput(0), func(n *op.Node) (op.Kernel, error) {
		encoding := base64.RawURLEncoding
		if n.Bool("pad") {
			encoding = base64.URLEncoding
		}
		pairs := base64Pairs()
		return rewrite(func(w *writer, s string) error {
			w.grow(encoding.EncodedLen(len(s)))
			text := w.text
			for ; len(s) >= 8; s = s[6:] {
				b := bits.ReverseBytes64(word(s))
				text = binary.LittleEndian.AppendUint64(text, uint64(pairs[b>>52])|uint64(pairs[b>>40&0xfff])<<16|
					uint64(pairs[b>>28&0xfff])<<32|uint64(pairs[b>>16&0xfff])<<48)
			}
			w.text = encoding.AppendEncode(text, view(s))
			return nil
		}), nil
	})
	define("DecodeBase64", op.LikeInput(0), op.Always(rewrite(decodeBase64)))
	define("DecodeRaw", func(s *op.Infer) error {
		s.Set(0, append(s.Dims(0), op.Unknown)...)
		return nil
	}, op.Always(decodeRaw))
	define("DecodePaddedRaw", paddedRawShape, op.Always(func(c *op.Call) error {
		unpack(c, c.Output(0))
		return nil
	}))
}

// base64Pairs returns the two characters that stand for each 12 bits.
var base64Pairs = sync.OnceValue(func() *[1 << 12]uint16 {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
	var pairs [1 << 12]uint16
	for i := range pairs {
		pairs[i] = uint16(alphabet[i/64]) | uint16(alphabet[i%64])<<8
	}
	return &pairs
})

func decodeBase64(w *writer, s string) error {
	encoding := base64.RawURLEncoding
	if len(s)%4 == 0 {
		encoding = base64.URLEncoding
	}
	w.grow(len(s)/4*3 + 8) // with room to spare, the decoder stores whole words
	n, err := encoding.Decode(w.text[len(w.text):cap(w.text)], view(s))
	if err != nil || strings.IndexByte(s, '\r') >= 0 || strings.IndexByte(s, '\n') >= 0 {
		return status.Invalidf(`%s is not web-safe base64, which has "-" and "_" for "+" and "/"`, excerpt(s))
	}
	w.text = w.text[:len(w.text)+n]
	return nil
}

func decodeRaw(c *op.Call) error {
	in, dtype, size := strs(c.In[0]), c.Node.OutTypes[0], 0
	for i, s := range in {
		if size = len(in[0]); len(s) != size {
			return status.Invalidf("strings must have one length, but element 0 has %d bytes and element %d has %d",
				size, i, len(s))
		}
	}
	if size%dtype.Size() != 0 {
		return status.Invalidf("%d bytes are not a whole number of %s", size, dtype)
	}
	unpack(c, c.NewOutput(0, append(c.In[0].Shape(), size/dtype.Size())...))
	return nil
}

func paddedRawShape(s *op.Infer) error {
	s.Scalars(1)
	s.Set(0, append(s.Dims(0), op.Unknown)...)
	size, width := s.IntValue(1), s.OutTypes[0].Size()
	if size <= 0 || size%width != 0 {
		return status.Invalidf("fixed_length is %d, and must be a positive multiple of %d", size, width)
	}
	s.Set(0, append(s.Dims(0), size/width)...)
	return nil
}

// unpack copies as much of each input string as fits into its row of out, and clears the rest.
func unpack(c *op.Call, out dense.Tensor) {
	data, size := out.Bytes(), out.Dim(-1)*out.DType().Size()
	for i, s := range strs(c.In[0]) {
		row := data[i*size:][:size]
		if dense.CopySlice(row, view(s)); len(s) < size {
			dense.ClearSlice(row[len(s):])
		}
	}
	wire.Normalize(out, !c.Node.Bool("little_endian"))
}
