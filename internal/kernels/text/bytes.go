package text

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/base64"
	"errors"
	"io"
	"strings"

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
		return each(func(s string) string { return encoding.EncodeToString([]byte(s)) }), nil
	})
	define("DecodeBase64", op.LikeInput(0), op.Always(tryEach(decodeBase64)))
	define("DecodeCompressed", op.LikeInput(0), decodeCompressed)
	define("DecodeRaw", func(s *op.Infer) error {
		s.Set(0, append(s.Dims(0), op.Unknown)...)
		return nil
	}, op.Always(decodeRaw))
	define("DecodePaddedRaw", paddedRawShape, op.Always(func(c *op.Call) error {
		unpack(c, c.ZeroOutput(0))
		return nil
	}))
}

func decodeBase64(s string) (string, error) {
	encoding := base64.RawURLEncoding
	if len(s)%4 == 0 {
		encoding = base64.URLEncoding
	}
	data, err := encoding.DecodeString(s)
	if err != nil || strings.ContainsAny(s, "\r\n") {
		return "", status.Invalidf(`%s is not web-safe base64, which has "-" and "_" for "+" and "/"`, excerpt(s))
	}
	return string(data), nil
}

func decodeCompressed(n *op.Node) (op.Kernel, error) {
	var open func(used, r io.Reader) (io.Reader, error) // reuses a decompressor, if given one
	kind := n.Str("compression_type")
	switch kind {
	case "":
		return each(func(s string) string { return s }), nil
	case "ZLIB":
		open = func(used, r io.Reader) (io.Reader, error) {
			if z, ok := used.(zlib.Resetter); ok {
				return used, z.Reset(r, nil)
			}
			return zlib.NewReader(r)
		}
	case "GZIP":
		open = func(used, r io.Reader) (io.Reader, error) {
			if z, ok := used.(*gzip.Reader); ok {
				return used, z.Reset(r)
			}
			return gzip.NewReader(r)
		}
	default:
		return nil, status.Invalidf(`compression_type is %q, and must be "", "ZLIB" or "GZIP"`, kind)
	}
	return func(c *op.Call) (err error) {
		const chunk = 1 << 20
		var r io.Reader
		var text bytes.Buffer
		out := strs(c.Output(0))
		for i, s := range strs(c.In[0]) {
			text.Reset()
			for r, err = open(r, strings.NewReader(s)); err == nil; checkSize(2, text.Len()) {
				c.Check()
				_, err = io.CopyN(&text, r, chunk)
			}
			if !errors.Is(err, io.EOF) {
				return status.Errorf(status.DataLoss, "decompressing %s data: %w", kind, err)
			}
			out[i] = text.String()
		}
		return nil
	}, nil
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

// unpack copies as much of each input string as fits into its row of out.
func unpack(c *op.Call, out dense.Tensor) {
	data, size := out.Bytes(), out.Dim(-1)*out.DType().Size()
	for i, s := range strs(c.In[0]) {
		copy(data[i*size:][:size], s)
	}
	wire.Normalize(out, !c.Node.Bool("little_endian"))
}
