package jpeg

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/limit"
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

// visitUnit calls visit for each block of a unit in the order of the file, with the index of its member.
func (s *scan) visitUnit(column, row int, visit func(member int, b *block)) {
	for i, m := range s.members {
		h, v := s.unitSize(m)
		for y := row * v; y < (row+1)*v; y++ {
			for x, blocks := column*h, m.blockRow(y); x < (column+1)*h; x++ {
				visit(i, &blocks[x])
			}
		}
	}
}

// entropyDecoder turns the coded data of a scan into coefficients.
type entropyDecoder interface {
	// startUnit reports whether there is data for the next unit. If not, its blocks stay as they are.
	startUnit() bool
	decode(member int, b *block)
	// restart forgets all that came before a restart marker.
	restart()
}

// readScans fills the blocks of the first bands, or of all if there are several scans. It returns how many bands the
// file holds whole.
func (d *decoder) readScans(stop team.Stop, bands int) (int, error) {
	for _, c := range d.components {
		c.blocks = make([][]block, d.bands()*c.v)
		limit.Block(len(c.blocks)*c.stride, int(unsafe.Sizeof(block{}))) // refuses at once what could never be filled
	}
	if d.process != progressive && len(d.scan.members) == len(d.components) {
		return d.readScan(stop, bands)
	}
	for d.scan != nil && d.ending == unended {
		if d.scans == maxScans {
			return 0, damaged("it has more than %d scans", maxScans)
		}
		if _, err := d.readScan(stop, d.bands()); err != nil {
			return 0, err
		}
		if err := d.readSegments(); err != nil {
			return 0, err
		}
	}
	if d.ending != unended {
		return 0, damaged("it is cut short after the start of scan %d", d.scans)
	}
	return bands, nil
}

// readScan decodes the first bands of the next scan, and returns how many of them the file holds whole.
func (d *decoder) readScan(stop team.Stop, bands int) (int, error) {
	s := d.scan
	entropy, err := d.startScan(s)
	if err != nil {
		return 0, err
	}
	across, down, inBand := s.units(&d.frame)
	decode, restarts, untilRestart := entropy.decode, 0, d.interval
	for row := range min(down, bands*inBand) {
		stop.Check()
		for column := range across {
			hasData := entropy.startUnit()
			if hasData {
				d.lastBand = row / inBand
			}
			if d.interval > 0 && untilRestart == 0 {
				d.restart(restarts)
				entropy.restart()
				hasData, restarts, untilRestart = entropy.startUnit(), restarts+1, d.interval
			}
			if untilRestart--; hasData {
				s.visitUnit(column, row, decode)
			}
			if d.commit(); d.ending != unended {
				return row / inBand, nil
			}
		}
	}
	return bands, nil
}

func (d *decoder) startScan(s *scan) (entropyDecoder, error) {
	switch d.scans++; {
	case s.blocksInUnit() > 10:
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
		if d.scans > 1 {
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
