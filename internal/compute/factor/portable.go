package factor

import "unsafe"

func substitutePortable[T Number](a *substituteArgs) {
	row := func(i int) []T { return unsafe.Slice((*T)(unsafe.Add(a.x, i*a.xStep)), a.cols) }
	for i := range a.rows {
		y, coefficients := row(i), unsafe.Add(a.triangle, i*a.rowStep)
		for j := range i {
			t := *(*T)(unsafe.Add(coefficients, j*a.colStep))
			for k, x := range row(j) {
				y[k] -= t * x
			}
		}
		if a.divide != 0 {
			pivot := *(*T)(unsafe.Add(coefficients, i*a.colStep))
			for k := range y {
				y[k] /= pivot
			}
		}
	}
}

func rotatePortable(a *rotateArgs) {
	rows := unsafe.Slice((*[Strip]float64)(a.rows), a.count+1)
	for i, turn := range unsafe.Slice((*[2]float64)(a.turns), a.count) {
		c, s, upper, lower := turn[0], turn[1], &rows[i], &rows[i+1]
		for j, x := range upper {
			upper[j], lower[j] = c*x+s*lower[j], c*lower[j]-s*x
		}
	}
}

func turnPortable(a *turnArgs) {
	t, y := a.turn, unsafe.Slice((*complex128)(a.y), a.n)
	for i, x := 0, unsafe.Slice((*complex128)(a.x), a.n); i < len(x); i++ {
		x[i], y[i] = t.Of(x[i], y[i])
	}
}

func sweepPortable(a *sweepArgs) {
	for k, t := range unsafe.Slice((*Turn)(a.turns), a.count) {
		var pairs [SweepRows][2]complex128
		for i, row := range a.rows {
			pair := (*[2]complex128)(unsafe.Add(row, 16*k))
			pairs[i][0], pairs[i][1] = t.Of(pair[0], pair[1])
		}
		for i, row := range a.rows {
			*(*[2]complex128)(unsafe.Add(row, 16*k)) = pairs[i]
		}
	}
}
