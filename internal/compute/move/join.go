package move

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/team"
)

// Join fills whole with the parts side by side. All have the same dtype, and are seen as so many rows.
func Join(stop team.Stop, whole dense.Tensor, parts []dense.Tensor, rows int) {
	j := joinJob{whole: whole, parts: parts, rows: rows, joins: true}
	if j.pattern = j.choosePattern(); j.pattern != nil {
		defer j.pattern.release()
	}
	j.start(stop)
}

// Split is the opposite of Join: it fills the parts.
func Split(stop team.Stop, parts []dense.Tensor, whole dense.Tensor, rows int) {
	j := joinJob{whole: whole, parts: parts, rows: rows}
	j.start(stop)
}

// A joinJob goes through whole once, and visits all the parts for each few of its rows.
type joinJob struct {
	whole   dense.Tensor
	parts   []dense.Tensor
	rows    int
	joins   bool
	pattern *pattern
}

var joinLoop = team.Loop[joinJob]{Body: (*joinJob).run}

// choosePattern returns nil unless a pattern suits the rows of a join.
func (j *joinJob) choosePattern() *pattern {
	size := j.whole.DType().Size()
	if j.rows*len(j.parts) < minPicked || len(j.parts) > maxLoads || j.whole.DType().IsBoxed() ||
		j.whole.Len() == 0 || j.whole.Len()/j.rows*size > active.pickSize {
		return nil
	}
	p := newPattern()
	for i, part := range j.parts {
		if p.steps[i] = part.Len() / j.rows * size; part.Len() > 0 {
			p.add(i, 0, p.steps[i])
		}
	}
	if !p.compile(active, j.rows) {
		p.release()
		return nil
	}
	return p
}

func (j *joinJob) start(stop team.Stop) {
	const fewRows, narrow = 8, 16
	n := 0
	for _, part := range j.parts {
		n += part.Len()
		if part.DType() != j.whole.DType() {
			panic("move: parts of different dtypes")
		}
	}
	if n != j.whole.Len() {
		panic("move: the parts do not make up the whole")
	}
	switch total := spanOf(j.whole).room; {
	case total == 0:
	case total <= tileBytes:
		j.run(0, j.rows)
	case total/j.rows > tileBytes/fewRows || (!j.joins && total/j.rows < narrow*len(j.parts) && len(j.parts) <= maxLoads):
		j.partByPart(stop)
	default:
		joinLoop.Run(stop, j.rows, tileBytes/(total/j.rows), *j)
	}
}

// partByPart suits long rows, and the narrow parts of a split, which have a pattern each.
func (j *joinJob) partByPart(stop team.Stop) {
	at := 0
	for _, part := range j.parts {
		width := part.Len() / j.rows
		axes := []Axis{{j.rows, j.whole.Len() / j.rows, width}, {width, 1, 1}}
		if j.joins {
			Expand(stop, j.whole, at, part, 0, axes)
		} else {
			Invert(axes)
			Expand(stop, part, 0, j.whole, at, axes)
		}
		at += width
	}
}

func (j *joinJob) run(lo, hi int) {
	whole := spanOf(j.whole)
	pitch := whole.room / j.rows
	if j.pattern != nil {
		var sources [maxLoads]span
		for i, part := range j.parts {
			if part.Len() > 0 {
				sources[i] = spanOf(part).from(lo * j.pattern.steps[i])
			}
		}
		j.pattern.copy(add(whole.first, lo*pitch), sources[:], hi-lo)
		return
	}
	copyRows, at := rowCopier(j.whole.DType()), lo*pitch
	for _, t := range j.parts {
		part := spanOf(t)
		switch width := part.room / j.rows; {
		case width == 0:
			continue
		case j.joins:
			copyRows(add(whole.first, at), add(part.first, lo*width), pitch, width, hi-lo, width)
		default:
			copyRows(add(part.first, lo*width), add(whole.first, at), width, pitch, hi-lo, width)
		}
		at += part.room / j.rows
	}
}
