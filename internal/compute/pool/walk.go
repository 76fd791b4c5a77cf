package pool

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
)

const (
	maxCall     = 1 << 16 // elements that one call of a kernel reads, which cannot be preempted
	minChannels = 64      // that a call covers even so
	band        = 8       // rows of outputs that a sliding kernel covers

	// A kernel fetches the next row of windows, if that lies so many bytes on.
	minAhead, maxAhead = 1 << 10, 16 << 10
)

// A span is the taps of a window that read the image along one axis: count of them from tap first, which reads input in.
type span struct{ in, first, count int }

func (s span) sameTaps(t span) bool { return s.first == t.first && s.count == t.count }

func (a *Axis) span(o int) span {
	start := o*a.Stride - a.Pad
	lo, hi := max(0, -start), max(0, a.In-start)
	if a.Dilation > 1 {
		lo, hi = ints.CeilDiv(lo, a.Dilation), ints.CeilDiv(hi, a.Dilation)
	}
	return span{start + lo*a.Dilation, lo, max(0, min(hi, a.Window)-lo)}
}

// wholeEnd returns the first output whose window passes the end of the image.
func (a *Axis) wholeEnd() int {
	return min(a.Out, max(0, a.In+a.Pad-(a.Window-1)*a.Dilation-1+a.Stride)/a.Stride)
}

func (a *Axis) mostTaps() int { return min(a.Window, a.In) }

// A job applies a kernel to every window. It goes by rows of outputs, which it cuts into runs of windows of one shape.
type job struct {
	Shape
	stop            team.Stop
	kernel          func(*runArgs)
	size            int  // of an element
	deep            bool // the images have a depth
	x, dx, y, dy, w []byte

	// folds says that the kernel only combines x into y. Then it may take neighbouring pixels for more channels, and a
	// window in two steps.
	folds  bool
	rounds bool // its results are narrower than its sums, so that it must take one step
	finish func(lo, hi int)

	// slide, if it is set, takes the windows that have all their rows. It folds a row once for those that share it.
	slide func(*runArgs)

	// found is set for a kernel that searches. It gets the greatest taps of some channels of a pixel, with the indexes
	// of the first of those in the window's first tap, in the output and among the channels.
	found func(in, out, channel int, which []int32, taps []tap)
}

func newJob[T Number](stop team.Stop, s *Shape, k kind) job {
	return jobOf(stop, s, kernelOf[T](k), dense.SizeOf[T]())
}

func jobOf(stop team.Stop, s *Shape, kernel func(*runArgs), size int) job {
	return job{Shape: *s, stop: stop, kernel: kernel, size: size, deep: s.Depth != Flat}
}

func (j *job) rowsInImage() int { return j.Depth.Out * j.Height.Out }
func (j *job) mostTaps() int    { return j.Depth.mostTaps() * j.Height.mostTaps() * j.Width.mostTaps() }
func (j *job) rowCost() int     { return j.Width.Out * j.Channels * (1 + j.mostTaps()/2) }

func (j *job) canSlide() bool {
	h, w := &j.Height, &j.Width
	return !j.deep && h.Stride == 1 && w.Stride == 1 && h.Dilation == 1 && h.Window <= maxSlide && w.Window <= 2*h.Window
}

var (
	forwardLoop  = team.Loop[job]{Body: (*job).rows}
	backwardLoop = team.Loop[job]{Body: (*job).images}
)

func (j *job) forward() {
	if j.OutSize() == 0 {
		return
	}
	grain := team.Grain(j.rowCost() / 2)
	if j.slide != nil {
		grain = ints.CeilDiv(grain, band) * band
	}
	forwardLoop.Run(j.stop, j.Images*j.rowsInImage(), grain, *j)
}

// backward runs a kernel that adds to dx.
func (j *job) backward() {
	if j.InSize() > 0 {
		backwardLoop.Run(j.stop, j.Images, team.Grain(j.InSize()+j.rowsInImage()*j.rowCost()), *j)
	}
}

