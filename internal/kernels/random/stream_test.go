package random

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/runnel-ml/runnel/internal/compute/vmath"
)

// Each stream takes a different mix of numbers, and some go past the depth of the sheaf.
func TestSheafFollowsEachStream(t *testing.T) {
	r, first, sheaf := rand.New(rand.NewPCG(1, 1)), philox{Key: 5}, new(sheaf)
	sheaf.reset(first, sheafWidth)
	for i := range sheaf.starts {
		sheaf.starts[i] = uint64(i * (1 + i%3*perOutput))
	}
	for i, start := range sheaf.starts {
		s, p := stream{sheaf: sheaf, index: i}, first.Skipped(start)
		var units, normals []float64
		for range r.IntN(4 * sheafDepth) {
			var got, want float64
			if k := kind(r.IntN(int(kinds))); k == gaussians {
				if len(normals) == 0 {
					x, y := vmath.Normals64(p.Next())
					normals = []float64{y, x}
				}
				got, want, normals = s.normal(), normals[0], normals[1:]
			} else {
				if len(units) == 0 {
					a, b, c, d := p.Next()
					units = []float64{vmath.Unit64(c, d), vmath.Unit64(a, b)}
				}
				if want, units = units[0], units[1:]; k == uniforms {
					got = s.uniform()
				} else {
					got, want = s.logUniform(), math.Log(want)
				}
			}
			if !(math.Abs(got-want) < 1e-14) {
				t.Fatalf("stream %d gives %v, not %v", i, got, want)
			}
		}
	}
}
