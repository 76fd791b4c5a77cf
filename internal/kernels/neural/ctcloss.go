package neural

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/fold"
	"github.com/runnel-ml/runnel/internal/compute/vmath"
	"github.com/runnel-ml/runnel/internal/op"
)

// The blank is the last class in CTCLoss, and the first in CTCLossV2.
func init() {
	for _, name := range []string{"CTCLoss", "CTCLossV2"} {
		op.Define(name, op.Def{
			Shape: func(s *op.Infer) error {
				logits, indices := ctcLogits(s, 3), s.WithRank(1, 2)
				s.Same("the rank of the labels and 2", indices[1], 2)
				s.Same("the numbers of label indices and values", indices[0], s.WithRank(2, 1)[0])
				if logits[1] == 0 {
					return status.Invalidf("the batch of inputs %s is empty", s.Input(0))
				}
				s.Set(0, logits[1])
				s.Set(1, logits...)
				return nil
			},
			Kernel: op.Always(ctcLoss), Saves: op.SavesOutputs,
			Grad: func(g *op.Backward) {
				final := g.OpWith("PreventGradient", op.Attrs{"message": "the CTC loss has no second derivative"},
					g.Output(1))
				g.Set(0, g.Mul(lossColumn(g), final))
			},
		})
	}
}

// ctcLogits checks the first input, [time, batch, classes], against the sequence lengths and returns its dimensions.
func ctcLogits(s *op.Infer, lengths int) []int {
	logits := s.WithRank(0, 3)
	if logits[0] == 0 || logits[2] == 0 {
		op.Failf("inputs of shape %s have no time steps or no classes", s.Input(0))
	}
	if !op.CompatibleDims(logits[1], s.WithRank(lengths, 1)[0]) {
		op.Failf("sequence_length has shape %s for a batch of %d", s.Input(lengths), logits[1])
	}
	return logits
}

// sequences is a batch of logits [time, batch, classes], of which each sequence uses the first few steps.
type sequences struct {
	logits  []float64
	lengths []int
	classes int
}

func sequencesOf(c *op.Call, tooLong status.Code) sequences {
	s := layoutOfSequences(c, tooLong)
	s.logits = float64s(c.Convert(c.In[0], dense.Float64))
	return s
}

// layoutOfSequences leaves out the logits.
func layoutOfSequences(c *op.Call, tooLong status.Code) sequences {
	s := sequences{lengths: c.In[len(c.In)-1].Ints(), classes: c.In[0].Dim(2)}
	for b, n := range s.lengths {
		if steps := c.In[0].Dim(0); n > steps {
			op.Fail(status.Errorf(tooLong, "sequence %d has length %d, but there are %d time steps", b, n, steps))
		}
	}
	return s
}

func (s *sequences) offset(t, b int) int { return (t*len(s.lengths) + b) * s.classes }

// at returns the classes of sequence b at time t, in data that is shaped like the logits.
func (s *sequences) at(data []float64, t, b int) []float64 {
	return data[s.offset(t, b):][:s.classes]
}

// logProbabilities sets dst to the log-softmax of sequence b at time t.
func (s *sequences) logProbabilities(dst []float64, t, b int) {
	logits := s.at(s.logits, t, b)
	total := fold.All(fold.Max, logits)
	if !math.IsInf(total, 0) {
		copy(dst, logits)
		floats.AddConst(-total, dst)
		vmath.Exp.Wide(dst, dst)
		total += math.Log(fold.All(fold.Sum, dst))
	}
	copy(dst, logits)
	floats.AddConst(-total, dst)
}

var logZero = math.Inf(-1)

// logAdd returns log(exp(a)+exp(b)).
func logAdd(a, b float64) float64 {
	if a == logZero || b == logZero {
		return max(a, b)
	}
	return max(a, b) + math.Log1p(math.Exp(-math.Abs(a-b)))
}

// ctcLabels returns the labels of each sequence from a sparse tensor, whose indices must be in order.
func ctcLabels(indices, values []int, batch int) [][]int {
	labels := make([][]int, batch)
	for i, v := range values {
		index := indices[2*i : 2*i+2]
		if index[0] < 0 || index[0] >= batch || index[1] < 0 ||
			(i > 0 && slices.Compare(indices[2*i-2:2*i], index) >= 0) {
			op.Failf("label index %v is out of order, or outside the batch of %d", index, batch)
		}
		labels[index[0]] = append(labels[index[0]], v)
	}
	return labels
}

// ctcStates returns the labels with a blank before, between and after them. Labels from the blank up may pad the end.
func ctcStates(labels []int, blank, classes int) []int {
	states, ended := []int{blank}, false
	for _, l := range labels {
		switch {
		case l == blank || l >= classes:
			ended = true
		case l < 0 || ended:
			op.Failf("labels %v must be classes below %d other than the blank, %d", labels, classes, blank)
		default:
			states = append(states, l, blank)
		}
	}
	return states
}