// images computes dx for the images [lo, hi). Its rows are cleared just before their first use, and finished just
// after their last, so that they are in the cache throughout.
func (j *job) images(lo, hi int) {
	w := j.newWalker()
	defer w.release()
	rowSize, inRows := j.Width.In*j.Channels, j.Depth.In*j.Height.In
	// The input rows that an output row reads are bounded along the outermost axis that the image has.
	outer, inner, outRows := &j.Height, 1, 1
	if j.deep {
		outer, inner, outRows = &j.Depth, j.Height.In, j.Height.Out
	}
	for n := lo; n < hi; n++ {
		cleared, finished := n*inRows*rowSize, n*inRows*rowSize
		offset := func(in int) int { return (n*inRows + min(max(in, 0), outer.In)*inner) * rowSize }
		advance := func(complete, needed int) {
			clear(j.dx[cleared*j.size : needed*j.size])
			if j.finish != nil && complete > finished {
				j.finish(finished, complete)
			}
			cleared, finished = needed, complete
		}
		for o := 0; o < outer.Out && j.OutSize() > 0; o++ {
			start := o*outer.Stride - outer.Pad
			advance(offset(start), offset(start+(outer.Window-1)*outer.Dilation+1))
			for row := range outRows {
				w.row(n, o*outRows+row, 1)
			}
		}
		advance(offset(outer.In), offset(outer.In))
	}
}

// rows computes the rows [lo, hi) of outputs, counted through the batch.
func (j *job) rows(lo, hi int) {
	w := j.newWalker()
	defer w.release()
	for row := lo; row < hi; {
		row += w.row(row/j.rowsInImage(), row%j.rowsInImage(), hi-row)
	}
}

// A walker is one thread's state in a job.
type walker struct {
	*job
	meter         team.Meter
	window, stack table  // stack is one column of a window
	line          []byte // for a row of the image, if windows are folded in two steps
	which         []int32
	buffers       [3]*scratch.Buffer
}

// A table holds the taps of a window.
type table struct {
	taps  []tap
	spans [3]span
}

func (j *job) newWalker() walker {
	w := walker{job: j, meter: j.stop.Meter()}
	height := j.Depth.mostTaps() * j.Height.mostTaps()
	var words []int
	words, w.buffers[0] = scratch.Get[int](2 * (j.mostTaps() + height))
	taps := unsafe.Slice((*tap)(unsafe.Pointer(unsafe.SliceData(words))), j.mostTaps()+height)
	w.stack.taps, w.window.taps = taps[:0], taps[height:height]
	if j.found != nil {
		w.which, w.buffers[1] = scratch.Get[int32](j.Channels)
	}
	// Where windows overlap much, it is less work to fold each column once, and then the columns of each window.
	if j.folds && !j.rounds && (height+4)*j.Width.Stride+j.Width.mostTaps() < j.mostTaps() {
		w.line, w.buffers[2] = scratch.Get[byte](j.Width.In * j.Channels * j.size)
	}
	return w
}

func (w *walker) release() {
	for _, buffer := range w.buffers {
		buffer.Release()
	}
}

// A run is count windows of one shape, side by side. The first begins at element in of x, and gives element out of y.
type run struct {
	x, y           []byte
	in, out, count int
	stride         int // in pixels
	taps           []tap
	divisor        int
	down           int // if positive, the run slides over so many rows of outputs
}

