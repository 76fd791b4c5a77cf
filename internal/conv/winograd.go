package conv

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/gemm"
	"github.com/runnel-ml/runnel/internal/scratch"
	"github.com/runnel-ml/runnel/internal/team"
	"github.com/runnel-ml/runnel/internal/vec"
)

// A Winograd method cuts the output of a 3x3 convolution into square tiles. It transforms the input patch of each tile
// to 16 or 36 planes, multiplies each plane by its own matrix, and transforms back, which takes 2.25 or 4 times fewer
// multiplications than the direct method.

const (
	minWinogradChannels = 16
	maxWinogradChannels = len(zeros)

	// What a weight costs, in multiplications, to fetch from memory and to prepare.
	fetchCost   = 12
	prepareCost = 40
)

// zeros stands for padding and for a missing bias.
var zeros [4096]float32

func (m Method) planes() int { return int((m + 2) * (m + 2)) }

func (m Method) tiles(s *Shape) int {
	return s.Batch * ceilDiv(s.Height.Out, int(m)) * ceilDiv(s.Width.Out, int(m))
}

// winogradMethod returns the cheapest of the direct and the Winograd methods.
func (s *Shape) winogradMethod(prepared bool) Method {
	plain := func(a Axis) bool { return a.Window == 3 && a.Stride == 1 && a.Dilation == 1 }
	fits := func(n int) bool { return minWinogradChannels <= n && n <= maxWinogradChannels && n%kernels.lanes == 0 }
	if !plain(s.Height) || !plain(s.Width) || s.Depth != Flat || s.Groups > 1 || !fits(s.InChannels) ||
		!fits(s.OutChannels) {
		return methodDirect
	}
	// Costs are per pair of an input and an output channel. Transforming a number costs about 8 multiplications.
	best, least := methodDirect, float64(9*max(s.Batch*s.outPixels(), fetchCost))
	for _, m := range []Method{methodWinograd2, methodWinograd4} {
		tiles := float64(m.tiles(s))
		cost := max(tiles, fetchCost) + tiles*(8/float64(s.InChannels)+8/float64(s.OutChannels))
		if !prepared {
			cost += prepareCost
		}
		if cost *= float64(m.planes()); cost < 0.9*least {
			best, least = m, cost
		}
	}
	return best
}

// planes holds, for each plane, a matrix with a row of channels for each tile of a block.
type planes struct {
	data           []float32
	channels, step int
}

func newPlanes(m Method, tiles, channels int) (planes, *scratch.Buffer) {
	step := tiles*channels | 16 // an odd number of cache lines spreads the planes over the cache's sets
	data, buffer := scratch.Get[float32](m.planes() * step)
	return planes{data, channels, step}, buffer
}

func (p *planes) matrix(plane, tiles int) gemm.Matrix[float32] {
	return gemm.RowMajor(p.data[plane*p.step:], tiles, p.channels)
}

// A block is a run of tiles, counted through the batch, that is transformed and multiplied at a time.
type block struct {
	Shape
	gemm.Epilogue[float32]
	method       Method
	filter       []gemm.Packed
	x, y         []float32
	first, tiles int
	in, out      planes
}

// begin makes b the block of tiles [lo, hi), whose buffers the caller releases.
func (b *block) begin(lo, hi int) (in, out *scratch.Buffer) {
	b.first, b.tiles = lo, hi-lo
	b.in, in = newPlanes(b.method, b.tiles, b.InChannels)
	b.out, out = newPlanes(b.method, b.tiles, b.OutChannels)
	return in, out
}

// blockTiles returns the number of tiles in a block: so few that its planes stay in cache, yet enough to pay for
// reading the filter.
func (b *block) blockTiles() int {
	const cached = 96 << 10
	tiles, limit := b.method.tiles(&b.Shape), max(24, cached/b.method.planes()/(b.InChannels+b.OutChannels))
	if b.InChannels*b.OutChannels > 64*128 {
		limit = 96
	}
	return min(tiles, 6*ceilDiv(ceilDiv(tiles, ceilDiv(tiles, limit)), 6))
}

func winograd(s *Shape, y, x []float32, f *Filter, e gemm.Epilogue[float32]) {
	b := block{Shape: *s, Epilogue: e, method: f.method, filter: f.parts, x: x, y: y}
	tiles, size := f.method.tiles(s), b.blockTiles()
	if tiles >= 4*size*team.Size() || team.Size() == 1 {
		blockLoop.For(tiles, size, b)
		return
	}
	for lo := 0; lo < tiles; lo += size {
		in, out := b.begin(lo, min(lo+size, tiles))
		inputLoop.For(b.tiles, team.Grain(2*f.method.planes()*s.InChannels), b)
		multiplyLoop.For(f.method.planes(), 1, b)
		outputLoop.For(b.tiles, team.Grain(2*f.method.planes()*s.OutChannels), b)
		in.Release()
		out.Release()
	}
}

