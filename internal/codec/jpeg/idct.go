package jpeg

import (
	"math"
	"math/bits"
)

// Both transforms work down the columns and then along the rows, and keep two extra bits between those passes. Their
// fixed-point precisions and roundings are libjpeg's, since the pixels depend on them.
const extraBits = 2

type line = [8]int32

// fastLine is the transform of Arai, Agui and Nakajima, with 8-bit constants. Its inputs are scaled by fastScales.
func fastLine(v *line) {
	const root2, a, b, c = 362, 473, 277, 669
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
func fastTimes(x, constant int32) int32 { return int32(int16(x<<2)) * constant >> 10 }

// fastScales returns a quantization table with the factors that fastLine leaves out, and with the extra bits.
func fastScales(quant *[64]int32) *[64]int32 {
	factor := func(k int) float64 {
		if k == 0 {
			return 1
		}
		return math.Sqrt2 * math.Cos(float64(k)*math.Pi/16)
	}
	var scaled [64]int32
	for i, q := range quant {
		scaled[i] = (q*int32(math.Round(factor(i/8)*factor(i%8)*(1<<14))) + 1<<(13-extraBits)) >> (14 - extraBits)
	}
	return &scaled
}

const accurateBits = 13

// accurateLine is the transform of Loeffler, Ligtenberg and Moschytz. Its outputs have accurateBits more bits.
func accurateLine(v *line) {
	sum, difference, shared := (v[0]+v[4])<<accurateBits, (v[0]-v[4])<<accurateBits, (v[2]+v[6])*4433
	wide, narrow := shared+v[2]*6270, shared-v[6]*15137
	e0, e1, e2, e3 := sum+wide, difference+narrow, difference-narrow, sum-wide

	shared = (v[1] + v[3] + v[5] + v[7]) * 9633
	p, q := (v[7]+v[1])*-7373, (v[5]+v[3])*-20995
	r, s := shared-(v[7]+v[3])*16069, shared-(v[5]+v[1])*3196
	o0, o1, o2, o3 := v[1]*12299+p+s, v[3]*25172+q+r, v[5]*16819+q+s, v[7]*2446+p+r
	*v = line{e0 + o0, e1 + o1, e2 + o2, e3 + o3, e3 - o3, e2 - o2, e1 - o1, e0 - o0}
}

// shrink sets the first size values of v to the means of equal groups of it, less the given number of low bits.
func shrink(v *line, size int, drop uint) {
	if size == 8 {
		for i := range v {
			v[i] = (v[i] + 1<<((drop-1)&31)) >> (drop & 31)
		}
		return
	}
	group := 8 / size
	drop += uint(bits.TrailingZeros(uint(group)))
	for i := range size {
		sum := int64(1) << (drop - 1)
		for _, x := range v[i*group:][:group] {
			sum += int64(x)
		}
		v[i] = int32(sum >> drop)
	}
}

func level(v int32) byte { return byte(max(0, min(v, 255))) }

// inverse writes a block as size by size samples. The fast transform is only for size 8.
func inverse(dst []byte, stride int, b *block, quant *[64]int32, size int, fast bool) {
	var rows [8]line
	for x := range 8 {
		var v line
		for y := range v {
			v[y] = int32(b[8*y+x]) * quant[8*y+x]
		}
		if fast {
			fastLine(&v)
		} else {
			accurateLine(&v)
			shrink(&v, size, accurateBits-extraBits)
		}
		for y := range rows {
			rows[y][x] = v[y]
		}
	}
	for y := range rows[:size] {
		v, out := &rows[y], dst[y*stride:][:size]
		if fast {
			fastLine(v)
			for x, sample := range v {
				out[x] = level(int32(int16(sample))>>(extraBits+3) + 128)
			}
			continue
		}
		accurateLine(v)
		shrink(v, size, accurateBits+extraBits+3)
		for x := range out {
			out[x] = level(v[x] + 128)
		}
	}
}
