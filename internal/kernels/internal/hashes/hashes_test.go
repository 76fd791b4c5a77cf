package hashes

import (
	"math/rand/v2"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/team"
)

func TestFingerprintsAgreeWithFingerprint(t *testing.T) {
	r, in, out := rand.NewChaCha8([32]byte{}), make([]string, 2000), make([]uint64, 2000)
	for i := range in {
		b := make([]byte, r.Uint64()%uint64(1+i/50))
		_, _ = r.Read(b)
		in[i] = string(b)
	}
	Fingerprints(team.Never, out, in)
	for i, s := range in {
		if want := Fingerprint(s); out[i] != want {
			t.Errorf("%q: got %#x, want %#x", s, out[i], want)
		}
	}
}
