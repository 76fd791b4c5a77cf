package fused

import (
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/kernels/internal/product"
	"github.com/runnel-ml/runnel/internal/kernels/weights"
	"github.com/runnel-ml/runnel/internal/op"
)

// _DenseStack is N small dense layers, each on the result of the one before. A few rows at a time go through them all,
// so the results between them stay in cache, and threads meet once. An empty bias stands for none.
func init() {
	op.Define("_DenseStack", op.Def{
		Signature: layersSignature(op.Arg{Name: "y", Type: dense.Float32}),
		Shape: func(s *op.Infer) error {
			dims, layers := s.Dims(0), len(op.Must(layerActivations(s.Node)))
			for i := range layers {
				dims = op.Must(denseDims(nil, dims, weights.WithRank(s, 1+i, 2), false))
				if bias := s.WithRank(1+layers+i, 1)[0]; bias != 0 {
					s.Same("the length of a bias and its channels", bias, dims[len(dims)-1])
				}
			}
			s.Set(0, dims...)
			return nil
		},
		Kernel: func(n *op.Node) (op.Kernel, error) {
			activations, err := layerActivations(n)
			return func(c *op.Call) error { return runStack(c, activations) }, err
		},
	})
}

const (
	stackBlock   = 1 << 15 // results of one layer that wait in cache for the next
	stackUnit    = 12      // rows, of which a block has a multiple
	minStackTask = 1 << 17 // multiplications that pay for handing rows to another thread
)

type stackJob struct {
	activations []vec.Activation
	in          []dense.Tensor
	y           []float32
	widest      int // of the results between the layers
	stop        team.Stop
}

var stackLoop = team.Loop[stackJob]{Body: (*stackJob).rows}

func runStack(c *op.Call, activations []vec.Activation) error {
	y := c.Output(0)
	if y.Len() == 0 {
		return nil
	}
	j := stackJob{activations: activations, in: c.In, y: data(y), stop: c.Stop()}
	rows, work := y.Len()/y.Dim(-1), 0
	for i := range activations {
		dims := weights.Shape(c.In[1+i])
		if work += dims[0] * dims[1]; i > 0 {
			j.widest = max(j.widest, ints.RoundUp(dims[0], lineFloats))
		}
	}
	if rows <= stackUnit {
		j.rows(0, rows)
		return nil
	}
	grain := stackBlock / max(1, j.widest)
	if threads := team.Size(); threads > 1 {
		grain = min(grain, max(rows/(2*threads), minStackTask/max(1, work)))
	}
	stackLoop.Run(j.stop, rows, ints.RoundUp(max(1, grain), stackUnit), j)
	return nil
}

// rows computes rows [lo, hi) of the result.
func (j *stackJob) rows(lo, hi int) {
	half := (hi - lo) * j.widest
	memory, loan := scratch.Get[float32](2 * half)
	defer loan.Release()
	layers, features := len(j.activations), j.in[0].Dim(-1)
	p := gemm.Product[float32]{Serial: true, Stop: j.stop}
	from := data(j.in[0])[lo*features:]
	for i, activation := range j.activations {
		w, to := &j.in[1+i], memory[i%2*half:]
		width := weights.Shape(*w)[1]
		if i == layers-1 {
			to = j.y[lo*width:]
		}
		product.View(&p.A, from, hi-lo, features, false)
		product.View(&p.C, to, hi-lo, width, false)
		if p.Activation, p.Bias = activation, data(j.in[1+layers+i]); len(p.Bias) == 0 {
			p.Bias = nil
		}
		denseWeights(&p, w, false)
		p.Run()
		from, features = to, width
	}
}