var (
	inputLoop    = team.Loop[block]{Body: (*block).input}
	multiplyLoop = team.Loop[block]{Body: (*block).multiply}
	outputLoop   = team.Loop[block]{Body: (*block).output}
	blockLoop    = team.Loop[block]{Body: func(shared *block, lo, hi int) {
		b := *shared
		in, out := b.begin(lo, hi)
		b.input(0, b.tiles)
		b.multiply(0, b.method.planes())
		b.output(0, b.tiles)
		in.Release()
		out.Release()
	}}
)

// locate fills table with the addresses of the square of pixels of a tile, in the input or the output image, and with
// outside where there is no pixel.
func (b *block) locate(table []unsafe.Pointer, image []float32, isInput bool, tile int, outside unsafe.Pointer) {
	side, height, width, channels := int(b.method), b.Height.Out, b.Width.Out, b.OutChannels
	down, across := ceilDiv(height, side), ceilDiv(width, side)
	tile += b.first
	n, top, left := tile/across/down, tile/across%down*side, tile%across*side
	if isInput {
		side, height, width, channels = side+2, b.Height.In, b.Width.In, b.InChannels
		top, left = top-b.Height.Pad, left-b.Width.Pad
	}
	base := pointer(image[n*height*width*channels:][:height*width*channels])
	for i := range side {
		row, offset := table[i*side:][:side], 4*channels*((top+i)*width+left)
		for j := range row {
			p := outside
			if uint(top+i) < uint(height) && uint(left+j) < uint(width) {
				p = unsafe.Add(base, offset)
			}
			row[j], offset = p, offset+4*channels
		}
	}
}

func (b *block) transforms() *transforms { return &kernels.winograd[b.method/4] }

func (b *block) input(lo, hi int) { b.toPlanes(b.transforms().input, &b.in, b.x, true, lo, hi) }

func (b *block) toPlanes(transform func(*patchArgs), to *planes, image []float32, isInput bool, lo, hi int) {
	a := patchArgs{planeStep: 4 * to.step, channelBytes: 4 * to.channels}
	for tile := lo; tile < hi; tile++ {
		b.locate(a.pixels[:], image, isInput, tile, pointer(zeros[:]))
		a.planes = pointer(to.data[tile*to.channels:])
		transform(scratch.OnStack(&a))
	}
}

func (b *block) multiply(lo, hi int) {
	p := gemm.Product[float32]{Serial: true}
	p.Scale = b.Scale // which commutes with the output's transform
	for i := lo; i < hi; i++ {
		p.C, p.A, p.Packed = b.out.matrix(i, b.tiles), b.in.matrix(i, b.tiles), &b.filter[i]
		p.Run()
	}
}

func (b *block) output(lo, hi int) {
	a := patchArgs{planeStep: 4 * b.out.step, channelBytes: 4 * b.OutChannels, bias: pointer(zeros[:])}
	if b.Bias != nil {
		a.bias = pointer(b.Bias[:b.OutChannels])
	}
	if b.Activation.Kind == vec.KindClamp {
		a.clamp, a.lo, a.hi = 1, b.Activation.Alpha, b.Activation.Beta
	}
	for tile := lo; tile < hi; tile++ {
		a.planes = pointer(b.out.data[tile*b.OutChannels:])
		// Pixels outside the image go to the tile's first plane, which the kernel has read by then.
		b.locate(a.pixels[:], b.y, false, tile, a.planes)
		if b.Residual != nil {
			a.add = 1
			b.locate(a.residuals[:], b.Residual, false, tile, pointer(zeros[:]))
		}
		b.transforms().output(scratch.OnStack(&a))
		if b.Activation.Kind > vec.KindClamp {
			for _, pixel := range a.pixels[:b.method*b.method] {
				values := unsafe.Slice((*float32)(pixel), b.OutChannels)
				b.Activation.Apply(values, values)
			}
		}
	}
}

// winogradFilterGradient sums the gradient of each plane's matrix over the tiles, and transforms the sums to taps.
func winogradFilterGradient(s *Shape, m Method, dw, x, dy []float32) {
	size, shared := s.InChannels*s.OutChannels, block{Shape: *s, method: m, x: x}
	total, buffer := scratch.Get[float32](m.planes() * size)
	defer buffer.Release()
	sum(total, m.tiles(s), max(48, shared.blockTiles()), func(total []float32, lo, hi int) {
		b := shared
		in, out := b.begin(lo, hi)
		defer in.Release()
		defer out.Release()
		team.For(b.tiles, team.Grain(m.planes()*(s.InChannels+s.OutChannels)), func(lo, hi int) {
			b.input(lo, hi)
			b.toPlanes(b.transforms().gradient, &b.out, dy, false, lo, hi)
		})
		team.For(m.planes(), 1, func(i, _ int) {
			p := gemm.Product[float32]{
				C: gemm.RowMajor(total[i*size:], s.InChannels, s.OutChannels),
				A: b.in.matrix(i, b.tiles).Transposed(), B: b.out.matrix(i, b.tiles), Serial: true,
			}
			p.Residual = p.C.Data
			p.Run()
		})
	})
	gemm.Mul(gemm.RowMajor(dw, 9, size), m.filterTransform(false).Transposed(), gemm.RowMajor(total, m.planes(), size))
}
