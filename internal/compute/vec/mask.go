package vec

// maskLanes divides the length of every slice of bools that a kernel gets. The portable version does the rest.
const maskLanes = 16

// Less sets dst[i] to x[i] < y[i].
func Less(dst []bool, x, y []float32) { active.less.run(lessPortable, dst, x, y) }

// LessEqual sets dst[i] to x[i] <= y[i].
func LessEqual(dst []bool, x, y []float32) { active.lessEqual.run(lessEqualPortable, dst, x, y) }

func (k comparison) run(rest comparison, dst []bool, x, y []float32) {
	for ; len(dst) > maxCall; dst, x, y = dst[maxCall:], x[maxCall:], y[maxCall:] {
		k.run(rest, dst[:maxCall], x, y)
	}
	n := len(dst) &^ (maskLanes - 1)
	if n > 0 {
		k(dst[:n], head(x, n), head(y, n))
	}
	rest(dst[n:], x[n:], y[n:])
}

// Choose sets dst[i] to x[i] where mask[i] holds, and to y[i] elsewhere. It serves every 32-bit type.
func Choose(dst []float32, mask []bool, x, y []float32) {
	for ; len(dst) > maxCall; dst, mask, x, y = dst[maxCall:], mask[maxCall:], x[maxCall:], y[maxCall:] {
		Choose(dst[:maxCall], mask, x, y)
	}
	n := len(dst) &^ (maskLanes - 1)
	if n > 0 {
		active.choose(dst[:n], mask[:len(mask):len(mask)][:n], head(x, n), head(y, n))
	}
	choosePortable(dst[n:], mask[n:], x[n:], y[n:])
}

func lessPortable(dst []bool, x, y []float32) {
	for i := range dst {
		dst[i] = x[i] < y[i]
	}
}

func lessEqualPortable(dst []bool, x, y []float32) {
	for i := range dst {
		dst[i] = x[i] <= y[i]
	}
}

func choosePortable(dst []float32, mask []bool, x, y []float32) {
	for i := range dst {
		from := &y[i]
		if mask[i] {
			from = &x[i]
		}
		dst[i] = *from
	}
}
