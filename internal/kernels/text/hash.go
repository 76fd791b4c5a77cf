package text

import (
	"math"
	"math/bits"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/kernels/internal/hashes"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	define("StringToHashBucket", op.LikeInput(0), func(n *op.Node) (op.Kernel, error) {
		return bucket(n, oneByOne(hashes.Murmur)), nil
	})
	define("StringToHashBucketFast", op.LikeInput(0), func(n *op.Node) (op.Kernel, error) {
		return bucket(n, hashes.Fingerprints), nil
	})
	define("StringToHashBucketStrong", op.LikeInput(0), func(n *op.Node) (op.Kernel, error) {
		words := n.Ints("key")
		if len(words) != 2 {
			return nil, status.Invalidf("key must have 2 elements, but is %v", words)
		}
		key := [2]uint64{uint64(words[0]), uint64(words[1])}
		return bucket(n, oneByOne(func(s string) uint64 { return hashes.Keyed(key, s) })), nil
	})
	define("Fingerprint", func(s *op.Infer) error {
		s.Scalars(1)
		s.Set(0, op.Unknown, 8)
		s.Set(0, s.AtLeastRank(0, 1)[0], 8)
		return nil
	}, op.Always(fingerprint))
}

// hasher sets each element of out to the hash of a string.
type hasher func(stop team.Stop, out []uint64, in []string)

func oneByOne(hash func(string) uint64) hasher {
	return func(stop team.Stop, out []uint64, in []string) {
		for i, s := range in {
			if len(s) > longText {
				stop.Check()
			}
			out[i] = hash(s)
		}
	}
}

func bucket(n *op.Node, hash hasher) op.Kernel {
	buckets := uint64(n.Int("num_buckets"))
	reciprocal := math.MaxUint64 / buckets
	return inTiles(func(c *op.Call, out []uint64, in []string) error {
		hash(c.Stop(), out, in)
		for i, h := range out {
			quotient, _ := bits.Mul64(h, reciprocal) // right, or one too small
			h -= quotient * buckets
			out[i] = min(h, h-buckets)
		}
		return nil
	})
}

func fingerprint(c *op.Call) error {
	data := c.In[0]
	if method := strs(c.In[1])[0]; method != "farmhash64" {
		return status.Invalidf(`method is %s, and must be "farmhash64"`, excerpt(method))
	}
	if data.DType().IsBoxed() && data.DType() != dense.String {
		return status.Invalidf("%s has no fingerprint", data.DType())
	}
	out := dense.Data[uint64](c.Output(0).Bitcast(dense.Uint64, data.Shape()[:1]))
	if len(out) == 0 {
		return nil
	}
	width := data.Len() / len(out)
	if data.DType() != dense.String {
		all, size := data.Bytes(), width*data.DType().Size()
		c.For(len(out), team.Grain(4+size/4), func(lo, hi int) {
			for i := lo; i < hi; i++ {
				out[i] = hashes.FingerprintBytes(all[i*size:][:size])
			}
		})
		return nil
	}
	in, hashed := strs(data), c.Out[0]
	if width != 1 {
		hashed = c.Temp(dense.Uint8, len(in), 8)
	}
	parts, packed := dense.Data[uint64](hashed.Bitcast(dense.Uint64, []int{hashed.Dim(0)})), hashed.Bytes()
	c.For(len(out), team.Grain(width*costOf(in)), func(lo, hi int) {
		hashes.Fingerprints(c.Stop(), parts[lo*width:hi*width], in[lo*width:hi*width])
		for i := lo; i < hi && width != 1; i++ {
			out[i] = hashes.FingerprintBytes(packed[8*i*width:][:8*width])
		}
	})
	return nil
}
