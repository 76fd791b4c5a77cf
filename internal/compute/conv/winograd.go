package conv

import (
	"math/bits"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

// A Winograd method cuts the output of a 3x3 convolution into square tiles. It transforms the input patch of each tile
// to 16 or 36 planes, multiplies each plane by its own matrix, and transforms back, which takes 2.25 or 4 times fewer
// multiplications than the direct method. Its [guard] hands the outputs that it would get wrong to the direct method.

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
	return s.Batch * ints.CeilDiv(s.Height.Out, int(m)) * ints.CeilDiv(s.Width.Out, int(m))
}

// winogradMethod returns the cheapest of the direct and the Winograd methods, given the cost of preparing a weight.
func (s *Shape) winogradMethod(weightCost float64) Method {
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
		cost := max(tiles, fetchCost) + tiles*(8/float64(s.InChannels)+8/float64(s.OutChannels)) + weightCost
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
	stop         team.Stop
	method       Method
	filter       *Filter
	x, y         []float32
	first, tiles int
	in, out      planes
	refused      []uint16 // has a bit for each pixel of each tile, which is set if the guard refused it
	buffers      [3]*scratch.Buffer
}

// begin makes b the block of tiles [lo, hi).
func (b *block) begin(lo, hi int) {
	b.first, b.tiles = lo, hi-lo
	b.in, b.buffers[0] = newPlanes(b.method, b.tiles, b.InChannels)
	b.out, b.buffers[1] = newPlanes(b.method, b.tiles, b.OutChannels)
	b.refused, b.buffers[2] = scratch.Get[uint16](b.tiles)
}

func (b *block) end() {
	for _, buffer := range b.buffers {
		buffer.Release()
	}
}

// blockTiles returns the number of tiles in a block: so few that its planes stay in cache, yet enough to pay for
// reading the filter.
func (b *block) blockTiles() int {
	const cached = 96 << 10
	tiles, limit := b.method.tiles(&b.Shape), max(24, cached/b.method.planes()/(b.InChannels+b.OutChannels))
	if b.InChannels*b.OutChannels > 64*128 {
		limit = 96
	}
	return min(tiles, 6*ints.CeilDiv(ints.CeilDiv(tiles, ints.CeilDiv(tiles, limit)), 6))
}

func winograd(stop team.Stop, s *Shape, y, x []float32, f *Filter, e gemm.Epilogue[float32]) {
	b := block{Shape: *s, Epilogue: e, stop: stop, method: f.method, filter: f, x: x, y: y}
	tiles, size := f.method.tiles(s), b.blockTiles()
	if tiles >= 4*size*team.Size() || team.Size() == 1 {
		blockLoop.Run(stop, tiles, size, b)
		return
	}
	for lo := 0; lo < tiles; lo += size {
		b.begin(lo, min(lo+size, tiles))
		inputLoop.Run(stop, b.tiles, team.Grain(2*f.method.planes()*s.InChannels), b)
		multiplyLoop.Run(stop, f.method.planes(), 1, b)
		outputLoop.Run(stop, b.tiles, team.Grain(2*f.method.planes()*s.OutChannels), b)
		b.redoRefused(false)
		b.end()
	}
}

var (
	inputLoop    = team.Loop[block]{Body: (*block).input}
	multiplyLoop = team.Loop[block]{Body: (*block).multiply}
	outputLoop   = team.Loop[block]{Body: (*block).output}
	blockLoop    = team.Loop[block]{Body: func(shared *block, lo, hi int) {
		b := *shared
		b.begin(lo, hi)
		b.input(0, b.tiles)
		b.multiply(0, b.method.planes())
		b.output(0, b.tiles)
		b.redoRefused(true)
		b.end()
	}}
)

// locate fills table with the addresses of the square of pixels of a tile, in the input or the output image, and with
// outside where there is no pixel.
func (b *block) locate(table []unsafe.Pointer, image []float32, isInput bool, tile int, outside unsafe.Pointer) {
	side, height, width, channels := int(b.method), b.Height.Out, b.Width.Out, b.OutChannels
	down, across := ints.CeilDiv(height, side), ints.CeilDiv(width, side)
	tile += b.first
	n, top, left := tile/across/down, tile/across%down*side, tile%across*side
	if isInput {
		side, height, width, channels = side+2, b.Height.In, b.Width.In, b.InChannels
		top, left = top-b.Height.Pad, left-b.Width.Pad
	}
	base := pointer(image[n*height*width*channels:][:height*width*channels])
	if min(top, left) < 0 || top+side > height || left+side > width {
		for i := range table[:side*side] {
			table[i] = outside
		}
	}
	first, end := max(0, -left), min(side, width-left)
	for i := max(0, -top); i < min(side, height-top) && first < end; i++ {
		row, offset := table[i*side:][first:end], 4*channels*((top+i)*width+left+first)
		for j := range row {
			row[j], offset = unsafe.Add(base, offset), offset+4*channels
		}
	}
}

