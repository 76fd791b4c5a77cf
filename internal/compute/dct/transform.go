package dct

import "math"

// The transforms work down the columns and then along the rows, and keep extraBits between those passes. Their
// fixed-point precisions and roundings are libjpeg's, since the pixels depend on them. So do the places where the x86
// code of libjpeg-turbo wraps or saturates at 16 bits, which only the coefficients of a damaged file reach.

type line = [8]int32

// fastLine is the transform of Arai, Agui and Nakajima, with 8-bit constants. Its inputs are scaled by fastScales.
func fastLine(v *line) {
	const root2, a, b, c = fastRoot2, fastShared, fastOuter, fastInner
	sum, difference, cross := v[0]+v[4], v[0]-v[4], v[2]+v[6]
	turned := fastTimes(v[2]-v[6], root2) - cross
	e0, e1, e2, e3 := sum+cross, difference+turned, difference-turned, sum-cross

	inner, innerGap, outer, outerGap := v[5]+v[3], v[5]-v[3], v[1]+v[7], v[1]-v[7]
	shared := fastTimes(innerGap+outerGap, a)
	o0 := outer + inner
	o1 := fastTimes(innerGap, 256-c) - innerGap + shared - o0
	o2 := fastTimes(outer-inner, root2) - o1
	o3 := shared - fastTimes(outerGap, b) - o2
	*v = line{e0 + o0, e1 + o1, e2 + o2, e3 + o3, e3 - o3, e2 - o2, e1 - o1, e0 - o0}
}

// fastTimes returns x times a constant with 8 fractional bits. The SIMD code of libjpeg-turbo keeps only 14 bits of x,
// which shows in blocks of extreme contrast, and so does this.
func fastTimes(x, factor int32) int32 { return int32(int16(x<<2)) * factor >> 10 }

// fastScales returns a quantization table with the factors that fastLine leaves out, and with the extra bits.
func fastScales(quant *[64]int32) (scaled Block) {
	factors := [8]float64{1}
	for k := 1; k < len(factors); k++ {
		factors[k] = math.Sqrt2 * math.Cos(float64(k)*math.Pi/16)
	}
	for i, q := range quant {
		scaled[i] = int16(descale(q*int32(math.Round(factors[i/8]*factors[i%8]*(1<<14))), 14-extraBits))
	}
	return scaled
}

func wrap(v int32) int32 { return int32(int16(v)) }

func saturate(v int32) int32 {
	if v != wrap(v) {
		return v>>31 ^ math.MaxInt16
	}
	return v
}

// level clamps v to a byte.
func level(v int32) byte {
	if uint32(v) > 255 {
		v = ^v >> 31
	}
	return byte(v)
}

// descale drops the low bits of v, and rounds.
func descale(v int32, bits int) int32 { return (v + 1<<((bits-1)&31)) >> (bits & 31) }

// accurateLine is the transform of Loeffler, Ligtenberg and Moschytz. Its outputs have accurateBits more bits.
func accurateLine(v *line) {
	sum, difference, shared := wrap(v[0]+v[4])<<accurateBits, wrap(v[0]-v[4])<<accurateBits, (v[2]+v[6])*4433
	wide, narrow := shared+v[2]*6270, shared-v[6]*15137
	e0, e1, e2, e3 := sum+wide, difference+narrow, difference-narrow, sum-wide
	o3, o2, o1, o0 := rotate(v[7], v[5], v[3], v[1])
	*v = line{e0 + o0, e1 + o1, e2 + o2, e3 + o3, e3 - o3, e2 - o2, e1 - o1, e0 - o0}
}

// rotate is the odd half of the accurate transform, which is the same in both directions.
func rotate(a, b, c, d int32) (int32, int32, int32, int32) {
	ac, bd := wrap(a+c), wrap(b+d)
	p, q, r, s := (a+d)*-7373, (b+c)*-20995, (ac+bd)*9633-ac*16069, (ac+bd)*9633-bd*3196
	return a*2446 + p + r, b*16819 + q + s, c*25172 + q + r, d*12299 + p + s
}

// halfLine gives the sums of pairs of the outputs of accurateLine, in its first four.
func halfLine(v *line) {
	sum, turned := v[0]<<(accurateBits+1), v[2]*15137-v[6]*6270
	outer, inner := v[1]*20995+v[3]*7373-v[5]*4926-v[7]*4176, v[1]*8697-v[3]*17799+v[5]*11893-v[7]*1730
	v[0], v[1], v[2], v[3] = sum+turned+outer, sum-turned+inner, sum-turned-inner, sum+turned-outer
}

