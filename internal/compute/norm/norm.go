// Package norm computes the passes of a batch normalization and of its gradient, on float32 pixels whose channels are
// last. It knows slices, not tensors. Vectors have one number for each channel, and there is at least one pixel.
//
// Pixels are taken in strips of several, with each vector repeated to match, so that even few channels fill the lanes.
// Sums are made for tiles that depend on the shape alone, and joined in float64.
package norm

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
)

//go:generate go -C ../../../tools run ./asmgen/norm

const (
	stripWidth    = 256 // about how many numbers a strip has
	minTileStrips = 32  // that repay a tile's own sums
	maxCall       = 1 << 17
)

// pass is the operands of one pass over the pixels. Its vectors are as wide as a strip.
type pass struct {
	channels, width, grain int // a tile has grain strips
	dst, x, dy, gate       []float32
	vectors                [4][]float32 // center, scale, shift and gain
	totals                 []float64    // two vectors for each tile
	buffers                [2]*scratch.Buffer
}

func newPass(x []float32, channels int, vectors ...[]float32) pass {
	p := pass{channels: channels, x: x, width: max(1, min(stripWidth, len(x)/4)/channels) * channels}
	p.grain = max(minTileStrips, 2*team.Grain(p.width))
	var memory []float32
	memory, p.buffers[0] = scratch.Get[float32](len(vectors) * p.width)
	for i, v := range vectors {
		p.vectors[i] = memory[i*p.width:][:p.width]
		repeat(p.vectors[i], v[:channels])
	}
	return p
}

func repeat(dst, v []float32) {
	for n := copy(dst, v); n < len(dst); n *= 2 {
		copy(dst[n:], dst[:n])
	}
}

func (p *pass) release() {
	p.buffers[0].Release()
	p.buffers[1].Release()
}

func (p *pass) strips() int { return team.Tiles(len(p.x), p.width) }

// pixels counts those in the strips [lo, hi).
func (p *pass) pixels(lo, hi int) float64 {
	return float64((min(hi*p.width, len(p.x)) - lo*p.width) / p.channels)
}

func pointer(s []float32, i int) unsafe.Pointer {
	if s == nil {
		return nil
	}
	return unsafe.Pointer(&s[i])
}

func (p *pass) args() rowArgs {
	v := &p.vectors
	return rowArgs{center: pointer(v[0], 0), scale: pointer(v[1], 0), shift: pointer(v[2], 0), gain: pointer(v[3], 0)}
}

// call runs a kernel on the strips [lo, hi), of which the very last may be short.
func (p *pass) call(kernel func(*rowArgs), a rowArgs, lo, hi int) {
	for at, end := lo*p.width, min(hi*p.width, len(p.x)); at < end; at += a.rows * a.width {
		a.width = min(p.width, end-at)
		a.rows = max(1, min(end-at, maxCall)/a.width)
		a.dst, a.x, a.dy, a.gate = pointer(p.dst, at), pointer(p.x, at), pointer(p.dy, at), pointer(p.gate, at)
		kernel(scratch.OnStack(&a))
	}
}

// sumTiles runs a loop whose tiles each fill their totals.
func (p *pass) sumTiles(stop team.Stop, loop *team.Loop[pass]) {
	p.totals, p.buffers[1] = scratch.Get[float64](2 * p.channels * team.Tiles(p.strips(), p.grain))
	loop.Run(stop, p.strips(), p.grain, *p)
}

// totalsAt returns the two vectors of the tile that begins at strip lo.
func (p *pass) totalsAt(lo int) (sums, products []float64) {
	both := p.totals[lo/p.grain*2*p.channels:]
	return both[:p.channels], both[p.channels:][:p.channels]
}

// fold sets totals to the sums of the pixels of a strip.
func fold(totals []float64, strip []float32) {
	clear(totals)
	for ; len(strip) > 0; strip = strip[len(totals):] {
		for c, v := range strip[:len(totals)] {
			totals[c] += float64(v)
		}
	}
}

