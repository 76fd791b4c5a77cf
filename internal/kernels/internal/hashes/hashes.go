// Package hashes holds TensorFlow's hash functions. Trained models depend on their every bit.
package hashes

import (
	"encoding/binary"
	"math/bits"
	"unsafe"

	"github.com/dchest/siphash"
	"github.com/dgryski/go-farm"

	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/kernels/internal/short"
)

func view(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// Fingerprint is FarmHash's Fingerprint64.
func Fingerprint(s string) uint64 { return farm.Fingerprint64(view(s)) }

// FingerprintBytes is Fingerprint for bytes.
func FingerprintBytes(b []byte) uint64 { return farm.Fingerprint64(b) }

// FarmHash's primes.
const (
	prime0 = 0xc3a5c85c97cb3127
	prime2 = 0x9ae16a3b2f90404f
)

// Fingerprints sets each element of out to the Fingerprint of a string.
//
// FarmHash has a formula for each range of lengths, and among words the choice is a branch that cannot be predicted.
// So the strings of a batch are first sorted by formula.
func Fingerprints(stop team.Stop, out []uint64, in []string) {
	var lists [3][256]uint8
	for len(in) > 0 {
		batch := in[:min(255, len(in))]
		tiny, small, others := sortByLength(&lists, batch)
		fingerprintTiny(out, batch, lists[0][:tiny])
		fingerprintSmall(out, batch, lists[1][:small])
		fingerprintOthers(stop, out, batch, lists[2][:others])
		out, in = out[len(batch):], in[len(batch):]
	}
}

// sortByLength lists the strings of under 4 bytes, those of under 8, and the others. Like the functions for those, it
// is kept out of line so that its loop has the registers to itself.
//
//go:noinline
func sortByLength(lists *[3][256]uint8, in []string) (tiny, small, others uint8) {
	for i, s := range in {
		lists[0][tiny], lists[1][small], lists[2][others] = uint8(i), uint8(i), uint8(i)
		under4, under8 := uint8(uint64(len(s)-4)>>63), uint8(uint64(len(s)-8)>>63)
		tiny, small, others = tiny+under4, small+under8-under4, others+1-under8
	}
	return tiny, small, others
}

//go:noinline
func fingerprintTiny(out []uint64, in []string, which []uint8) {
	out = out[:len(in)]
	for _, i := range which {
		if s := in[i]; s == "" {
			out[i] = prime2
		} else {
			start, rest := uint64(s[0])+uint64(s[len(s)/2])<<8, uint64(len(s))+uint64(s[len(s)-1])<<2
			out[i] = fold(start*prime2^rest*prime0) * prime2
		}
	}
}

//go:noinline
func fingerprintSmall(out []uint64, in []string, which []uint8) {
	out = out[:len(in)]
	for _, i := range which {
		s := in[i]
		first, last := ends[uint32](s)
		out[i] = mix(uint64(len(s))+first<<3, last, prime2+2*uint64(len(s)))
	}
}

//go:noinline
func fingerprintOthers(stop team.Stop, out []uint64, in []string, which []uint8) {
	out = out[:len(in)]
	for _, i := range which {
		s := in[i]
		if len(s) > 16 {
			if len(s) > 256 {
				stop.Check()
			}
			out[i] = Fingerprint(s)
			continue
		}
		first, last := ends[uint64](s)
		first, factor := first+prime2, prime2+2*uint64(len(s))
		out[i] = mix(bits.RotateLeft64(last, -37)*factor+first, (bits.RotateLeft64(first, -25)+last)*factor, factor)
	}
}

// ends returns the first and the last word of a string that has at least one.
func ends[T uint32 | uint64](s string) (first, last uint64) {
	p := unsafe.Pointer(unsafe.StringData(s))
	return uint64(*(*T)(p)), uint64(*(*T)(unsafe.Add(p, len(s)-int(unsafe.Sizeof(T(0))))))
}

func mix(u, v, factor uint64) uint64 { return fold((v^fold((u^v)*factor))*factor) * factor }

// Keyed is SipHash-2-4.
func Keyed(key [2]uint64, s string) uint64 { return siphash.Hash(key[0], key[1], view(s)) }

const (
	multiplier = 0xc6a4a7935bd1e995
	murmurSeed = 0xdecafcaffe
)

func fold(x uint64) uint64 { return x ^ x>>47 }

// Murmur is MurmurHash64A with TensorFlow's seed, which it calls Hash64.
func Murmur(s string) uint64 {
	b := view(s)
	h := murmurSeed ^ uint64(len(b))*multiplier
	for ; len(b) >= 8; b = b[8:] {
		h = (h ^ fold(binary.LittleEndian.Uint64(b)*multiplier)*multiplier) * multiplier
	}
	if len(b) > 0 {
		h = (h ^ short.Word(s[len(s)-len(b):])) * multiplier
	}
	return fold(fold(h) * multiplier)
}

// Cat joins two fingerprints, as feature crosses do.
func Cat(a, b uint64) uint64 {
	h := (a ^ multiplier ^ fold(b*multiplier)*multiplier) * multiplier
	return fold(fold(h) * multiplier)
}

// Combine joins two hashes, as tables with vectors for keys do.
func Combine(a, b uint64) uint64 { return a ^ (b + 0x9e3779b97f4a7800 + a<<10 + a>>4) }