func (b *block) transforms() *transforms { return &kernels.winograd[b.method/4] }

func (b *block) input(lo, hi int) {
	g := &b.filter.guard
	a := patchArgs{upper: pointer(g.upper[:b.InChannels]), lower: pointer(g.lower[:b.InChannels])}
	for tile := lo; tile < hi; tile++ {
		b.toPlanes(&a, b.transforms().input, &b.in, b.x, true, tile)
		b.transforms().weigh(scratch.OnStack(&a))
		b.refused[tile] = refusals(a.peak, a.windows[:b.method*b.method])
	}
}

// toPlanes transforms a tile of an image, and leaves its pixels in a.
func (b *block) toPlanes(a *patchArgs, kernel func(*patchArgs), to *planes, image []float32, isInput bool, tile int) {
	b.locate(a.pixels[:], image, isInput, tile, pointer(zeros[:]))
	a.planes, a.planeStep, a.channelBytes = pointer(to.data[tile*to.channels:]), 4*to.step, 4*to.channels
	kernel(scratch.OnStack(a))
}

func (b *block) multiply(lo, hi int) {
	p := gemm.Product[float32]{Serial: true, Stop: b.stop}
	p.Scale = b.Scale // which commutes with the output's transform
	for i := lo; i < hi; i++ {
		p.C, p.A, p.Packed = b.out.matrix(i, b.tiles), b.in.matrix(i, b.tiles), &b.filter.parts[i]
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
		// Pixels that are refused or outside the image go to the tile's first plane, which the kernel has read by then.
		b.locate(a.pixels[:], b.y, false, tile, a.planes)
		for rest := b.refused[tile]; rest != 0; rest &= rest - 1 {
			a.pixels[bits.TrailingZeros16(rest)] = a.planes
		}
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

// redoRefused computes the refused pixels of the block directly, from copies of their windows.
func (b *block) redoRefused(serial bool) {
	const most = 96
	var (
		to            [most][]float32
		windows, sums []float32
		n             int
	)
	side, in, out := int(b.method), b.InChannels, b.OutChannels
	flush := func() {
		p := gemm.Product[float32]{
			C: gemm.RowMajor(sums, n, out), A: gemm.RowMajor(windows, n, 9*in),
			B: gemm.RowMajor(b.filter.guard.taps, 9*in, out), Epilogue: b.Epilogue, Serial: serial, Stop: b.stop,
		}
		if b.Residual != nil {
			p.Residual = sums
		}
		p.Run()
		for i, y := range to[:n] {
			copy(y, sums[i*out:])
		}
		n = 0
	}
	var buffer *scratch.Buffer
	for tile, refused := range b.refused {
		if refused == 0 {
			continue
		}
		var x, y, residual [36]unsafe.Pointer
		b.locate(x[:], b.x, true, tile, pointer(zeros[:]))
		b.locate(y[:], b.y, false, tile, nil)
		if b.Residual != nil {
			b.locate(residual[:], b.Residual, false, tile, nil)
		}
		for i, pixel := range y[:side*side] {
			if pixel == nil || refused>>i&1 == 0 {
				continue
			}
			if buffer == nil {
				windows, buffer = scratch.Get[float32](most * (9*in + out))
				sums = windows[most*9*in:]
			}
			for tap := range 9 {
				copy(windows[(9*n+tap)*in:], numbers[float32](x[(i/side+tap/3)*(side+2)+i%side+tap%3], 0, 4*in))
			}
			if b.Residual != nil {
				copy(sums[n*out:], numbers[float32](residual[i], 0, 4*out))
			}
			to[n] = numbers[float32](pixel, 0, 4*out)
			if n++; n == most {
				flush()
			}
		}
	}
	flush()
	buffer.Release()
}
