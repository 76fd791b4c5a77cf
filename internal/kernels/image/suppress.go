package image

import (
	"cmp"
	"math"
	"slices"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	for _, version := range []string{"", "V2", "V3", "V4", "V5", "WithOverlaps"} {
		op.Define("NonMaxSuppression"+version, op.Def{
			Shape: suppressionShape, Kernel: op.Always(nonMaxSuppression),
			Grad: op.NoGradient, Saves: op.SavesNothing,
		})
	}
	op.Define("CombinedNonMaxSuppression", op.Def{Shape: combinedShape, Kernel: op.Always(combinedSuppression)})
}

const withOverlaps = "NonMaxSuppressionWithOverlaps"

func suppressionShape(s *op.Infer) error {
	boxes := s.WithRank(0, 2)
	count := s.Same("the numbers of boxes and scores", boxes[0], s.WithRank(1, 1)[0])
	if s.Op == withOverlaps {
		s.Same("the sides of the matrix of overlaps", count, boxes[1])
	} else {
		s.Same("the coordinates given and needed for a box", boxes[1], 4)
	}
	for i := 2; i < s.NumInputs(); i++ {
		s.Scalars(i)
	}
	length := op.Unknown
	if s.Bool("pad_to_max_output_size") && s.HasValue(2) {
		length = max(s.IntValue(2), 0)
	}
	s.SetAll(length)
	if last := s.NumOutputs() - 1; last > 0 {
		s.Set(last)
	}
	return nil
}

type candidate struct {
	score    float32
	box      int32
	compared int32 // how many of the selected boxes have already lowered the score
	class    int32
}

// bit turns a comparison whose result is anybody's guess into a number, which needs no branch.
func bit(holds bool) (b int) {
	if holds {
		b = 1
	}
	return b
}

// before returns 1 if c has the better score, or an equal one and the earlier box, and otherwise 0.
func (c *candidate) before(d *candidate) int {
	return bit(c.score > d.score) | bit(c.score >= d.score)&bit(c.box < d.box)
}

// candidates is a heap with the first in that order on top.
type candidates []candidate

// sink puts c at place i, or as far below as it belongs.
func (h candidates) sink(i int, c candidate) {
	for child := 2*i + 1; child < len(h); i, child = child, 2*child+1 {
		if child+1 < len(h) {
			child += h[child+1].before(&h[child])
		}
		if h[child].before(&c) == 0 {
			break
		}
		h[i] = h[child]
	}
	h[i] = c
}

func (h candidates) withoutTop() candidates {
	last := len(h) - 1
	if last > 0 {
		h[:last].sink(0, h[last])
	}
	return h[:last]
}

// suppression picks boxes greedily by score.
type suppression struct {
	limit                int
	maxOverlap, minScore float32
	sigma                float32 // if positive, overlaps lower a box's score instead of removing it
	half                 bool    // whether the scores are float16
}

// round gives x the precision of the scores. TensorFlow finds an overlap in float32, and goes on in theirs.
func (s *suppression) round(x float32) float32 {
	if s.half {
		return dense.ToF16(x).Float32()
	}
	return x
}

// lowered returns what is left of a score after an overlap, for a positive sigma.
func (s *suppression) lowered(score, overlap float32) float32 {
	exponent := s.round(s.round(s.round(-0.5/s.sigma)*overlap) * overlap)
	return s.round(score * s.round(float32(math.Exp(float64(exponent)))))
}

// overlaps measures boxes against those that have been selected.
type overlaps struct {
	corners []float32 // of box i, from i*stride on
	stride  int
	matrix  bool // whether those are rather its overlaps with every box

	selected []candidate
	bounds   []bounds // of each of them
}

// bounds are the least and the greatest coordinate along each axis.
type bounds struct{ top, left, bottom, right float32 }

func (o *overlaps) box(i int32) []float32 { return o.corners[int(i)*o.stride:] }

func (o *overlaps) boundsOf(i int32) (b bounds) {
	if o.matrix {
		return bounds{0, 0, 1, 1}
	}
	corners := o.box(i)
	b.top, b.bottom = ordered(corners[0], corners[2])
	b.left, b.right = ordered(corners[1], corners[3])
	return b
}

