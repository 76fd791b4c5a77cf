package jpeg

import (
	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/team"
)

// maxScans bounds the passes over a picture, each of which a few bytes can ask for. Real files have about ten.
const maxScans = 500

// scan is one pass over the blocks of some components. In a progressive file it holds only the coefficients from first
// to last, and only their bits from shift up. Before is the shift of the scan that it refines, or 0.
type scan struct {
	members       []member
	first, last   uint
	before, shift uint
}

// member is a component in a scan, with the indices of its tables for the two classes: DC and AC coefficients.
type member struct {
	*component
	tables [2]byte
}

// needs reports whether the scan uses tables of a class.
func (s *scan) needs(class int) bool {
	if class == 0 {
		return s.first == 0 && s.before == 0
	}
	return s.last > 0
}

// unitSize returns the blocks of a member across and down a unit.
func (s *scan) unitSize(m member) (h, v int) {
	if len(s.members) == 1 {
		return 1, 1
	}
	return m.h, m.v
}

func (s *scan) blocksInUnit() (n int) {
	for _, m := range s.members {
		h, v := s.unitSize(m)
		n += h * v
	}
	return n
}

// units returns how many units the scan has across and down, and how many rows of them are in a band.
func (s *scan) units(f *frame) (across, down, inBand int) {
	if alone := s.members[0]; len(s.members) == 1 {
		return alone.columns, alone.rows, alone.v
	}
	return ints.CeilDiv(f.width, 8*f.maxH), f.bands(), 1
}

const maxBlocksInUnit = 10

// unitBlock is one place in the units of a row.
type unitBlock struct {
	member, step int
	blocks       []block
}

func (b *unitBlock) at(column int) *block { return &b.blocks[column*b.step] }

// unit appends the blocks of a row's units, in the order of the file.
func (s *scan) unit(unit []unitBlock, row int) []unitBlock {
	for i, m := range s.members {
		h, v := s.unitSize(m)
		for y := row * v; y < (row+1)*v; y++ {
			for x := range h {
				unit = append(unit, unitBlock{i, h, m.blockRow(y)[x:]})
			}
		}
	}
	return unit
}

// entropyDecoder turns the coded data of a scan into coefficients.
type entropyDecoder interface {
	// startUnit reports whether there is data for the next unit. If not, its blocks stay as they are.
	startUnit() bool
	// decodeUnits decodes the unit in column from, and perhaps more of those before column to. It returns how many.
	decodeUnits(row, from, to int) int
	// restart forgets all that came before a restart marker.
	restart()
}

// readScans fills the blocks from all the scans.
func (d *decoder) readScans(stop team.Stop) error {
	for d.scan != nil && d.ending == unended {
		if d.scans == maxScans {
			return damaged("it has more than %d scans", maxScans)
		}
		r, err := d.newScanReader()
		if err != nil {
			return err
		}
		r.read(stop, d.bands())
		if err := d.readSegments(); err != nil {
			return err
		}
	}
	if d.ending != unended {
		return damaged("it is cut short after the start of scan %d", d.scans)
	}
	return nil
}

// scanReader goes through the units of the decoder's next scan.
type scanReader struct {
	*decoder
	entropy                     entropyDecoder
	row, restarts, untilRestart int
}

func (d *decoder) newScanReader() (*scanReader, error) {
	entropy, err := d.startScan(d.scan)
	return &scanReader{decoder: d, entropy: entropy, untilRestart: d.interval}, err
}

// read decodes on to the end of so many bands, and returns how many of them the file holds whole.
func (r *scanReader) read(stop team.Stop, bands int) int {
	across, down, inBand := r.scan.units(&r.frame)
	for ; r.row < min(down, bands*inBand); r.row++ {
		stop.Check()
		for column := 0; column < across; {
			column += r.readUnits(column, across, r.row/inBand)
			if r.commit(); r.ending != unended {
				return r.row / inBand
			}
		}
	}
	return bands
}

// readUnits passes one or more of the units between two columns, and returns how many.
func (r *scanReader) readUnits(from, to, band int) int {
	hadData := r.entropy.startUnit()
	hasData, n := hadData, 1
	if r.interval > 0 {
		if r.untilRestart == 0 {
			r.restart(r.restarts)
			r.entropy.restart()
			hasData, r.restarts, r.untilRestart = r.entropy.startUnit(), r.restarts+1, r.interval
		}
		to = min(to, from+r.untilRestart)
	}
	if hasData {
		n = r.entropy.decodeUnits(r.row, from, to)
	}
	if r.untilRestart -= n; hadData || n > 1 {
		r.lastBand = band
	}
	return n
}

func (d *decoder) startScan(s *scan) (entropyDecoder, error) {
	switch d.scans++; {
	case s.blocksInUnit() > maxBlocksInUnit:
		return nil, damaged("a unit of a scan has %d blocks, and may have 10", s.blocksInUnit())
	case d.process != progressive:
		s.first, s.last, s.before, s.shift = 0, 63, 0, 0
	case s.first > s.last || s.last > 63 || (s.last > 0 && (s.first == 0 || len(s.members) > 1)):
		return nil, damaged("a scan of %d channels has coefficients %d to %d", len(s.members), s.first, s.last)
	case s.shift > 13 || (s.before != 0 && s.before != s.shift+1):
		return nil, damaged("a scan goes from bit %d to bit %d", s.before, s.shift)
	}
	for _, m := range s.members {
		if m.quant == nil && int(m.table) < len(d.quants) {
			m.quant = d.quants[m.table]
		}
		if m.quant == nil {
			return nil, damaged("the quantization table of channel %d is missing", m.id)
		}
		if m.scans++; d.scans > 1 {
			m.lacked = m.lacks
		}
		for k := s.first; k <= s.last && k < guessable; k++ {
			m.lacks[k] = int8(s.shift)
		}
	}
	if d.arithmetic {
		return d.newArithmeticScan(s), nil
	}
	return d.newHuffmanScan(s)
}