// row computes a row of outputs of image n, or up to most rows from there, and returns how many.
func (w *walker) row(n, row, most int) int {
	one := span{count: 1}
	depth, height := one, row
	if w.deep {
		depth, height = w.Depth.span(row/w.Height.Out), row%w.Height.Out
	}
	rows, wholeEnd := w.Height.span(height), w.Width.wholeEnd()
	in, out := ((n*w.Depth.In+depth.in)*w.Height.In+rows.in)*w.Width.In, (n*w.rowsInImage()+row)*w.Width.Out
	r, stacked := run{x: w.x, y: w.y, stride: w.Width.Stride}, depth.count*rows.count
	if w.slide != nil && rows.count == w.Height.Window {
		r.down, rows = min(most, band, w.Height.wholeEnd()-row), one
	} else if w.line != nil && stacked > 1 {
		taps := w.stack.fill(w.job, depth, rows, one)
		w.run(&run{x: w.x, y: w.line, in: in * w.Channels, count: w.Width.In, stride: 1, taps: taps, divisor: 1})
		r.x, in, depth, rows = w.line, 0, one, one
	}
	for o := 0; o < w.Width.Out; o += r.count {
		columns := w.Width.span(o)
		r.taps, r.divisor = w.window.fill(w.job, depth, rows, columns), stacked*columns.count
		if r.count = 1; columns.first == 0 && o < wholeEnd && w.found == nil {
			if r.count = wholeEnd - o; r.count*len(r.taps)*w.Channels > maxCall {
				r.count = max(1, maxCall/(len(r.taps)*w.Channels))
			}
		}
		r.in, r.out = (in+columns.in)*w.Channels, (out+o)*w.Channels
		w.run(&r)
	}
	return max(1, r.down)
}

// fill makes t the table of a window, and returns its taps.
func (t *table) fill(j *job, depth, rows, columns span) []tap {
	if depth.sameTaps(t.spans[0]) && rows.sameTaps(t.spans[1]) && columns.sameTaps(t.spans[2]) {
		return t.taps
	}
	taps, pixel := t.taps[:0], j.Channels*j.size
	for d := range depth.count {
		for r := range rows.count {
			in := (d*j.Depth.Dilation*j.Height.In + r*j.Height.Dilation) * j.Width.In
			first := ((depth.first+d)*j.Height.Window+rows.first+r)*j.Width.Window + columns.first
			for c := range columns.count {
				taps = append(taps, tap{(in + c*j.Width.Dilation) * pixel, (first + c) * pixel})
			}
		}
	}
	t.spans, t.taps = [3]span{depth, rows, columns}, taps
	return taps
}

func (w *walker) run(r *run) {
	in, channels, pixel := r.in, w.Channels, w.Channels*w.size
	if len(r.taps) == 0 {
		if w.found != nil {
			return
		}
		in = 0
	}
	a := runArgs{
		taps: unsafe.SliceData(r.taps), tapCount: len(r.taps), divisor: r.divisor,
		count: r.count, xStep: r.stride * pixel, yStep: pixel, which: unsafe.Pointer(unsafe.SliceData(w.which)),
	}
	if w.Height.Stride >= w.Height.Window { // or else most taps are in the cache
		if a.ahead = w.Height.Stride * w.Width.In * pixel; a.ahead < minAhead || a.ahead > maxAhead {
			a.ahead = minAhead
		}
	}
	if w.folds && r.stride == 1 {
		a.count, channels = 1, r.count*channels
	}
	kernel := w.kernel
	if r.down > 0 {
		kernel, a.count, a.xStep, a.yStep = w.slide, r.down, w.Width.In*pixel, w.Width.Out*pixel
	}
	piece := channels
	if channels*len(r.taps) > maxCall {
		piece = max(1, maxCall/len(r.taps)/minChannels) * minChannels
	}
	for c := 0; c < channels; c += piece {
		a.channels = min(piece, channels-c)
		a.x, a.dx, a.w = w.at(r.x, in+c), w.at(w.dx, in+c), w.at(w.w, c)
		a.y, a.dy = w.at(r.y, r.out+c), w.at(w.dy, r.out+c)
		kernel(scratch.OnStack(&a))
		if w.found != nil {
			w.found(in+c, r.out+c, c, w.which[:a.channels], r.taps)
		}
		w.meter.Add(a.count * a.channels * (1 + a.tapCount))
	}
}

// at returns the address of an element of an operand, or nil if the job has no such operand.
func (j *job) at(operand []byte, i int) unsafe.Pointer {
	if len(operand) == 0 {
		return nil
	}
	return unsafe.Pointer(&operand[i*j.size])
}
