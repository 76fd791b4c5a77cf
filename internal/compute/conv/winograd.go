package conv

import (
	"math/bits"
	"slices"

	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/compute/vec"
)

// A Winograd method cuts the output of a 3x3 or 5x5 convolution into square tiles. It transforms the input patch of
// each tile to 16 or 36 planes, multiplies each plane by its own matrix, and transforms back, which takes 2.25 to 4 times
// fewer multiplications than the direct method. Its [guard] hands the outputs that it would get wrong to the direct
// method. The pixels of a tile lie as far apart as the dilation, and the layers of a deep window count as more channels.

const (
	minWinogradChannels = 16
	maxWinogradChannels = len(zeros)

	// What a weight costs, in multiplications, to fetch from memory and to prepare.
	fetchCost   = 12
	prepareCost = 40

	// From this many weights in a plane on, fetching them hardly overlaps with the multiplications.
	streamedPlane = 128 << 10
)

// zeros stands for a missing bias.
var zeros [4096]float32

// terms returns the length of the sums in a plane.
func (s *Shape) terms() int { return s.Depth.Window * s.InChannels }

// byTaps returns the filter with the layers of its depth beside its input channels.
func (s *Shape) byTaps(w []float32) []float32 {
	depth, size, taps := s.Depth.Window, s.InChannels*s.OutChannels, s.Height.Window*s.Width.Window
	if depth == 1 {
		return w
	}
	moved := scratch.Aligned[float32](depth * taps * size)
	for i := range depth * taps {
		copy(moved[(i%taps*depth+i/taps)*size:][:size], w[i*size:])
	}
	return moved
}

// tiles returns how many tiles of a side cover the outputs.
func (a *Axis) tiles(side int) int {
	span := side * a.Dilation
	return a.Out/span*a.Dilation + min(a.Out%span, a.Dilation)
}

// tileStart returns the first output of a tile.
func (a *Axis) tileStart(side, tile int) int {
	if a.Dilation == 1 {
		return tile * side
	}
	return tile/a.Dilation*side*a.Dilation + tile%a.Dilation
}

func (m Method) tiles(s *Shape) int {
	return s.Batch * s.Depth.Out * s.Height.tiles(m.side()) * s.Width.tiles(m.side())
}

