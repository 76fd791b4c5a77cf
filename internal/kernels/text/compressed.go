package text

import (
	"compress/gzip"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"hash/adler32"
	"hash/crc32"
	"io"
	"strings"
	"sync"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/codec/inflate"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() { define("DecodeCompressed", op.LikeInput(0), decodeCompressed) }

func decodeCompressed(n *op.Node) (op.Kernel, error) {
	kind, expand := n.Str("compression_type"), (*expander).zlib
	switch kind {
	case "":
		return identity, nil
	case "ZLIB":
	case "GZIP":
		expand = (*expander).gzip
	default:
		return nil, status.Invalidf(`compression_type is %q, and must be "", "ZLIB" or "GZIP"`, kind)
	}
	return rewrite(func(w *writer, s string) error {
		e := expanders.Get().(*expander)
		defer e.release()
		e.rest.Reset(s)
		if err := expand(e, w, s); err != nil {
			return status.Errorf(status.DataLoss, "decompressing %s data: %w", kind, err)
		}
		return nil
	}), nil
}

// expander reads one string. The standard library's readers serve for the headers alone.
type expander struct {
	rest       strings.Reader
	body       inflate.Reader
	zlibHeader zlib.Resetter
	gzipHeader gzip.Reader
}

var expanders = sync.Pool{New: func() any { return new(expander) }}

func (e *expander) release() {
	e.rest.Reset("")
	e.body.Reset(nil)
	expanders.Put(e)
}

func (e *expander) zlib(w *writer, s string) error {
	if e.zlibHeader == nil {
		r, err := zlib.NewReader(&e.rest)
		if err != nil {
			return err
		}
		e.zlibHeader = r.(zlib.Resetter)
	} else if err := e.zlibHeader.Reset(&e.rest, nil); err != nil {
		return err
	}
	text, trailer, err := e.inflate(w, s, 4)
	if err == nil && binary.BigEndian.Uint32(trailer) != adler32.Checksum(text) {
		return zlib.ErrChecksum
	}
	return err
}

func (e *expander) gzip(w *writer, s string) error {
	for e.rest.Len() > 0 {
		if err := e.gzipHeader.Reset(&e.rest); err != nil {
			return err
		}
		text, trailer, err := e.inflate(w, s, 8)
		if err != nil {
			return err
		}
		if binary.LittleEndian.Uint64(trailer) != uint64(len(text))<<32|uint64(crc32.ChecksumIEEE(text)) {
			return gzip.ErrChecksum
		}
	}
	return nil
}

// inflate writes the stream that the rest of s starts with. It returns that text, and the n bytes after the stream.
func (e *expander) inflate(w *writer, s string, n int) (text, trailer []byte, err error) {
	s, start := s[len(s)-e.rest.Len():], len(w.text)
	for e.body.Reset(view(s)); err == nil; w.text = append(w.text, text...) {
		text, err = e.body.Next(w.stop, 1<<20)
		w.grow(len(text))
	}
	if !errors.Is(err, io.EOF) {
		return nil, nil, err
	}
	if s = s[min(e.body.Used(), len(s)):]; len(s) < n {
		return nil, nil, io.ErrUnexpectedEOF
	}
	e.rest.Reset(s[n:])
	return w.text[start:], view(s[:n]), nil
}
