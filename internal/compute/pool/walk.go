package pool

import (
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/ints"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/team"
)

const (
	maxCall     = 1 << 18 // elements that one call of a kernel reads, which cannot be preempted
	minChannels = 64      // that a call covers even so
)

// A span is the taps of a window that read the image along one axis: count of them from tap first, which reads input in.
type span struct{ in, first, count int }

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
	size            int // of an element
	x, dx, y, dy, w []byte

	joinsPixels bool // the kernel may take neighbouring pixels for more channels
	finish      func(lo, hi int)

	// found is set for a kernel that searches. It gets the greatest taps of some channels of a pixel, with the indexes
	// of the first of those in the window's first tap, in the output and among the channels.
	found func(in, out, channel int, which []int32, taps []tap)
}

func newJob[T Number](stop team.Stop, s *Shape, k kind) job {
	return job{Shape: *s, stop: stop, kernel: kernelOf[T](k), size: sizeOf[T]()}
}

func (j *job) rowsInImage() int { return j.Depth.Out * j.Height.Out }
func (j *job) mostTaps() int    { return j.Depth.mostTaps() * j.Height.mostTaps() * j.Width.mostTaps() }
func (j *job) rowCost() int     { return j.Width.Out * j.Channels * (1 + j.mostTaps()/2) }

var (
	forwardLoop  = team.Loop[job]{Body: (*job).rows}
	backwardLoop = team.Loop[job]{Body: (*job).images}
)

func (j *job) forward() {
	if j.OutSize() > 0 {
		forwardLoop.Run(j.stop, j.Images*j.rowsInImage(), team.Grain(j.rowCost()/2), *j)
	}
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
	if j.Depth != Flat {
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
				w.row(n, o*outRows+row)
			}
		}
		advance(offset(outer.In), offset(outer.In))
	}
}

// rows computes the rows [lo, hi) of outputs, counted through the batch.
func (j *job) rows(lo, hi int) {
	w := j.newWalker()
	defer w.release()
	for row := lo; row < hi; row++ {
		w.row(row/j.rowsInImage(), row%j.rowsInImage())
	}
}

// A walker is one thread's state in a job.
type walker struct {
	*job
	meter   team.Meter
	taps    []tap
	window  [3]span // that taps holds, without its place
	which   []int32
	buffers [2]*scratch.Buffer
}

func (j *job) newWalker() walker {
	w := walker{job: j, meter: j.stop.Meter()}
	var table []int
	table, w.buffers[0] = scratch.Get[int](2 * j.mostTaps())
	w.taps = unsafe.Slice((*tap)(unsafe.Pointer(unsafe.SliceData(table))), j.mostTaps())[:0]
	if j.found != nil {
		w.which, w.buffers[1] = scratch.Get[int32](j.Channels)
	}
	return w
}

func (w *walker) release() {
	w.buffers[0].Release()
	w.buffers[1].Release()
}

// row computes one row of outputs of image n.
func (w *walker) row(n, row int) {
	depth, height := span{count: 1}, row
	if w.Depth != Flat {
		depth, height = w.Depth.span(row/w.Height.Out), row%w.Height.Out
	}
	rows, wholeEnd := w.Height.span(height), w.Width.wholeEnd()
	in := ((n*w.Depth.In+depth.in)*w.Height.In + rows.in) * w.Width.In
	out := (n*w.rowsInImage() + row) * w.Width.Out
	for o, count := 0, 0; o < w.Width.Out; o += count {
		columns := w.Width.span(o)
		w.setWindow(depth, rows, columns)
		if count = 1; columns.first == 0 && o < wholeEnd && w.found == nil {
			if count = wholeEnd - o; count*len(w.taps)*w.Channels > maxCall {
				count = max(1, maxCall/(len(w.taps)*w.Channels))
			}
		}
		w.run((in+columns.in)*w.Channels, (out+o)*w.Channels, count)
	}
}

func (w *walker) setWindow(depth, rows, columns span) {
	depth.in, rows.in, columns.in = 0, 0, 0
	if window := [3]span{depth, rows, columns}; window != w.window {
		w.window, w.taps = window, w.taps[:0]
		pixel := w.Channels * w.size
		for d := range depth.count {
			for r := range rows.count {
				in := (d*w.Depth.Dilation*w.Height.In + r*w.Height.Dilation) * w.Width.In
				first := ((depth.first+d)*w.Height.Window+rows.first+r)*w.Width.Window + columns.first
				for c := range columns.count {
					w.taps = append(w.taps, tap{(in + c*w.Width.Dilation) * pixel, (first + c) * pixel})
				}
			}
		}
	}
}

// run computes count output pixels from the element out, whose first window begins at the element in.
func (w *walker) run(in, out, count int) {
	if len(w.taps) == 0 {
		if w.found != nil {
			return
		}
		in = 0
	}
	a := runArgs{
		taps: unsafe.SliceData(w.taps), tapCount: len(w.taps), which: unsafe.Pointer(unsafe.SliceData(w.which)),
		count: count, xStep: w.Width.Stride * w.Channels * w.size, yStep: w.Channels * w.size,
	}
	channels := w.Channels
	if w.joinsPixels && w.Width.Stride == 1 {
		a.count, channels = 1, count*channels
	}
	piece := channels
	if channels*len(w.taps) > maxCall {
		piece = max(1, maxCall/len(w.taps)/minChannels) * minChannels
	}
	for c := 0; c < channels; c += piece {
		a.channels = min(piece, channels-c)
		a.x, a.dx, a.w = w.at(w.x, in+c), w.at(w.dx, in+c), w.at(w.w, c)
		a.y, a.dy = w.at(w.y, out+c), w.at(w.dy, out+c)
		w.kernel(scratch.OnStack(&a))
		if w.found != nil {
			w.found(in+c, out+c, c, w.which[:a.channels], w.taps)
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
