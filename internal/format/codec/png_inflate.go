package codec

import (
	"encoding/binary"
	"errors"
	"io"
	"math"
	"sync"

	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/format/codec/inflate"
)

var inflaters = sync.Pool{New: func() any { return new(inflate.Reader) }}

// pngStream is the zlib stream that a run of IDAT chunks holds.
type pngStream struct {
	chunks   [][]byte
	coded    []byte // without the header
	joined   *scratch.Buffer
	inflater *inflate.Reader
	sum      uint32 // of what has been read, which the caller keeps up
}

func openPNGStream(chunks [][]byte) (*pngStream, error) {
	s, coded, size := &pngStream{chunks: chunks, sum: 1}, chunks[0], 0
	for _, chunk := range chunks {
		size += len(chunk)
	}
	if size > len(coded) {
		coded, s.joined = scratch.Get[byte](size)
		coded = coded[:0]
		for _, chunk := range chunks {
			coded = append(coded, chunk...)
		}
	}
	const deflate, needsDictionary = 8, 0x20
	if len(coded) < 2 || coded[0]&0x8f != deflate || coded[1]&needsDictionary != 0 ||
		binary.BigEndian.Uint16(coded)%31 != 0 {
		return nil, damaged(PNG, "its pixels do not start with a zlib header")
	}
	s.coded, s.inflater = coded[2:], inflaters.Get().(*inflate.Reader)
	s.inflater.Reset(s.coded)
	return s, nil
}

func (s *pngStream) close() {
	s.inflater.Reset(nil) // lets go of the file
	inflaters.Put(s.inflater)
	s.joined.Release()
}

func (s *pngStream) read(stop team.Stop, rows []byte) error {
	for len(rows) > 0 {
		part, err := s.inflater.Next(stop, len(rows))
		if err != nil {
			return damaged(PNG, "it has too few pixels: %w", err)
		}
		rows = rows[copy(rows, part):]
	}
	return nil
}

// adler continues zlib's checksum. It sums bytes side by side in words, which hash/adler32 does not.
func adler(sum uint32, data []byte) uint32 {
	const modulus, evens, ones = 65521, 0x00ff00ff00ff00ff, 0x0001000100010001
	low, high := uint64(sum&0xffff), uint64(sum>>16)
	for len(data) > 0 {
		part := data[:min(len(data), 1<<20)]
		for data = data[len(part):]; len(part) >= 32; part = part[32:] {
			w0, w1 := binary.LittleEndian.Uint64(part), binary.LittleEndian.Uint64(part[8:])
			w2, w3 := binary.LittleEndian.Uint64(part[16:]), binary.LittleEndian.Uint64(part[24:])
			// Each word's bytes are summed by place, and once more for each word that follows.
			even, odd := w0&evens, w0>>8&evens
			later := even + odd
			even, odd = even+w1&evens, odd+w1>>8&evens
			later += even + odd
			even, odd = even+w2&evens, odd+w2>>8&evens
			later += even + odd
			even, odd = even+w3&evens, odd+w3>>8&evens
			high += 32*low + 8*(later*ones>>48) + (even*0x0008000600040002+odd*0x0007000500030001)>>48
			low += (even + odd) * ones >> 48
		}
		for _, v := range part {
			low += uint64(v)
			high += low
		}
		low, high = low%modulus, high%modulus
	}
	return uint32(high<<16 | low)
}

// finish judges what follows the last row. libpng inflates 8 KiB of a chunk at a time, and forgives damage that it
// has not met by the time that it has its pixels: any that follows surplus data, or lies in a later piece.
func (s *pngStream) finish(stop team.Stop) error {
	inHand := s.inflater.Used() + s.restOfPiece()
	surplus, err := s.inflater.Next(stop, 1)
	for err == nil {
		_, err = s.inflater.Next(stop, math.MaxInt32)
	}
	used := s.inflater.Used()
	if errors.Is(err, io.EOF) && used+4 <= len(s.coded) {
		if err, used = nil, used+4; binary.BigEndian.Uint32(s.coded[used-4:]) != s.sum {
			err = errors.New("their checksum is wrong")
		}
	}
	switch cut := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF); {
	case cut && (len(surplus) > 0 || inHand == len(s.coded)):
		return damaged(PNG, "its compressed pixels have no end")
	case !cut && err != nil && len(surplus) == 0 && used <= inHand:
		return damaged(PNG, "its compressed pixels are damaged: %w", err)
	}
	return nil
}

// restOfPiece returns how many bytes libpng would have read from the file and not yet inflated.
func (s *pngStream) restOfPiece() int {
	const piece = 8192
	used := 2 + s.inflater.Used()
	for _, chunk := range s.chunks {
		if used <= len(chunk) {
			return min((used+piece-1)/piece*piece, len(chunk)) - used
		}
		used -= len(chunk)
	}
	return 0
}
