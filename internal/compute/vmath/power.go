package vmath

import "math"

var (
	// Pow is within 1 ULP, or 2 for a cube in float64, and exact where its result can be.
	Pow = defineZip(pow32, nearly, eachPair[float32](powSingle), eachPair[float64](pow))

	// PowScalar gives the same bits as Pow for one exponent, and has short cuts for those that models use.
	PowScalar = struct {
		Narrow func(dst, x []float32, exponent float32)
		Wide   func(dst, x []float64, exponent float64)
	}{powScalar(0, powSingle, Reciprocal.Narrow), powScalar(1, pow, Reciprocal.Wide)}
)

// powScalar defines the kernels of a width, which is 0 for the narrow type and 1 for the wide.
func powScalar[T float](width id, pow func(x, y float64) float64, reciprocal func(dst, x []T)) func([]T, []T, T) {
	shortCut := func(i id, exponent float64) func(dst, x []T) {
		return define1(i+width, nearly, each[T](func(x float64) float64 { return pow(x, exponent) }))
	}
	square, cube, root := shortCut(square32, 2), shortCut(cube32, 3), shortCut(root32, 0.5)
	general := defineWith(powScalar32+width, 1, func(dst, x, _ []T, exponent *T) {
		for i, v := range x {
			dst[i] = T(pow(float64(v), float64(*exponent)))
		}
	})
	return func(dst, x []T, exponent T) {
		switch exponent {
		case 1:
			copy(dst, x[:len(dst)])
		case 2:
			square(dst, x)
		case 3:
			cube(dst, x)
		case 0.5:
			root(dst, x)
		case -1:
			reciprocal(dst, x)
		default:
			r := rooms.Get().(*room)
			parameter := &slice[T](address(r.parameters[:], 1), 1)[0]
			*parameter = exponent
			general(dst, x, nil, parameter)
			rooms.Put(r)
		}
	}
}

// pow keeps a subnormal base from the logarithm of package math.
func pow(x, y float64) float64 {
	switch {
	case y == 2:
		return x * x
	case y == 3:
		return x * x * x
	case y == -1:
		return 1 / x
	case x > 0 && x < 0x1p-1022 && math.Abs(y) < 2:
		return math.Pow(x*0x1p52, y) * math.Pow(0x1p-52, y)
	}
	return math.Pow(x, y)
}

// powSingle's 24 bits survive the rounding of a float64 logarithm, which is several times quicker than math.Pow.
func powSingle(x, y float64) float64 {
	if x > 0 && x != 1 && y != 0 && y != 2 && y != 3 && y != 0.5 && y != -1 {
		return math.Exp(y * math.Log(x))
	}
	return pow(x, y)
}