func (o *overlaps) between(a, b int32) float32 {
	if o.matrix {
		return o.box(a)[b]
	}
	return intersectionOverUnion(o.box(a), o.box(b))
}

// lastMeeting returns the index of the last of the others that b is not apart from, or -1.
func (b bounds) lastMeeting(others []bounds) int {
	for j := len(others) - 1; j >= 0; j-- {
		o := &others[j]
		if bit(b.bottom <= o.top)|bit(o.bottom <= b.top)|bit(b.right <= o.left)|bit(o.right <= b.left) == 0 {
			return j
		}
	}
	return -1
}

// run returns the chosen boxes, best first. The score of box i is scores[i*stride].
func (s suppression) run(stop team.Stop, scores []float32, stride int, o overlaps) []candidate {
	boxes := ints.CeilDiv(len(scores), stride)
	room, buffer := scratch.Get[byte](boxes * int(unsafe.Sizeof(candidate{})))
	defer buffer.Release()
	queue, count := candidates(unsafe.Slice((*candidate)(unsafe.Pointer(unsafe.SliceData(room))), boxes)), 0
	for i := range queue {
		queue[count] = candidate{score: scores[i*stride], box: int32(i)}
		count += bit(scores[i*stride] > s.minScore)
	}
	queue = queue[:count]
	for i := count/2 - 1; i >= 0; i-- {
		queue.sink(i, queue[i])
	}
	for len(o.selected) < s.limit && len(queue) > 0 {
		stop.Check()
		next, own := queue[0], o.boundsOf(queue[0].box)
		for unseen := o.bounds[next.compared:]; next.score > s.minScore; {
			j := own.lastMeeting(unseen)
			if j < 0 {
				break
			}
			if v := s.round(o.between(next.box, o.selected[int(next.compared)+j].box)); s.sigma > 0 {
				next.score = s.lowered(next.score, v)
			} else if v > s.maxOverlap {
				next.score = s.minScore
			}
			unseen = unseen[:j]
		}
		next.compared = int32(len(o.selected))
		switch {
		case next.score == queue[0].score:
			o.selected, o.bounds, queue = append(o.selected, next), append(o.bounds, own), queue.withoutTop()
		case next.score > s.minScore:
			queue.sink(0, next)
		default:
			queue = queue.withoutTop()
		}
	}
	return o.selected
}

// intersectionOverUnion takes boxes as any two opposite corners.
func intersectionOverUnion(a, b []float32) float32 {
	shared, areaA, areaB := float32(1), float32(1), float32(1)
	for axis := range 2 {
		loA, hiA := ordered(a[axis], a[axis+2])
		loB, hiB := ordered(b[axis], b[axis+2])
		if hiA <= loB || hiB <= loA {
			return 0
		}
		shared *= min(hiA, hiB) - max(loA, loB)
		areaA, areaB = float32(areaA*(hiA-loA)), float32(areaB*(hiB-loB))
	}
	if areaA <= 0 || areaB <= 0 {
		return 0
	}
	return shared / (areaA + areaB - float32(shared))
}

func ordered(a, b float32) (lo, hi float32) {
	if b < a {
		return b, a
	}
	return a, b
}

func checkIOU(threshold float32) error {
	if threshold >= 0 && threshold <= 1 {
		return nil
	}
	return status.Invalidf("iou_threshold is %v, and must be in [0, 1]", threshold)
}

