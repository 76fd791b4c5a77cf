package inflate

import (
	"bytes"
	"compress/flate"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
)

// sample returns a stream of literals that are skewed more or less, among copies near and far.
func sample(tb testing.TB, r *rand.Rand, n, level int) []byte {
	var plain []byte
	for spread := 40 * r.Float64(); len(plain) < n; {
		plain = append(plain, byte(r.ExpFloat64()*spread))
		if r.IntN(30) == 0 {
			for distance, left := 1+r.IntN(len(plain))>>r.IntN(16), r.IntN(400)>>r.IntN(6); left > 0; left-- {
				plain = append(plain, plain[len(plain)-distance])
			}
		}
	}
	var coded bytes.Buffer
	w, err := flate.NewWriter(&coded, level)
	if err != nil {
		tb.Fatal(err)
	}
	if _, err := w.Write(plain); errors.Join(err, w.Close()) != nil {
		tb.Fatal(err)
	}
	return coded.Bytes()
}

func TestAgreesWithTheStandardLibrary(t *testing.T) {
	r, z := rand.New(rand.NewPCG(1, 2)), new(Reader)
	for i := range 120 {
		whole := sample(t, r, 300_000>>r.IntN(18), i%12-2)
		for damage := range 20 {
			coded := bytes.Clone(whole)
			if damage%2 == 1 {
				coded[r.IntN(len(coded))>>r.IntN(8)] ^= 1 << r.IntN(8)
			} else if damage > 0 {
				coded = coded[:r.IntN(len(coded))]
			}
			source := bytes.NewReader(coded)
			want, wantErr := io.ReadAll(flate.NewReader(source))
			var got, part []byte
			var err error
			for z.Reset(coded); err == nil; got = append(got, part...) {
				part, err = z.Next(team.Never, 1+r.IntN(200_000)>>r.IntN(18))
			}
			if ended := errors.Is(err, io.EOF); ended != (wantErr == nil) || !bytes.HasPrefix(got, want) ||
				(ended && (len(got) != len(want) || z.Used() != len(coded)-source.Len())) {
				t.Fatalf("stream %d, damage %d: got %d bytes and %v, want %d and %v", i, damage, len(got), err, len(want), wantErr)
			}
		}
	}
}

// emptyBlocks returns a stream of 4n+1 blocks with the fixed codes, which hold nothing.
func emptyBlocks(n int) []byte { return append(bytes.Repeat([]byte{2, 8, 0x20, 0x80, 0}, n), 3, 0) }

func TestEmptyBlocksCanBeCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	next := func(stop team.Stop) (err error) {
		defer status.Catch(&err)
		z := new(Reader)
		z.Reset(emptyBlocks(1000))
		_, err = z.Next(stop, 1)
		return err
	}
	if whole, stopped := next(team.Never), next(team.StopWith(ctx)); !errors.Is(whole, io.EOF) ||
		!errors.Is(stopped, context.Canceled) {
		t.Errorf("got %v, and %v when cancelled", whole, stopped)
	}
}

func TestFixedCodesAmongOthers(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	var coded bytes.Buffer
	var want, got, part []byte
	w, err := flate.NewWriter(&coded, flate.BestCompression)
	for i := 0; i < 300 && err == nil; i++ {
		start := len(want)
		for range []int{5, 12, 900}[r.IntN(3)] { // the short ones get the fixed codes
			want = append(want, byte(r.ExpFloat64()*5))
		}
		_, err = w.Write(want[start:])
		err = errors.Join(err, w.Flush())
	}
	if err != nil || w.Close() != nil {
		t.Fatal("cannot compress:", err)
	}
	z := new(Reader)
	for z.Reset(coded.Bytes()); err == nil; got = append(got, part...) {
		part, err = z.Next(team.Never, piece)
	}
	if !errors.Is(err, io.EOF) || !bytes.Equal(got, want) {
		t.Errorf("got %d bytes and %v, which are not the %d written", len(got), err, len(want))
	}
}

func BenchmarkNext(b *testing.B) {
	coded, z := sample(b, rand.New(rand.NewPCG(1, 2)), 1<<20, flate.DefaultCompression), new(Reader)
	b.SetBytes(1 << 20)
	for b.Loop() {
		z.Reset(coded)
		for err := error(nil); err == nil; {
			_, err = z.Next(team.Never, piece)
		}
	}
}
