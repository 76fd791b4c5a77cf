package neural

import (
	"slices"
	"sort"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/fold"
	"github.com/runnel-ml/runnel/internal/kernels/reduce"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	op.Define("CTCGreedyDecoder", op.Def{
		Shape: decoderShape, Grad: op.NoGradient, Saves: op.SavesNothing,
		Kernel: op.ByType("T", op.Kernels{dense.Float32: greedyDecode[float32], dense.Float64: greedyDecode[float64]}),
	})
	op.Define("CTCBeamSearchDecoder", op.Def{
		Shape: decoderShape, Kernel: op.Always(beamDecode), Grad: op.NoGradient, Saves: op.SavesNothing,
	})
}

func decoderShape(s *op.Infer) error {
	logits, paths := s.WithRank(0, 3), s.NumOutputs()/3
	if !op.CompatibleDims(logits[1], s.WithRank(1, 1)[0]) {
		return status.Errorf(status.FailedPrecondition,
			"sequence_length has shape %s for a batch of %d", s.Input(1), logits[1])
	}
	ctcLogits(s, 1)
	for p := range paths {
		s.Set(p, op.Unknown, 2)
		s.Set(paths+p, op.Unknown)
		s.Set(2*paths+p, 2)
	}
	s.Set(3*paths, logits[1], paths)
	return nil
}

// setPath makes the labels of each sequence the sparse tensor of the outputs for one path.
func setPath(c *op.Call, path int, labels [][]int) {
	total, longest, paths := 0, 0, len(c.Out)/3
	for _, l := range labels {
		total, longest = total+len(l), max(longest, len(l))
	}
	indices, values := dense.Data[int64](c.NewOutput(path, total, 2)), dense.Data[int64](c.NewOutput(paths+path, total))
	for b, l := range labels {
		for t, label := range l {
			indices[2*t], indices[2*t+1], values[t] = int64(b), int64(t), int64(label)
		}
		indices, values = indices[2*len(l):], values[len(l):]
	}
	c.Output(2*paths + path).SetInts([]int{len(labels), longest})
}

func greedyDecode[T dense.Float](c *op.Call) error {
	s, all := layoutOfSequences(c, status.FailedPrecondition), dense.Data[T](c.In[0])
	blank, merge := c.Node.Int("blank_index"), c.Node.Bool("merge_repeated")
	if blank < -s.classes || blank >= s.classes {
		return status.Invalidf("blank_index is %d, but there are %d classes", blank, s.classes)
	}
	blank = (blank + s.classes) % s.classes
	labels, costs := make([][]int, len(s.lengths)), make([]float64, len(s.lengths))
	longest := 0
	for _, steps := range s.lengths {
		longest = max(longest, steps)
	}
	best := op.Scratch[int64](c, longest*len(s.lengths))
	c.For(len(best), team.Grain(s.classes), func(lo, hi int) {
		reduce.ArgRows(fold.Max, best[lo:hi], all[lo*s.classes:hi*s.classes], s.classes)
	})
	for b, steps := range s.lengths {
		previous := blank
		labels[b] = make([]int, 0, max(steps, 0))
		for t := range steps {
			logits := all[s.offset(t, b):][:s.classes]
			class := int(best[t*len(s.lengths)+b])
			if logits[class] != logits[class] { // a NaN loses even to an infinity
				class = max(0, slices.IndexFunc(logits, func(v T) bool { return v == v }))
			}
			if class != blank && (!merge || class != previous) {
				labels[b] = append(labels[b], class)
			}
			costs[b], previous = costs[b]-float64(logits[class]), class
		}
	}
	setPath(c, 0, labels)
	dense.Convert(c.Output(3), dense.Of(costs))
	return nil
}

// odds is the log-probabilities of the paths that spell a prefix and end in a blank, in its last label, or in either.
type odds struct{ blank, label, total float64 }