// nonMaxSuppression serves every version: each adds inputs and outputs to those of the one before.
func nonMaxSuppression(c *op.Call) error {
	s := suppression{limit: c.In[2].Int(0), maxOverlap: c.Node.Float("iou_threshold"), minScore: -math.MaxFloat32}
	s.half = c.In[1].DType() == dense.Float16
	for i, field := range []*float32{&s.maxOverlap, &s.minScore, &s.sigma}[:len(c.In)-3] {
		*field = s.round(float32(c.In[3+i].Float(0)))
	}
	if s.limit < 0 || s.sigma < 0 {
		return status.Invalidf("max_output_size (%d) and soft_nms_sigma (%v) cannot be negative", s.limit, s.sigma)
	}
	boxes, scores := dense.Data[float32](c.Convert(c.In[0], dense.Float32)), dense.Data[float32](c.Convert(c.In[1], dense.Float32))
	overlap := overlaps{corners: boxes, stride: c.In[0].Dim(1), matrix: c.Node.Op == withOverlaps}
	if err := checkIOU(s.maxOverlap); err != nil && !overlap.matrix {
		return err
	}
	selected := s.run(c.Stop(), scores, 1, overlap)
	length := len(selected)
	if c.Node.Bool("pad_to_max_output_size") {
		length = s.limit
	}
	for i := range max(1, len(c.Out)-1) {
		c.NewOutput(i, length).Zero()
	}
	for i, chosen := range selected {
		dense.Data[int32](c.Out[0])[i] = chosen.box
	}
	if len(c.Out) == 3 {
		kept := op.Scratch[float32](c, len(selected))
		for i, chosen := range selected {
			kept[i] = chosen.score
		}
		dense.Convert(move.Flat(c.Out[1], 0, len(kept)), move.FlatOf(kept))
	}
	if last := len(c.Out) - 1; last > 0 {
		dense.Data[int32](c.Output(last))[0] = int32(len(selected))
	}
	return nil
}

func combinedShape(s *op.Infer) error {
	boxes, scores := s.WithRank(0, 4), s.WithRank(1, 3)
	s.Scalars(2, 3, 4, 5)
	batch, classes := s.Same("the batch sizes of boxes and scores", boxes[0], scores[0]), scores[2]
	s.Same("the numbers of boxes and scores", boxes[1], scores[1])
	s.Same("the coordinates given and needed for a box", boxes[3], 4)
	if boxes[2] != 1 {
		s.Same("the numbers of classes in boxes and scores", boxes[2], classes)
	}
	length := op.Unknown
	if s.HasValue(2) && s.HasValue(3) {
		perClass, total := s.IntValue(2), s.IntValue(3)
		switch {
		case perClass <= 0 || total <= 0:
			return status.Invalidf("max_output_size_per_class (%d) and max_total_size (%d) must be positive", perClass,
				total)
		case !s.Bool("pad_per_class"):
			length = total
		case classes != op.Unknown:
			length = min(total, perClass*classes)
		}
	}
	s.Set(0, batch, length, 4)
	s.Set(1, batch, length)
	s.Set(2, batch, length)
	s.Set(3, batch)
	return nil
}

func combinedSuppression(c *op.Call) error {
	s := suppression{limit: c.In[2].Int(0), maxOverlap: float32(c.In[4].Float(0)), minScore: float32(c.In[5].Float(0))}
	if err := checkIOU(s.maxOverlap); err != nil {
		return err
	}
	outBoxes, outScores := dense.Data[float32](c.ZeroOutput(0)), dense.Data[float32](c.ZeroOutput(1))
	outClasses, counts := dense.Data[float32](c.ZeroOutput(2)), dense.Data[int32](c.ZeroOutput(3))
	if c.In[1].Len() == 0 {
		return nil
	}
	variants, classes, length, clip := c.In[0].Dim(2), c.In[1].Dim(2), c.Out[1].Dim(1), c.Node.Bool("clip_boxes")
	perClass := limit.Make[[]candidate](classes)
	for image := range counts {
		boxes, scores := dense.Data[float32](c.In[0].Row(image)), dense.Data[float32](c.In[1].Row(image))
		corners := func(box, class int) []float32 { return boxes[4*(box*variants+class%variants):][:4] }
		c.For(classes, team.Grain(8*c.In[1].Dim(1)), func(lo, hi int) {
			for class := lo; class < hi; class++ {
				perClass[class] = s.run(c.Stop(), scores[class:], classes,
					overlaps{corners: boxes[4*(class%variants):], stride: 4 * variants})
				for i := range perClass[class] {
					perClass[class][i].class = int32(class)
				}
			}
		})
		all := slices.Concat(perClass...)
		slices.SortStableFunc(all, func(a, b candidate) int { return cmp.Compare(b.score, a.score) })
		counts[image] = int32(min(len(all), length))
		for i, chosen := range all[:counts[image]] {
			at := image*length + i
			outScores[at], outClasses[at] = chosen.score, float32(chosen.class)
			for j, v := range corners(int(chosen.box), int(chosen.class)) {
				if clip {
					v = max(0, min(v, 1))
				}
				outBoxes[4*at+j] = v
			}
		}
	}
	return nil
}
