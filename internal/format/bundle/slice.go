package bundle

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
)

// whole is the length of an extent that covers its axis.
const whole = -1

// extent is a range along one axis.
type extent struct{ start, length int }

// Slice is a box within a larger tensor, such as one part of a partitioned variable.
type Slice struct {
	full    []int // the shape of the larger tensor
	extents []extent
}

// ParseSlice parses an element of the shape_and_slices input of SaveV2 and RestoreV2, such as "4 6 0,2:-": the full
// shape, then for each axis a start and a length, or a dash for all of it. The empty string gives nil.
func ParseSlice(spec string) (*Slice, error) {
	if spec == "" {
		return nil, nil
	}
	bad := status.Invalidf("slice %q is not a shape followed by a range within it, as in \"4 6 0,2:-\"", spec)
	words := strings.Fields(spec)
	if len(words) < 2 {
		return nil, bad
	}
	var s Slice
	for _, word := range words[:len(words)-1] {
		size, err := strconv.Atoi(word)
		if err != nil {
			return nil, bad
		}
		s.full = append(s.full, size)
	}
	for word := range strings.SplitSeq(words[len(words)-1], ":") {
		e := extent{0, whole}
		if word != "-" {
			start, length, _ := strings.Cut(word, ",")
			var startErr, lengthErr error
			e.start, startErr = strconv.Atoi(start)
			e.length, lengthErr = strconv.Atoi(length)
			if startErr != nil || lengthErr != nil || e.length < 0 {
				return nil, bad
			}
		}
		s.extents = append(s.extents, e)
	}
	if !s.valid() {
		return nil, bad
	}
	return &s, nil
}

// all returns the slice that covers a shape.
func all(full []int) *Slice {
	s := &Slice{full, make([]extent, len(full))}
	for i := range s.extents {
		s.extents[i].length = whole
	}
	return s
}

func sliceFromProto(full []int, p *tfpb.TensorSliceProto) *Slice {
	s := &Slice{full: full}
	for _, e := range p.GetExtent() {
		length := whole
		if e.GetHasLength() != nil {
			length = int(e.GetLength())
		}
		s.extents = append(s.extents, extent{int(e.GetStart()), length})
	}
	return s
}

func (s *Slice) proto() *tfpb.TensorSliceProto {
	p := new(tfpb.TensorSliceProto)
	for _, e := range s.extents {
		pe := &tfpb.TensorSliceProto_Extent{Start: int64(e.start)}
		if e.length != whole {
			pe.HasLength = &tfpb.TensorSliceProto_Extent_Length{Length: int64(e.length)}
		}
		p.Extent = append(p.Extent, pe)
	}
	return p
}

func (s *Slice) valid() bool {
	if len(s.extents) != len(s.full) {
		return false
	}
	for i, e := range s.extents {
		if s.full[i] < 0 || e.start < 0 || e.length < whole || s.size(i) > s.full[i]-e.start {
			return false
		}
	}
	return true
}

func (s *Slice) size(axis int) int {
	if s.extents[axis].length == whole {
		return s.full[axis]
	}
	return s.extents[axis].length
}

// Shape returns the shape of the box.
func (s *Slice) Shape() []int {
	shape := make([]int, len(s.full))
	for i := range shape {
		shape[i] = s.size(i)
	}
	return shape
}

// overlap returns what two slices of one tensor have in common, or nil if they share no element.
func (s *Slice) overlap(t *Slice) *Slice {
	if !s.meets(t) {
		return nil
	}
	common := &Slice{full: s.full}
	for i := range s.full {
		a, b := s.extents[i].start, t.extents[i].start
		start, end := max(a, b), min(a+s.size(i), b+t.size(i))
		common.extents = append(common.extents, extent{start, end - start})
	}
	return common
}

// meets reports whether two slices of one tensor share an element.
func (s *Slice) meets(t *Slice) bool {
	for i := range s.full {
		a, b := s.extents[i].start, t.extents[i].start
		if max(a, b) >= min(a+s.size(i), b+t.size(i)) {
			return false
		}
	}
	return true
}

// maxComparisons bounds checkDisjoint at about a second. Any 10,000 slices stay below it, as does any number of them
// that are cut along one axis.
const maxComparisons = 1 << 26

// checkDisjoint fails if two slices of one tensor share an element. It sweeps along the axis that is cut most often,
// and so compares a slice only with those beside it.
func checkDisjoint(list []*Slice) error {
	list = slices.DeleteFunc(slices.Clone(list), func(s *Slice) bool { return !s.meets(s) }) // the empty ones
	if len(list) < 2 {
		return nil
	}
	axis, cuts := 0, 0
	for i := range list[0].full {
		starts := map[int]bool{}
		for _, s := range list {
			starts[s.extents[i].start] = true
		}
		if len(starts) > cuts {
			axis, cuts = i, len(starts)
		}
	}
	slices.SortFunc(list, func(s, t *Slice) int { return cmp.Compare(s.extents[axis].start, t.extents[axis].start) })
	comparisons := 0
	for i, s := range list {
		end := s.extents[axis].start + s.size(axis)
		for _, t := range list[i+1:] {
			if t.extents[axis].start >= end {
				break
			}
			if s.meets(t) {
				return fmt.Errorf("its slices %v and %v overlap", s.extents, t.extents)
			}
			if comparisons++; comparisons > maxComparisons {
				return fmt.Errorf("its %d slices are too many for the way that they are cut", len(list))
			}
		}
	}
	return nil
}

// rows calls visit for each run of adjacent elements of s, with the run's offsets within the boxes to and from, which
// both contain s.
func (s *Slice) rows(to, from *Slice, visit func(to, from, n int)) {
	if len(s.full) == 0 {
		visit(0, 0, 1)
		return
	}
	var walk func(axis, i, j int)
	walk = func(axis, i, j int) {
		start := s.extents[axis].start
		i = i*to.size(axis) + start - to.extents[axis].start
		j = j*from.size(axis) + start - from.extents[axis].start
		if axis == len(s.full)-1 {
			visit(i, j, s.size(axis))
			return
		}
		for k := range s.size(axis) {
			walk(axis+1, i+k, j+k)
		}
	}
	walk(0, 0, 0)
}

// key returns the index key of this slice of the named tensor: a zero, the name, the rank and the extents, in an
// encoding that sorts as the values do.
func (s *Slice) key(name string) string {
	key := []byte{0}
	for _, c := range []byte(name) {
		if key = append(key, c); c == 0 || c == 0xff {
			key = append(key, ^c)
		}
	}
	key = append(key, 0, 1)
	if rank := len(s.extents); rank == 0 {
		key = append(key, 0)
	} else {
		key = append(key, 1, byte(rank))
	}
	for _, e := range s.extents {
		key = appendOrdered(appendOrdered(key, int64(e.start)), int64(e.length))
	}
	return string(key)
}

// appendOrdered appends v in n big-endian bytes of two's complement, with the top n bits flipped to give the length.
func appendOrdered(b []byte, v int64) []byte {
	n := bits.Len64(uint64(v^v>>63))/7 + 1
	header := ^uint16(0) << (16 - n)
	for i := range n {
		b = append(b, byte(v>>(8*(n-1-i)))^byte(header>>8))
		header <<= 8
	}
	return b
}