// prefix is a node in the tree of label sequences that a beam search has tried.
type prefix struct {
	parent      *prefix
	children    map[int]*prefix
	label       int
	before, now odds
}

// reaching returns the log-probability of the paths up to the previous step that label would extend by a new label.
func (p *prefix) reaching(label int) float64 {
	if label == p.label {
		return p.before.blank
	}
	return p.before.total
}

func (p *prefix) labels() (labels []int) {
	for ; p.parent != nil; p = p.parent {
		labels = append(labels, p.label)
	}
	slices.Reverse(labels)
	return labels
}

// beam is the most probable prefixes, best first.
type beam struct {
	width    int
	prefixes []*prefix
}

func (b *beam) admits(total float64) bool {
	return total > logZero && (len(b.prefixes) < b.width || total > b.prefixes[b.width-1].now.total)
}

func (b *beam) add(p *prefix) {
	if len(b.prefixes) == b.width {
		b.prefixes[b.width-1].now = odds{logZero, logZero, logZero}
		b.prefixes = b.prefixes[:b.width-1]
	}
	at := sort.Search(len(b.prefixes), func(i int) bool { return b.prefixes[i].now.total < p.now.total })
	b.prefixes = slices.Insert(b.prefixes, at, p)
}

// step advances by one time step, given the log-probabilities of the classes, of which the last is the blank.
func (b *beam) step(stop team.Stop, logs []float64) {
	old, blank := b.prefixes, len(logs)-1
	const prefixBytes = 128 // with its map. A beam with room to spare grows exponentially.
	limit.Block(min(b.width, len(old)*len(logs)), prefixBytes)
	b.prefixes = make([]*prefix, 0, len(old))
	for _, p := range old {
		p.before = p.now
	}
	for _, p := range old {
		if p.parent != nil {
			if p.parent.now.total != logZero {
				p.now.label = logAdd(p.now.label, p.parent.reaching(p.label))
			}
			p.now.label += logs[p.label]
		}
		stop.Check()
		p.now.blank = p.before.total + logs[blank]
		p.now.total = logAdd(p.now.blank, p.now.label)
		b.add(p)
	}
	for _, p := range old {
		stop.Check()
		if b.admits(p.before.total) {
			for label, chance := range logs[:blank] {
				b.extend(p, label, p.reaching(label)+chance)
			}
		}
	}
}

// extend offers the beam p followed by label, unless that is in it already.
func (b *beam) extend(p *prefix, label int, total float64) {
	child := p.children[label]
	switch {
	case child != nil && child.now.total != logZero:
	case b.admits(total):
		if child == nil {
			child = &prefix{parent: p, label: label, children: map[int]*prefix{}}
			p.children[label] = child
		}
		child.now = odds{logZero, total, total}
		b.add(child)
	case child != nil:
		child.before = odds{logZero, logZero, logZero}
	}
}

func beamDecode(c *op.Call) error {
	s := sequencesOf(c, status.FailedPrecondition)
	paths, logs := c.Node.Int("top_paths"), limit.Make[float64](s.classes)
	labels, scores := make([][][]int, paths), []float64{}
	for b, steps := range s.lengths {
		root := &prefix{label: -1, children: map[int]*prefix{}, now: odds{label: logZero}}
		search := beam{c.Node.Int("beam_width"), []*prefix{root}}
		for t := range steps {
			s.logProbabilities(logs, t, b)
			search.step(c.Stop(), logs)
		}
		if found := len(search.prefixes); found < paths {
			return status.Invalidf("top_paths is %d, but the beam of sequence %d holds %d", paths, b, found)
		}
		for path, p := range search.prefixes[:paths] {
			l := p.labels()
			if c.Node.Bool("merge_repeated") {
				l = slices.Compact(l)
			}
			labels[path], scores = append(labels[path], l), append(scores, p.now.total)
		}
	}
	for path, l := range labels {
		setPath(c, path, l)
	}
	dense.Convert(c.Output(3*paths), dense.Of(scores))
	return nil
}