// Moments sets mean and variance, which is the biased one. Each tile is read twice while it is in the cache, so that
// its squares are taken about its own mean.
func Moments(stop team.Stop, mean, variance, x []float32) {
	p := newPass(x, len(mean))
	defer p.release()
	p.sumTiles(stop, &momentsLoop)
	total, squares := p.totalsAt(0)
	count := p.pixels(0, p.grain)
	for lo := p.grain; lo < p.strips(); lo += p.grain {
		sums, products := p.totalsAt(lo)
		n := p.pixels(lo, lo+p.grain)
		perTile, perRest, weight := 1/n, 1/count, count*n/(count+n)
		for c, sum := range sums {
			gap := sum*perTile - total[c]*perRest
			total[c], squares[c] = total[c]+sum, squares[c]+products[c]+gap*gap*weight
		}
		count += n
	}
	for c := range mean {
		mean[c], variance[c] = float32(total[c]/count), float32(squares[c]/count)
	}
}

var momentsLoop = team.Loop[pass]{Body: func(p *pass, lo, hi int) {
	strips, buffer := scratch.Get[float32](2 * p.width)
	defer buffer.Release()
	clear(strips)
	center, squares := strips[:p.width], strips[p.width:]
	sums, products := p.totalsAt(lo)
	p.call(kernels.sum, rowArgs{sums: pointer(center, 0)}, lo, hi)
	fold(sums, center)
	n := p.pixels(lo, hi)
	for c, sum := range sums {
		center[c] = float32(sum / n)
	}
	repeat(center, center[:p.channels])
	p.call(kernels.squares, rowArgs{center: pointer(center, 0), products: pointer(squares, 0)}, lo, hi)
	fold(products, squares)
}}

// GradientSums sets sums to those of dy, and products to those of dy*(x-center).
func GradientSums(stop team.Stop, sums, products, x, dy, center []float32) {
	p := newPass(x, len(sums), center)
	defer p.release()
	p.dy = dy[:len(x)]
	p.sumGradient(stop, sums, products)
}

// ReluGradientSums sets dst, which may be dy, to dy times 1 where gate is positive and times 0 elsewhere. It sets sums
// to those of dst, and products to those of dst*x.
func ReluGradientSums(stop team.Stop, dst, sums, products, x, dy, gate []float32) {
	p := newPass(x, len(sums))
	defer p.release()
	p.dst, p.dy, p.gate = dst[:len(x)], dy[:len(x)], gate[:len(x)]
	p.sumGradient(stop, sums, products)
}

func (p *pass) sumGradient(stop team.Stop, sums, products []float32) {
	p.sumTiles(stop, &gradientSumsLoop)
	both := p.totals[:2*p.channels]
	for rest := p.totals[len(both):]; len(rest) > 0; rest = rest[len(both):] {
		for i := range both {
			both[i] += rest[i]
		}
	}
	for c := range sums {
		sums[c], products[c] = float32(both[c]), float32(both[p.channels+c])
	}
}

var gradientSumsLoop = team.Loop[pass]{Body: func(p *pass, lo, hi int) {
	strips, buffer := scratch.Get[float32](2 * p.width)
	defer buffer.Release()
	clear(strips)
	a := p.args()
	a.sums, a.products = pointer(strips, 0), pointer(strips, p.width)
	kernel := kernels.sumGradient
	if p.gate != nil {
		kernel = kernels.sumReluGradient
	}
	p.call(kernel, a, lo, hi)
	sums, products := p.totalsAt(lo)
	fold(sums, strips[:p.width])
	fold(products, strips[p.width:])
}}

// Apply sets dst, which may be x, to (x-center)*scale + shift.
func Apply(stop team.Stop, dst, x, center, scale, shift []float32) {
	p := newPass(x, len(center), center, scale, shift)
	defer p.release()
	p.dst = dst[:len(x)]
	applyLoop.Run(stop, p.strips(), team.Grain(p.width), p)
}

// ApplyGradient sets dst, which may be x or dy, to dy*gain + shift + (x-center)*scale.
func ApplyGradient(stop team.Stop, dst, x, dy, center, scale, shift, gain []float32) {
	p := newPass(x, len(center), center, scale, shift, gain)
	defer p.release()
	p.dst, p.dy = dst[:len(x)], dy[:len(x)]
	applyLoop.Run(stop, p.strips(), team.Grain(p.width), p)
}

var applyLoop = team.Loop[pass]{Body: func(p *pass, lo, hi int) {
	kernel := kernels.apply
	if p.dy != nil {
		kernel = kernels.applyGradient
	}
	p.call(kernel, p.args(), lo, hi)
}}
