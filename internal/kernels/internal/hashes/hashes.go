// Package hashes holds TensorFlow's hash functions. Trained models depend on their every bit.
package hashes

import (
	"encoding/binary"
	"unsafe"

	"github.com/dchest/siphash"
	"github.com/dgryski/go-farm"
)

func view(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// Fingerprint is FarmHash's Fingerprint64.
func Fingerprint(s string) uint64 { return farm.Fingerprint64(view(s)) }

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
		var tail [8]byte
		copy(tail[:], b)
		h = (h ^ binary.LittleEndian.Uint64(tail[:])) * multiplier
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
