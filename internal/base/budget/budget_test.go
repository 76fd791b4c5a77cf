package budget

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/status"
)

const mib = 1 << 20

// capped leaves 60 MiB for large requests, and checks at the end that nothing is held.
func capped(t *testing.T) {
	limit.MemoryBytes.Set(80 * mib)
	t.Cleanup(func() {
		if limit.MemoryBytes.Set(0); Used() != 0 {
			t.Errorf("%d bytes are still held", Used())
		}
	})
}

func TestWaitsOrRefuses(t *testing.T) {
	capped(t)
	synctest.Test(t, func(t *testing.T) {
		open := func(ctx context.Context, n int) (*Account, error) {
			a := new(Account)
			t.Cleanup(a.Close)
			a.WaitUntil(ctx)
			return a, a.Hold(n)
		}
		if _, err := open(t.Context(), 61*mib); !errors.Is(err, ErrTooLarge) {
			t.Errorf("more than all: %v", err)
		}
		first, _ := open(t.Context(), 30*mib)
		second, _ := open(t.Context(), 30*mib)
		if _, err := open(t.Context(), mib); err != nil {
			t.Errorf("a small request: %v", err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := open(ctx, 2*mib); status.CodeOf(err) != status.DeadlineExceeded {
			t.Errorf("past the deadline: %v", err)
		}
		granted := make(chan error)
		go func() { granted <- first.Hold(20 * mib) }()
		synctest.Wait()
		if err := second.Hold(20 * mib); status.CodeOf(err) != status.ResourceExhausted || errors.Is(err, ErrTooLarge) {
			t.Errorf("two that would wait for each other: %v", err)
		}
		if second.Close(); <-granted != nil || Used() != 51*mib {
			t.Errorf("%d bytes are held", Used())
		}
	})
}

func TestManyAtOnce(t *testing.T) {
	capped(t)
	var requests sync.WaitGroup
	for seed := range uint64(16) {
		requests.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			for range 500 {
				var a Account
				a.WaitUntil(t.Context())
				for i := 0; i < 4 && a.Hold(random.IntN(15*mib)) == nil; i++ {
					if held := Used(); held > 70*mib {
						t.Errorf("%d bytes are held", held)
					}
				}
				a.Close()
			}
		})
	}
	requests.Wait()
}

func TestReadAll(t *testing.T) {
	capped(t)
	for _, size := range []int{0, 1, 512, 513, lentFrom, 3*lentFrom + 1} {
		want := bytes.Repeat([]byte("abc"), size)[:size]
		var a Account
		got, err := a.ReadAll(nil, iotest.DataErrReader(bytes.NewReader(want)), int64(size))
		if err != nil || !bytes.Equal(got, want) || Used() < int64(size) || Used() > int64(2*size+lentFrom) {
			t.Errorf("%d bytes: got %d, holding %d, and %v", size, len(got), Used(), err)
		}
		if _, err := a.ReadAll(nil, bytes.NewReader(append(want, 0)), int64(size)); !errors.Is(err, ErrTooLarge) {
			t.Errorf("one more than %d bytes: %v", size, err)
		}
		a.Close()
	}
}
