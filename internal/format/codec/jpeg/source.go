package jpeg

import "bytes"

// ending says how the file ran out.
type ending int

const (
	unended   ending = iota
	stalled          // within a unit, a marker or a segment. The rows so far can be had.
	exhausted        // between two of those, which TensorFlow never forgives
)

// maxReread bounds the bytes that recovery reads again. TensorFlow has no bound, and hangs on some files.
const maxReread = 1 << 17

// source gives the bytes of a file, and past its end what TensorFlow gives libjpeg.
//
// libjpeg tells TensorFlow how far it has read only after each whole unit, marker or segment. Asked to recover a file
// that ends within one, TensorFlow hands it the bytes from that checkpoint again, until one ends with the file. Only
// then does it make up the final marker. The pixels at the cut come from those bytes.
type source struct {
	data           []byte
	at, checkpoint int
	marker         byte // one that has been read and not yet acted on, or 0

	recover bool
	reread  int
	ending  ending // which recovery leaves unended
}

func (s *source) next() byte {
	if s.at == len(s.data) {
		s.runOut()
	}
	s.at++
	return s.data[s.at-1]
}

func (s *source) runOut() {
	pending := len(s.data) - s.checkpoint
	switch {
	case s.recover && pending > 0 && s.reread < maxReread:
		s.at, s.reread = s.checkpoint, s.reread+pending
		return
	case s.recover || s.ending != unended:
	case pending > 0:
		s.ending = stalled
	default:
		s.ending = exhausted
	}
	s.data, s.at, s.checkpoint = []byte{0xff, endOfImage}, 0, 0
}

func (s *source) commit() { s.checkpoint = s.at }

func (s *source) take(n int) []byte {
	if s.at+n <= len(s.data) {
		s.at += n
		return s.data[s.at-n : s.at]
	}
	taken := make([]byte, n)
	for i := range taken {
		taken[i] = s.next()
	}
	return taken
}

func (s *source) skip(n int) {
	beyond := n > len(s.data)-s.at
	s.at = min(s.at+n, len(s.data))
	if s.commit(); beyond {
		s.runOut()
	}
}

// coded returns the next byte of coded data, or 0 once a marker has been met.
func (s *source) coded() byte {
	if s.marker != 0 {
		return 0
	}
	if b := s.next(); b != 0xff {
		return b
	}
	for s.marker = 0xff; s.marker == 0xff; {
		s.marker = s.next()
	}
	if s.marker != 0 {
		return 0
	}
	return 0xff
}

// unescape appends the coded data up to the next marker, and passes both. If the file has no more markers, it does
// nothing and returns nil.
func (s *source) unescape(plain []byte) []byte {
	for at := s.at; s.marker == 0; at++ {
		n := bytes.IndexByte(s.data[at:], 0xff)
		if n < 0 {
			return nil
		}
		plain, at = append(plain, s.data[at:at+n]...), at+n
		for s.data[at] == 0xff {
			if at++; at == len(s.data) {
				return nil
			}
		}
		if s.marker = s.data[at]; s.marker == 0 {
			plain = append(plain, 0xff)
		} else {
			s.at = at + 1
		}
	}
	return plain
}

// findMarker skips to a marker, unless one is waiting, and returns it.
func (s *source) findMarker() byte {
	for s.marker == 0 {
		s.coded()
		s.commit()
	}
	return s.marker
}

// restart passes restart marker number n. If that is lost, it stops at one of the next two or at a marker of another
// kind, which leaves the interval without data. It skips the two before, and takes any other number for a misprint.
func (s *source) restart(n int) {
	for {
		marker := s.findMarker()
		ahead, isRestart := (int(marker)-firstRestart-n)&7, firstRestart <= marker && marker <= lastRestart
		if marker >= baselineFrame && (!isRestart || ahead == 1 || ahead == 2) {
			return
		}
		if s.marker = 0; isRestart && ahead < 6 {
			return
		}
	}
}
