package raster

import (
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/scratch"
)

// A span is a point that lies a fraction of the way between the pixels at two offsets in a row.
type span struct {
	left, right int
	fraction    float32
}

// Columns are the points of a row at which to interpolate.
type Columns struct {
	spans    []span
	channels int
	reach    int // the numbers of a row that they read
}

// Reset removes all points, and makes room for n.
func (c *Columns) Reset(channels, n int) {
	*c = Columns{spans: limit.Grow(c.spans[:0], n), channels: channels}
}

// Add appends the point that lies a fraction of the way from one pixel to another.
func (c *Columns) Add(left, right int, fraction float32) {
	if min(left, right) < 0 {
		panic("raster: a point is outside its row")
	}
	c.spans = append(c.spans, span{left * c.channels, right * c.channels, fraction})
	c.reach = max(c.reach, (max(left, right)+1)*c.channels)
}

// Len returns the number of points.
func (c *Columns) Len() int { return len(c.spans) }

// Lerp returns the number a fraction of the way from a to b. It rounds as TensorFlow does, so that a flat area stays
// exact and survives a cast back to integers.
func Lerp(a, b, fraction float32) float32 { return a + float32((b-a)*fraction) }

// Bilinear sets a pixel of dst for each point, along the rows that top and bottom begin with and then down between them.
// It is quicker where the slices go on beyond those rows.
func Bilinear[T Sample](dst []float32, top, bottom []T, c *Columns, down float32) {
	const quad = 4
	set, n, spans := samplingOf[T](), c.channels, c.spans
	kernel, surplus := set.vectors, max(quad-n, 0)
	if n <= quad {
		kernel = set.pixel
	} else if n < kernels.lanes {
		kernel = set.quads
	}
	if kernel != nil && min(len(top), len(bottom)) >= c.reach+surplus {
		for spare := (surplus + n - 1) / n; len(spans) > spare; {
			count := min(len(spans)-spare, 1+piece/n)
			kernel(scratch.OnStack(&bilinearArgs{
				dst: first(dst, count*n+surplus), top: first(top, 1), bottom: first(bottom, 1), spans: first(spans, count),
				channels: n, count: count, down: down,
			}))
			dst, spans = dst[count*n:], spans[count:]
		}
	}
	for o, s := range spans {
		a, b, below, beside := top[s.left:][:n], top[s.right:][:n], bottom[s.left:][:n], bottom[s.right:][:n]
		for i, pixel := 0, dst[o*n:][:n]; i < n; i++ {
			pixel[i] = Lerp(
				Lerp(float32(a[i]), float32(b[i]), s.fraction), Lerp(float32(below[i]), float32(beside[i]), s.fraction), down)
		}
	}
}
