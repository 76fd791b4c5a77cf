package move

// Axis is one loop of a strided copy: N steps, each of Dst elements in the destination and Src in the source. Steps may
// be negative, and a Src of zero repeats. A list of axes goes from the outermost to the innermost.
type Axis struct{ N, Dst, Src int }

// MaxAxes is room enough for the axes of nearly every copy. More are allowed, but cost a little.
const MaxAxes = 8

// Axes appends the axes that copy one row-major array of the given shape to another.
func Axes(axes []Axis, shape []int) []Axis {
	first := len(axes)
	for _, n := range shape {
		axes = append(axes, Axis{N: n})
	}
	for i, step := len(axes)-1, 1; i >= first; i-- {
		axes[i].Dst, axes[i].Src = step, step
		step *= axes[i].N
	}
	return axes
}

// PackDst sets the Dst steps to those of a row-major array that holds just the copied elements.
func PackDst(axes []Axis) {
	for i, step := len(axes)-1, 1; i >= 0; i-- {
		axes[i].Dst = step
		step *= axes[i].N
	}
}

// Invert exchanges the source and the destination.
func Invert(axes []Axis) {
	for i, a := range axes {
		axes[i].Dst, axes[i].Src = a.Src, a.Dst
	}
}

// Contiguous reports whether the axes read one run of the source, in order.
func Contiguous(axes []Axis) bool {
	for i, step := len(axes)-1, 1; i >= 0; i-- {
		if axes[i].N != 1 && axes[i].Src != step {
			return false
		}
		step *= axes[i].N
	}
	return true
}

// A reach is the least and the greatest offset that some axes lead to.
type reach struct{ lo, hi int }

func (r *reach) extend(n, step int) {
	r.lo, r.hi = r.lo+min((n-1)*step, 0), r.hi+max((n-1)*step, 0)
}

// check panics unless the offsets are those of an array of n elements.
func (r reach) check(n int) {
	if r.lo < 0 || r.hi >= n {
		panic("move: strided access out of range")
	}
}
