package codec

import (
	"errors"

	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/team"
)

const (
	lzwMaxBits = 12
	lzwCodes   = 1 << lzwMaxBits

	// A code takes 12 bits once it stands for the most that it can, which is fewer than 4096 pixels.
	gifPixelsPerByte = lzwCodes*8/lzwMaxBits + 1
)

var (
	errFewCodes = errors.New("a frame has too few pixels")
	errBadCode  = errors.New("a frame has a code that stands for nothing")
)

// lzw expands codes as giflib does. Unlike compress/lzw it takes indices of under 2 bits, and most undefined codes.
type lzw struct {
	prefix [lzwCodes]uint16
	suffix [lzwCodes]byte
	spelt  [lzwCodes]byte // the pixels of one code, at its end
}

// expand returns the first n indices, of the given number of bits, and ignores the codes after them.
func (z *lzw) expand(stop team.Stop, coded []byte, bits uint, n int) ([]byte, error) {
	const none = lzwCodes
	out := limit.Make[byte](int(min(int64(n), int64(len(coded))*gifPixelsPerByte)))[:0]
	reset := 1 << bits
	slot, last, width := reset+1, none, bits+1 // The next code defines the entry slot, unless it is the first.
	var held, count uint
	for len(out) < n {
		for ; count < width; count += 8 {
			if len(coded) == 0 {
				return nil, errFewCodes
			}
			if len(coded)%1024 == 0 {
				stop.Check()
			}
			held, coded = held|uint(coded[0])<<count, coded[1:]
		}
		code := int(held & (1<<width - 1))
		held, count = held>>width, count-width
		switch code {
		case reset:
			slot, last, width = reset+1, none, bits+1
			continue
		case reset + 1:
			return nil, errFewCodes
		}

		// An undefined code is the last one's pixels and one more.
		at, link := len(z.spelt), code
		if code >= slot {
			at, link = at-1, last
		}
		for ; link > reset; link = int(z.prefix[link]) {
			if link >= slot || at == 1 {
				return nil, errBadCode
			}
			at--
			z.spelt[at] = z.suffix[link]
		}
		z.spelt[at-1] = byte(link)
		added := byte(link)
		if code > slot {
			added = 2 // the low byte of giflib's value for no code
		}
		if code >= slot {
			z.spelt[len(z.spelt)-1] = added
		}
		out = append(out, z.spelt[at-1:min(len(z.spelt), at-1+n-len(out))]...)

		if slot < lzwCodes {
			z.prefix[slot], z.suffix[slot] = uint16(last), added
			if slot++; slot >= 1<<width && width < lzwMaxBits {
				width++
			}
		}
		last = code
	}
	return out, nil
}