// winogradMethod returns the cheapest of the direct and the Winograd methods, given the cost of preparing a weight.
func (s *Shape) winogradMethod(weightCost float64) Method {
	fits := func(n, least int) bool { return least <= n && n <= maxWinogradChannels && n%kernels.lanes == 0 }
	if s.Height.Stride*s.Width.Stride > 1 || s.Height.Window != s.Width.Window || s.Groups > 1 ||
		!fits(s.InChannels, minWinogradChannels) || !fits(s.OutChannels, 2) {
		return methodDirect
	}
	// Costs are per pair of an input and an output channel. Transforming a number costs about 8 multiplications, and
	// a few output channels cost as much as a vector of them.
	transforms := 8/float64(s.terms()) + 8/float64(max(s.OutChannels, minWinogradChannels))
	best, least := methodDirect, float64(s.Height.Window*s.Width.Window*max(s.Batch*s.outPixels(), fetchCost))
	for m := methodWinograd2; m <= methodWinograd5x5; m++ {
		if m.window() != s.Width.Window {
			continue
		}
		tiles := float64(m.tiles(s))
		products := max(tiles, fetchCost)
		if s.terms()*s.OutChannels >= streamedPlane {
			products = tiles + fetchCost
		}
		if cost := (products + tiles*transforms + weightCost) * float64(m.planes()); cost < 0.9*least {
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
	filter       Filter
	x, y         []float32
	first, tiles int
	down, across int // tiles of one image
	in, out      planes
	refused      []uint16 // has a bit for each pixel of each tile, which is set if the guard refused it
	buffers      [3]*scratch.Buffer
}

// begin makes b the block of tiles [lo, hi).
func (b *block) begin(lo, hi int) {
	b.first, b.tiles = lo, hi-lo
	b.down, b.across = b.Height.tiles(b.method.side()), b.Width.tiles(b.method.side())
	b.in, b.buffers[0] = newPlanes(b.method, b.tiles, b.terms())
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
func (b *block) blockTiles() int { return b.sharedBlockTiles(1) }

// sharedBlockTiles is blockTiles for a number of blocks that so many threads can share evenly.
func (b *block) sharedBlockTiles(threads int) int {
	const cached = 64 << 10
	tiles, limit := b.method.tiles(&b.Shape), max(24, cached/b.method.planes()/(b.terms()+b.OutChannels))
	if b.terms()*b.OutChannels > 64*128 {
		limit = 96
	}
	blocks := ints.RoundUp(ints.CeilDiv(tiles, limit), threads)
	if size := ints.CeilDiv(tiles, blocks); threads > 1 && blocks <= 4*threads {
		return size
	}
	return min(tiles, ints.RoundUp(ints.CeilDiv(tiles, blocks), 6)) // whole rows of the product's tiles
}

// sharesTiles reports whether threads had better take tiles of their own, and each read all the filter, than take planes,
// and pass every transformed number from one to another.
func (b *block) sharesTiles(tiles, threads int) bool {
	const passCost = 24
	own := float64(tiles) / float64(threads)
	passing := float64(tiles) * (passCost/float64(b.terms()) + passCost/float64(b.OutChannels))
	return max(own, fetchCost) <= max(own, fetchCost/float64(threads))+passing
}

func winograd(stop team.Stop, s *Shape, y, x []float32, f *Filter, e gemm.Epilogue[float32], serial bool) {
	b := block{Shape: *s, Epilogue: e, stop: stop, method: f.method, filter: *f, x: x, y: y}
	tiles, size, threads := f.method.tiles(s), b.blockTiles(), team.Size()
	switch {
	case serial || threads == 1:
		for lo := 0; lo < tiles; lo += size {
			b.run(lo, min(lo+size, tiles))
		}
		return
	case b.sharesTiles(tiles, threads):
		blockLoop.Run(stop, tiles, b.sharedBlockTiles(threads), b)
		return
	}
	for lo := 0; lo < tiles; lo += size {
		b.begin(lo, min(lo+size, tiles))
		inputLoop.Run(stop, b.tiles, team.Grain(2*f.method.planes()*s.terms()), b)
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
		b.run(lo, hi)
	}}
)

// run computes the tiles [lo, hi) on the calling thread.
func (b *block) run(lo, hi int) {
	b.begin(lo, hi)
	b.input(0, b.tiles)
	b.multiply(0, b.method.planes())
	b.output(0, b.tiles)
	b.redoRefused(true)
	b.end()
}

// A place is where a tile begins in the output. Layers are counted through the batch.
type place struct{ layer, top, left int }

func (b *block) placeOf(tile int) place {
	tile += b.first
	row, side := tile/b.across, b.method.side()
	return place{row / b.down, b.Height.tileStart(side, row%b.down), b.Width.tileStart(side, tile%b.across)}
}

// existing has bit i set if first+i*step is in [0, n), for each i below count.
func existing(first, step, count, n int) (mask int) {
	if first >= 0 && first+(count-1)*step < n {
		return 1<<count - 1
	}
	for i := range count {
		if uint(first+i*step) < uint(n) {
			mask |= 1 << i
		}
	}
	return mask
}

// locate points a at a square of pixels in one layer of an image.
func (b *block) locate(a *patchArgs, image []float32, at place, side, height, width, channels int) {
	down, across, pixel := b.Height.Dilation, b.Width.Dilation, 4*channels
	a.image, a.start = pointer(image[at.layer*height*width*channels:][:height*width*channels]), (at.top*width+at.left)*pixel
	a.rowStep, a.columnStep, a.channelBytes = down*width*pixel, across*pixel, pixel
	rows, columns := existing(at.top, down, side, height), existing(at.left, across, side, width)
	for i := range a.present {
		a.present[i], columns = rows&-(columns&1), columns>>1
	}
}

// locateInput points a at the patch that a tile reads through one layer of the window.
func (b *block) locateInput(a *patchArgs, image []float32, at place, tap int) {
	at.top, at.left = at.top-b.Height.Pad, at.left-b.Width.Pad
	if d := &b.Depth; *d != Flat {
		layer := at.layer%d.Out*d.Stride + tap*d.Dilation - d.Pad
		if layer < 0 || layer >= d.In {
			a.present, a.channelBytes = [len(a.present)]int{}, 4*b.InChannels
			return
		}
		at.layer = at.layer/d.Out*d.In + layer
	}
	b.locate(a, image, at, b.method.patch(), b.Height.In, b.Width.In, b.InChannels)
}

// locateOutput points a at a tile in an image of the output's shape, and in the residual.
func (b *block) locateOutput(a *patchArgs, image []float32, at place) {
	b.locate(a, image, at, b.method.side(), b.Height.Out, b.Width.Out, b.OutChannels)
	if size := b.Height.Out * b.Width.Out * b.OutChannels; b.Residual != nil {
		a.residual = pointer(b.Residual[at.layer*size:][:size])
	}
}

func (b *block) transforms() *transforms { return &kernels.winograd[b.method-methodWinograd2] }

func (b *block) input(lo, hi int) {
	a := patchArgs{planeStep: 4 * b.in.step}
	windows := a.windows[:b.method.side()*b.method.side()]
	for tile := lo; tile < hi; tile++ {
		at := b.placeOf(tile)
		b.inputLayer(&a, tile, at, 0)
		for tap := 1; tap < b.Depth.Window; tap++ {
			peak, earlier := a.peak, a.windows
			b.inputLayer(&a, tile, at, tap)
			a.peak = max(a.peak, peak)
			for i := range windows {
				windows[i] += earlier[i]
			}
		}
		if b.refused[tile] = refusals(a.peak, windows); b.refused[tile] != 0 {
			b.refused[tile] &= b.outputs(at)
		}
	}
}

// inputLayer transforms and weighs the patch that a tile reads through one layer of the window.
func (b *block) inputLayer(a *patchArgs, tile int, at place, tap int) {
	g, k, first := &b.filter.guard, b.transforms(), tap*b.InChannels
	b.locateInput(a, b.x, at, tap)
	a.planes = pointer(b.in.data[tile*b.in.channels+first:])
	a.upper, a.lower = pointer(g.upper[first:][:b.InChannels]), pointer(g.lower[first:][:b.InChannels])
	k.weigh(scratch.OnStack(a)) // first, so that its results are ready when the transform ends
	k.input(scratch.OnStack(a))
}

// outputs has a bit set for each pixel of a tile, in column-major order, that is in the image.
func (b *block) outputs(at place) (pixels uint16) {
	var a patchArgs
	b.locateOutput(&a, b.y, at)
	for column, rows := range a.present {
		pixels |= uint16(rows << (column * b.method.side()))
	}
	return pixels
}

// toPlanes transforms a tile of a flat image.
func (b *block) toPlanes(a *patchArgs, kernel func(*patchArgs), to *planes, image []float32, isInput bool, tile int) {
	if isInput {
		b.locateInput(a, image, b.placeOf(tile), 0)
	} else {
		b.locateOutput(a, image, b.placeOf(tile))
	}
	a.planes, a.planeStep = pointer(to.data[tile*to.channels:]), 4*to.step
	kernel(scratch.OnStack(a))
}

func (b *block) multiply(lo, hi int) {
	p := gemm.Product[float32]{C: b.out.matrix(lo, b.tiles), A: b.in.matrix(lo, b.tiles), Stop: b.stop}
	p.Scale = b.Scale // which commutes with the output's transform
	gemm.RunStack(p, b.filter.parts[lo:hi], b.out.step, b.in.step)
}

func (b *block) output(lo, hi int) {
	a := patchArgs{planeStep: 4 * b.out.step, bias: pointer(zeros[:])}
	if b.Bias != nil {
		a.bias = pointer(b.Bias[:b.OutChannels])
	}
	if b.Activation.Kind == vec.KindClamp {
		a.clamp, a.lo, a.hi = 1, b.Activation.Alpha, b.Activation.Beta
	}
	side, kernel := b.method.side(), b.transforms().output
	var waiting patchArgs // the first of some tiles side by side that wait for their activation
	columns := 0          // of those
	for tile := lo; tile < hi; tile++ {
		at, refused := b.placeOf(tile), int(b.refused[tile])
		b.locateOutput(&a, b.y, at)
		for column := 0; refused>>(column*side) != 0; column++ {
			a.present[column] &^= refused >> (column * side)
		}
		a.planes = pointer(b.out.data[tile*b.OutChannels:])
		kernel(scratch.OnStack(&a))
		if b.Activation.Kind <= vec.KindClamp {
			continue
		}
		whole := refused == 0 && b.Width.Dilation == 1
		if !whole || at.left == 0 {
			b.activate(&waiting, columns)
			columns = 0
		}
		if !whole {
			b.activatePixels(&a)
			continue
		}
		if columns == 0 {
			waiting = a
		}
		columns += min(side, b.Width.Out-at.left)
	}
	b.activate(&waiting, columns)
}

// activate applies the activation to so many neighbouring columns, from the first of a tile on.
func (b *block) activate(a *patchArgs, columns int) {
	if columns > 0 {
		rows, bytes := bits.Len(uint(a.present[0])), columns*a.channelBytes
		b.Activation.ApplyRows(numbers[float32](a.image, a.start, (rows-1)*a.rowStep+bytes), rows, bytes/4, a.rowStep/4)
	}
}

// activatePixels applies the activation to each pixel of a tile that was stored.
func (b *block) activatePixels(a *patchArgs) {
	for i, side := 0, b.method.side(); i < side*side; i++ {
		pixel := a.pixel(a.image, i%side, i/side)
		b.Activation.Apply(pixel, pixel)
	}
}

// redoRefused computes the refused pixels of the block directly, from copies of their windows.
func (b *block) redoRefused(serial bool) {
	if !slices.ContainsFunc(b.refused, func(pixels uint16) bool { return pixels != 0 }) {
		return
	}
	const most = 96
	side, window, in, out := b.method.side(), b.method.window(), b.InChannels, b.OutChannels
	length := b.method.taps() * b.terms()
	memory, buffer := scratch.Get[float32](most * (length + out))
	defer buffer.Release()
	windows, sums := memory[:most*length], memory[most*length:]
	var to [most][]float32
	n := 0
	flush := func() {
		p := gemm.Product[float32]{
			C: gemm.RowMajor(sums, n, out), A: gemm.RowMajor(windows, n, length),
			B: gemm.RowMajor(b.filter.guard.taps, length, out), Epilogue: b.Epilogue, Serial: serial, Stop: b.stop,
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
	var x, y patchArgs
	for tile, refused := range b.refused {
		for at := b.placeOf(tile); refused != 0; refused &= refused - 1 {
			row, column := bits.TrailingZeros16(refused)%side, bits.TrailingZeros16(refused)/side
			b.locateOutput(&y, b.y, at)
			to[n] = y.pixel(y.image, row, column)
			for layer := range b.Depth.Window {
				b.locateInput(&x, b.x, at, layer)
				for tap := range window * window {
					terms := windows[n*length+tap*b.terms()+layer*in:][:in]
					clear(terms[copy(terms, x.pixel(x.image, row+tap/window, column+tap%window)):])
				}
			}
			if b.Residual != nil {
				copy(sums[n*out:], y.pixel(y.residual, row, column))
			}
			if n++; n == most {
				flush()
			}
		}
	}
	flush()
}