// quarterLine gives the sums of fours of them, in its first two.
func quarterLine(v *line) {
	sum, odd := v[0]<<(accurateBits+2), v[1]*29692-v[3]*10426+v[5]*6967-v[7]*5906
	v[0], v[1] = sum+odd, sum-odd
}

// transform does the one of those three that has size outputs, and drops the bits of their sums and some more.
func transform(v *line, size, drop int) {
	switch size {
	case 8:
		accurateLine(v)
	case 4:
		halfLine(v)
		drop++
	default:
		quarterLine(v)
		drop += 2
	}
	for i := range v[:size] {
		v[i] = descale(v[i], drop)
	}
}

// inverseBlock writes a block as size by size samples.
func inverseBlock(dst []byte, stride int, b, quant *Block, size int) {
	if size == 1 {
		dst[0] = level(descale(int32(b[0])*int32(quant[0]), 3)<<22>>22 + 128)
		return
	}
	var rows [8]line
	for x := range 8 {
		var v line
		for y := range v {
			v[y] = int32(b[8*y+x] * quant[8*y+x])
		}
		if all := v[0] << extraBits; all != wrap(all) && size > 2 && isFlat(b, size) {
			v = constant(wrap(all))
		} else if isConstant(&v) {
			v = constant(all)
		} else {
			transform(&v, size, accurateBits-extraBits)
		}
		for y := range rows[:size] {
			rows[y][x] = saturate(v[y])
		}
		if size == 2 && x == 0 {
			rows[0][0], rows[1][0] = v[0], v[1]
		}
	}
	for y := range rows[:size] {
		transform(&rows[y], size, accurateBits+extraBits+3)
		out := dst[y*stride:][:size]
		for x, sample := range rows[y][:size] {
			out[x] = level(sample + 128)
		}
	}
}

// isConstant reports whether the transform of v is the same throughout, as that of most columns is.
func isConstant(v *line) bool { return v[1]|v[2]|v[3]|v[4]|v[5]|v[6]|v[7] == 0 }

func constant(v int32) line { return line{v, v, v, v, v, v, v, v} }

// isFlat reports whether the columns of a block are constant at the given size.
func isFlat(b *Block, size int) bool {
	for y := 1; y < 8; y++ {
		if y != size && [8]int16(b[8*y:]) != [8]int16{} {
			return false
		}
	}
	return true
}

// fastInverseBlock writes a block as 8 by 8 samples. Its table is from fastScales.
func fastInverseBlock(dst []byte, stride int, b, quant *Block) {
	var rows [8]line
	for x := range 8 {
		var v line
		for y := range v {
			v[y] = int32(b[8*y+x] * quant[8*y+x])
		}
		if isConstant(&v) {
			v = constant(v[0])
		} else {
			fastLine(&v)
		}
		for y := range rows {
			rows[y][x] = v[y]
		}
	}
	for y := range rows {
		fastLine(&rows[y])
		out := dst[y*stride:][:8]
		for x, sample := range &rows[y] {
			out[x] = level(wrap(sample)>>(extraBits+3) + 128)
		}
	}
}

// forwardLine is the inverse of accurateLine, times 8.
func forwardLine(v *line) {
	s0, s1, s2, s3 := v[0]+v[7], v[1]+v[6], v[2]+v[5], v[3]+v[4]
	v[7], v[5], v[3], v[1] = rotate(v[3]-v[4], v[2]-v[5], v[1]-v[6], v[0]-v[7])
	shared := (s1 - s2 + s0 - s3) * 4433
	v[0], v[4] = (s0+s3+s1+s2)<<accurateBits, (s0+s3-s1-s2)<<accurateBits
	v[2], v[6] = shared+(s0-s3)*6270, shared-(s1-s2)*15137
}

// forwardBlock sets a block to the quantized transform of 8 by 8 samples.
func forwardBlock(b *Block, samples []byte, stride int, quant *[64]int32) {
	var columns [8]line
	for y := range 8 {
		var v line
		for x, sample := range samples[y*stride:][:8] {
			v[x] = int32(sample) - 128
		}
		forwardLine(&v)
		for x := range columns {
			columns[x][y] = descale(v[x], accurateBits-extraBits)
		}
	}
	for x := range columns {
		forwardLine(&columns[x])
		for y, v := range &columns[x] {
			v, divisor := descale(v, accurateBits+extraBits), 8*quant[8*y+x]
			b[8*y+x] = int16((v + (v>>31|1)*(divisor/2)) / divisor)
		}
	}
}
