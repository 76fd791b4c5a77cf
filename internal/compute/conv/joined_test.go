package conv

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/scratch/guardtest"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

// randomPart returns a part of the image of s, whose sides are multiples of 6.
func randomPart(g *guardtest.Memory, r *rand.Rand, s *Shape, first, channels int) Part {
	p := Part{First: first, Channels: channels, Down: 1, Across: 1, Pool: 1, Activation: relu6}
	switch r.IntN(4) {
	case 0:
		p.Down, p.Across, p.Spread = 1+r.IntN(3), 1+r.IntN(3), r.IntN(2)*channels
	case 1:
		p.Pool = 2
	case 2:
		p.Activation = vec.Activation{Kind: vec.KindLeakyRelu, Alpha: 0.5}
	}
	p.Height, p.Width = s.Height.In/p.Down*p.Pool+r.IntN(p.Pool), s.Width.In/p.Across*p.Pool+r.IntN(p.Pool)
	p.Stride = channels + (p.Down*p.Across-1)*p.Spread + r.IntN(3)
	p.Data = guardtest.Copy(g, random[float32](r, s.Batch*p.Height*p.Width*p.Stride))
	if r.IntN(2) == 0 {
		p.Mean, p.Shift = random[float32](r, channels), random[float32](r, channels)
		p.Scale, p.ScaleStep = random[float32](r, s.Batch*channels), channels
	}
	return p
}

// addTo adds the part to the image x, by its definition.
func (p *Part) addTo(s *Shape, x []float32) {
	for i := range s.Batch * s.inPixels() * p.Channels {
		c, pixel := i%p.Channels, i/p.Channels
		image, row, column := pixel/s.inPixels(), pixel/s.Width.In%s.Height.In, pixel%s.Width.In
		for k := range p.Pool * p.Pool {
			at := (image*p.Height+row/p.Down*p.Pool+k/p.Pool)*p.Width + column/p.Across*p.Pool + k%p.Pool
			v := []float32{p.Data[at*p.Stride+(row%p.Down*p.Across+column%p.Across)*p.Spread+c]}
			if p.Mean != nil {
				v[0] = float32((v[0]-p.Mean[c])*p.Scale[image*p.ScaleStep+c]) + p.Shift[c]
			}
			p.Activation.Apply(v, v)
			x[pixel*s.InChannels+p.First+c] += float32(v[0] / float32(p.Pool*p.Pool))
		}
	}
}

func TestPartsEqualTheirImage(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	eachGuardedSet(t, func(t *testing.T, g *guardtest.Memory) {
		r := g.Rand()
		for i := range 18 {
			g.Reset()
			runtime.GOMAXPROCS(1 + r.IntN(3))
			s := square(1+r.IntN(2), 6+6*r.IntN(6), 1+2*(i%3), 1+r.IntN(4)/3, 24, 8, 1)
			if r.IntN(3) == 0 {
				dilated(s, 2, 2)
			}
			first := 8 - r.IntN(2)
			parts := []Part{randomPart(g, r, s, 0, first), randomPart(g, r, s, first, 24-first), randomPart(g, r, s, 8, 8)}
			parts[2].Add, parts[2].Activation = true, vec.Activation{}
			x := make([]float32, s.Batch*s.inSize())
			for i := range parts {
				parts[i].addTo(s, x)
			}
			f, want := Prepare(s, random[float32](r, s.filterRows()*8)), random[float32](r, s.Batch*s.outSize())
			got := slices.Clone(want)
			f.apply(team.Never, s, want, x, gemm.Epilogue[float32]{Residual: want}, true)
			if f.ForwardJoined(team.Never, s, got, parts, gemm.Epilogue[float32]{Residual: got}); !slices.Equal(got, want) {
				t.Errorf("%+v: the parts gave another result than their image", *s)
			}
		}
	})
}
