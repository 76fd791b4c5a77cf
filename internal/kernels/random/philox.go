// Package random defines the ops that draw random numbers, from the same Philox streams as TensorFlow's CPU kernels.
//
// Each sampler is written once, and an op pairs it with a source: a seed among the inputs, a key and a counter, a
// variable that holds them, or the node's own generator.
package random

import "github.com/runnel-ml/runnel/internal/compute/vmath"

type philox = vmath.Philox

// perOutput is how many blocks of the stream an op reserves for each element of its output.
const perOutput = 256

func join(low, high uint32) uint64 { return uint64(low) | uint64(high)<<32 }

// scrambled returns the generator that a stateless op derives from its two seeds.
func scrambled(seed0, seed1 uint64) philox {
	mixer := philox{Low: seed0, High: seed1, Key: 0x02461e29_3ec8f720}
	a, b, c, d := mixer.Next()
	return philox{Key: join(a, b), High: join(c, d)}
}