func ctcLoss(c *op.Call) error {
	s := sequencesOf(c, status.InvalidArgument)
	labels := ctcLabels(c.In[1].Ints(), c.In[2].Ints(), len(s.lengths))
	blank, states := s.classes-1, make([][]int, len(labels))
	if c.Node.Op == "CTCLossV2" {
		blank = 0
	}
	for b, l := range labels {
		given, steps := len(l), s.lengths[b]
		if given == 0 {
			return status.Invalidf("sequence %d has no labels", b)
		}
		if c.Node.Bool("preprocess_collapse_repeated") {
			l = slices.Compact(l)
		}
		states[b] = ctcStates(l, blank, s.classes)
		if steps < 0 || (given > steps && !c.Node.Bool("ignore_longer_outputs_than_inputs")) {
			return status.Invalidf("sequence %d has %d steps, too few for its %d labels", b, steps, given)
		}
		if given > steps {
			states[b] = nil
		} else if _, err := dense.Admit(dense.Float64, []int{steps, len(states[b])}); err != nil {
			return err
		}
	}
	loss, gradient := dense.New(dense.Float64, len(labels)), dense.New(dense.Float64, c.In[0].Shape()...)
	merge := c.Node.Bool("ctc_merge_repeated")
	c.For(len(labels), 1, func(b, _ int) {
		if states[b] != nil {
			float64s(loss)[b] = s.align(c.Stop(), float64s(gradient), b, states[b], merge)
		}
	})
	dense.Convert(c.Output(0), loss)
	dense.Convert(c.Output(1), gradient)
	return nil
}

// A trellis takes one step along every path through some states, of which the even ones are blanks.
type trellis struct {
	states      []int
	merge       bool
	terms, exps []float64 // three for each state
	tops, logs  []float64
}

// allows reports whether a path may go from state u to state v in one step.
func (t *trellis) allows(u, v int) bool {
	switch {
	case u < 0 || v >= len(t.states):
		return false
	case u == v:
		return t.merge || u%2 == 0
	}
	return v-u == 1 || (v%2 == 1 && (!t.merge || t.states[u] != t.states[v]))
}

// step sets dst to the log of the sum of the probabilities in from of the states that are up to two before each, or
// after it if direction is 1.
func (t *trellis) step(dst, from []float64, direction int) {
	const lost = -100 // beside the greatest term, as all is beside an infinity
	for v := range dst {
		terms, top := t.terms[3*v:][:3], logZero
		for k := range terms {
			if u := v + k*direction; t.allows(min(u, v), max(u, v)) {
				terms[k], top = from[u], max(top, from[u])
			} else {
				terms[k] = logZero
			}
		}
		t.tops[v] = top
		for k, term := range terms {
			if terms[k] = term - top; !(terms[k] > lost) {
				terms[k] = lost
			}
		}
	}
	vmath.Exp.Wide(t.exps, t.terms)
	for v := range dst {
		dst[v] = t.exps[3*v] + t.exps[3*v+1] + t.exps[3*v+2]
	}
	vmath.Log.Wide(t.logs, dst)
	floats.AddTo(dst, t.logs, t.tops)
}

// align sums over every path through the states by the forward-backward algorithm. It returns the negative log of that
// probability, and stores its gradient by the logits.
func (s *sequences) align(stop team.Stop, gradient []float64, b int, states []int, merge bool) float64 {
	steps, n := s.lengths[b], len(states)
	vector := func(n int) []float64 { return slices.Repeat([]float64{logZero}, n) }
	paths, forward := trellis{states, merge, vector(3 * n), vector(3 * n), vector(n), vector(n)}, vector(steps*n)
	copy(forward[:n], []float64{0, 0})
	for t := range steps {
		stop.Check()
		logs, now := s.at(gradient, t, b), forward[t*n:][:n]
		if s.logProbabilities(logs, t, b); t > 0 {
			paths.step(now, forward[(t-1)*n:], -1)
		}
		for v, class := range states {
			now[v] += logs[class]
		}
	}
	total := floats.LogSumExp(forward[steps*n-min(n, 2):])

	backward, later := vector(n), vector(n)
	clear(backward[max(0, n-2):])
	for t := steps - 1; t >= 0; t-- {
		stop.Check()
		row, shares := s.at(gradient, t, b), forward[t*n:][:n]
		for v, class := range states {
			later[v], shares[v] = backward[v]+row[class], shares[v]+backward[v]-total
		}
		if vmath.Exp.Wide(row, row); total != logZero {
			vmath.Exp.Wide(shares, shares)
			for v, class := range states {
				row[class] -= shares[v]
			}
		}
		paths.step(backward, later, 1)
	}
	return -total
}
