package vmath

import "math"

// TableWidth is the most elements whose parameters a [Table] holds.
const TableWidth = 256

type (
	// Parameters are those of a [Leveler], for all elements.
	Parameters[T float] [9]T
	// A Table has a column of parameters for each element.
	Table[T float] [len(Parameters[float32]{})][TableWidth]T

	// A Leveler is a step of quantization. It rounds each operation, and gives the same bits on every processor.
	Leveler[T float] struct {
		Same    func(dst, x, y []T, p *Parameters[T])
		Varying func(dst, x, y []T, p *Table[T]) // for up to TableWidth elements
	}
)

// Rounding is the parameters of the levelers that round. They give
//
//	clamp(round((clamp(x, Low, High)-Origin)*Scale - Shift) - Offset, First, Last) * Step
type Rounding[T float] struct{ Low, High, Origin, Scale, Shift, Offset, First, Last, Step T }

// Parameters returns r as a leveler takes it.
func (r Rounding[T]) Parameters() Parameters[T] {
	return Parameters[T]{r.Low, r.High, r.Origin, r.Scale, r.Shift, r.Offset, r.First, r.Last, r.Step}
}

// The levelers that round are named for the way that ties go. All but Within ignore y.
var (
	LevelUp     = leveler(levelUp32, levelUpVarying32, 1, rounding(RoundUp[float32], false))
	LevelUp64   = leveler(levelUp64, levelUpVarying64, 1, rounding(RoundUp[float64], false))
	LevelEven   = leveler(levelEven32, levelEvenVarying32, 1, rounding(roundEven[float32], false))
	LevelEven64 = leveler(levelEven64, levelEvenVarying64, 1, rounding(roundEven[float64], false))
	LevelAway   = leveler(levelAway32, levelAwayVarying32, 1, rounding(RoundAway[float32], false))
	// LevelUpDividing divides by the Scale.
	LevelUpDividing = leveler(levelUpDividing32, levelUpDividingVarying32, 1, rounding(RoundUp[float32], true))

	// Restore gives (x+p[0])*p[1] + p[2].
	Restore = leveler(restore32, restoreVarying32, 1, func(dst, x, _ []float32, p *Parameters[float32]) {
		for i, v := range x {
			dst[i] = float32((v+p[0])*p[1]) + p[2]
		}
	})

	// RestoreInt gives (x-p[0])*p[1], where x and p[0] hold the bits of an int32.
	RestoreInt = leveler(restoreInt32, restoreIntVarying32, 1, func(dst, x, _ []float32, p *Parameters[float32]) {
		for i, v := range x {
			dst[i] = float32(int32(math.Float32bits(v)-math.Float32bits(p[0]))) * p[1]
		}
	})

	// Within gives x where y lies from p[0] to p[1], and elsewhere zero.
	Within   = leveler(within32, withinVarying32, 2, within[float32])
	Within64 = leveler(within64, withinVarying64, 2, within[float64])
)

//go:noinline
func leveler[T float](same, varying id, inputs int, twin func(dst, x, y []T, p *Parameters[T])) Leveler[T] {
	byColumn := defineWith(varying, inputs, func(dst, x, y []T, table *Table[T]) {
		p := new(Parameters[T])
		for i := range dst {
			for row := range p {
				p[row] = table[row][i]
			}
			twin(dst[i:i+1], x[i:i+1], y[min(i, len(y)):min(i+1, len(y))], p)
		}
	})
	return Leveler[T]{defineWith(same, inputs, twin), func(dst, x, y []T, table *Table[T]) {
		if len(dst) > TableWidth {
			panic("vmath: more elements than a table has columns")
		}
		byColumn(dst, x, y, table)
	}}
}

// RoundAway rounds to a whole number, and takes ties away from zero.
func RoundAway[T float](x T) T { return T(math.Round(float64(x))) }

// RoundUp takes ties towards infinity. It does not fuse with a product that makes x.
func RoundUp[T float](x T) T { return T(math.Floor(float64(T(x) + 0.5))) } // not fused

func roundEven[T float](x T) T { return T(math.RoundToEven(float64(x))) }

//go:noinline
func rounding[T float](round func(T) T, divides bool) func(dst, x, _ []T, p *Parameters[T]) {
	clamp := func(x, low, high T) T {
		if x > high {
			x = high
		}
		if x < low {
			x = low
		}
		return x
	}
	return func(dst, x, _ []T, p *Parameters[T]) {
		for i, v := range x {
			if v = clamp(v, p[0], p[1]); v == p[0] {
				v = p[0] // with the sign of that zero
			}
			if divides {
				v = (v - p[2]) / p[3]
			} else {
				v = T((v - p[2]) * p[3]) // not fused
			}
			dst[i] = clamp(round(v-p[4])-p[5], p[6], p[7]) * p[8]
		}
	}
}

func within[T float](dst, x, y []T, p *Parameters[T]) {
	for i, v := range y {
		if v >= p[0] && v <= p[1] {
			dst[i] = x[i]
		} else {
			dst[i] = 0
		}
	}
}
