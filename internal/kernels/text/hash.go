package text

import (
	"encoding/binary"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/kernels/internal/hashes"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	define("StringToHashBucket", op.LikeInput(0), func(n *op.Node) (op.Kernel, error) {
		return bucket(n, hashes.Murmur), nil
	})
	define("StringToHashBucketFast", op.LikeInput(0), func(n *op.Node) (op.Kernel, error) {
		return bucket(n, hashes.Fingerprint), nil
	})
	define("StringToHashBucketStrong", op.LikeInput(0), func(n *op.Node) (op.Kernel, error) {
		words := n.Ints("key")
		if len(words) != 2 {
			return nil, status.Invalidf("key must have 2 elements, but is %v", words)
		}
		key := [2]uint64{uint64(words[0]), uint64(words[1])}
		return bucket(n, func(s string) uint64 { return hashes.Keyed(key, s) }), nil
	})
	define("Fingerprint", func(s *op.Infer) error {
		s.Scalars(1)
		s.Set(0, op.Unknown, 8)
		s.Set(0, s.AtLeastRank(0, 1)[0], 8)
		return nil
	}, op.Always(fingerprint))
}

func bucket(n *op.Node, hash func(string) uint64) op.Kernel {
	buckets := uint64(n.Int("num_buckets"))
	return each(func(s string) int64 { return int64(hash(s) % buckets) })
}

func fingerprint(c *op.Call) error {
	data := c.In[0]
	if method := strs(c.In[1])[0]; method != "farmhash64" {
		return status.Invalidf(`method is %s, and must be "farmhash64"`, excerpt(method))
	}
	if data.DType().IsBoxed() && data.DType() != dense.String {
		return status.Invalidf("%s has no fingerprint", data.DType())
	}
	out := c.Output(0).Bytes()[:0]
	var parts []byte
	for i := range data.Dim(0) {
		c.Check()
		switch row := data.Row(i); {
		case row.DType() != dense.String:
			out = appendFingerprint(out, string(row.Bytes()))
		case row.Len() == 1:
			out = appendFingerprint(out, strs(row)[0])
		default:
			parts = parts[:0]
			for j, s := range strs(row) {
				checkAt(c, j, s)
				parts = appendFingerprint(parts, s)
			}
			out = appendFingerprint(out, string(parts))
		}
	}
	return nil
}

func appendFingerprint(dst []byte, s string) []byte {
	return binary.LittleEndian.AppendUint64(dst, hashes.Fingerprint(s))
}
