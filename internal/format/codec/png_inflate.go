package codec

import (
	"bytes"
	"compress/flate"
	"encoding/binary"
	"errors"
	"hash"
	"hash/adler32"
	"io"
	"sync"

	"github.com/runnel-ml/runnel/internal/base/team"
)

// inflaters holds idle decompressors, since each takes 40 KiB.
var inflaters = sync.Pool{New: func() any { return flate.NewReader(nil) }}

// pngStream is the zlib stream that a run of IDAT chunks holds.
type pngStream struct {
	chunks   [][]byte
	coded    *bytes.Reader
	inflater io.Reader
	sum      hash.Hash32
}

func openPNGStream(chunks [][]byte) (*pngStream, error) {
	coded := chunks[0]
	if len(chunks) > 1 {
		coded = bytes.Join(chunks, nil)
	}
	const deflate, needsDictionary = 8, 0x20
	if len(coded) < 2 || coded[0]&0x8f != deflate || coded[1]&needsDictionary != 0 ||
		binary.BigEndian.Uint16(coded)%31 != 0 {
		return nil, damaged(PNG, "its pixels do not start with a zlib header")
	}
	s := &pngStream{chunks, bytes.NewReader(coded[2:]), inflaters.Get().(io.Reader), adler32.New()}
	return s, s.inflater.(flate.Resetter).Reset(s.coded, nil)
}

func (s *pngStream) close() {
	_ = s.inflater.(flate.Resetter).Reset(bytes.NewReader(nil), nil) // lets go of the file, and cannot fail
	inflaters.Put(s.inflater)
}

func (s *pngStream) read(row []byte) error {
	if _, err := io.ReadFull(s.inflater, row); err != nil {
		return damaged(PNG, "it has too few pixels: %w", err)
	}
	_, err := s.sum.Write(row)
	return err
}

// finish judges what follows the last row. libpng inflates 8 KiB of a chunk at a time, and forgives damage that it
// has not met by the time that it has its pixels: any that follows surplus data, or lies in a later piece.
func (s *pngStream) finish(stop team.Stop) error {
	inHand := s.restOfPiece()
	beyond := s.coded.Len() - inHand
	surplus, err := io.CopyN(io.Discard, s.inflater, 1)
	for err == nil {
		stop.Check()
		_, err = io.CopyN(io.Discard, s.inflater, 1<<20)
	}
	if errors.Is(err, io.EOF) {
		var sum uint32
		if err = binary.Read(s.coded, binary.BigEndian, &sum); err == nil && sum != s.sum.Sum32() {
			err = errors.New("their checksum is wrong")
		}
	}
	switch cut := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF); {
	case cut && (surplus > 0 || beyond == 0):
		return damaged(PNG, "its compressed pixels have no end")
	case !cut && err != nil && surplus == 0 && s.coded.Len() >= beyond:
		return damaged(PNG, "its compressed pixels are damaged: %w", err)
	}
	return nil
}

// restOfPiece returns how many bytes libpng would have read from the file and not yet inflated.
func (s *pngStream) restOfPiece() int {
	const piece = 8192
	used := 2 + int(s.coded.Size()) - s.coded.Len()
	for _, chunk := range s.chunks {
		if used <= len(chunk) {
			return min((used+piece-1)/piece*piece, len(chunk)) - used
		}
		used -= len(chunk)
	}
	return 0
}
