package batch

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
)

func double(x dense.Tensor) (dense.Tensor, error) {
	y := dense.New(dense.Float32, x.Shape()...)
	for i, v := range dense.Data[float32](x) {
		if v < 0 {
			return y, status.Invalidf("negative")
		}
		dense.Data[float32](y)[i] = 2 * v
	}
	return y, nil
}

func count(x dense.Tensor) (dense.Tensor, error) { return dense.Scalar(float32(x.Len())), nil }

func row(values ...float32) dense.Tensor { return dense.Of(values, 1, len(values)) }

// newQueue returns a queue whose function takes a second, and the shapes that it has been given.
func newQueue(f func(dense.Tensor) (dense.Tensor, error), c Config) (*Queue, *[]string) {
	var mu sync.Mutex
	var shapes []string
	c.MaxRows, c.Wait, c.Threads, c.Ran, c.Disabled = 8, time.Second, make(chan struct{}, 1), func(int) {}, func(error) {}
	return New(func(ctx context.Context, inputs []dense.Tensor) ([]dense.Tensor, error) {
		mu.Lock()
		shapes = append(shapes, dense.FormatShape(inputs[0].Shape()))
		mu.Unlock()
		time.Sleep(time.Second)
		y, err := f(inputs[0])
		return []dense.Tensor{y}, errors.Join(err, ctx.Err())
	}, c), &shapes
}

func TestAnswersAreAsIfAlone(t *testing.T) {
	five := dense.Of([]float32{1, 2, 3, 4, 5}, 5, 1)
	for name, c := range map[string]struct {
		f      func(dense.Tensor) (dense.Tensor, error)
		config Config
		inputs []dense.Tensor
		want   string // the shapes that ran
	}{
		"joined":      {double, Config{BatchRows: 8}, []dense.Tensor{row(1), five, row(3)}, "[[7,1]]"},
		"widths":      {double, Config{BatchRows: 8}, []dense.Tensor{row(1, 2, 3), row(1, 2, 3, 4, 5)}, "[[1,3] [1,5]]"},
		"sizes":       {double, Config{BatchRows: 8, Sizes: []int{2, 8}}, []dense.Tensor{five}, "[[8,1]]"},
		"split":       {double, Config{BatchRows: 4}, []dense.Tensor{five, row(6)}, "[[4,1] [2,1]]"},
		"one fails":   {double, Config{BatchRows: 8}, []dense.Tensor{row(1), row(-1)}, "[[2,1] [1,1] [1,1]]"},
		"no rows out": {count, Config{BatchRows: 8}, []dense.Tensor{row(1), row(2)}, "[[2,1] [1,1] [1,1]]"},
		"scalar":      {double, Config{BatchRows: 8}, []dense.Tensor{dense.Scalar[float32](1)}, "[[]]"},
	} {
		synctest.Test(t, func(t *testing.T) {
			c.config.MaxBatches = 10
			q, shapes := newQueue(c.f, c.config)
			var callers sync.WaitGroup
			for _, x := range c.inputs {
				callers.Go(func() {
					want, wantErr := c.f(x)
					got, err := q.Run(t.Context(), []dense.Tensor{x})
					if (err == nil) != (wantErr == nil) || err == nil && !dense.Equal(got[0], want) {
						t.Errorf("%s: %v gave %v and %v, want %v and %v", name, x, got, err, want, wantErr)
					}
				})
				time.Sleep(time.Millisecond)
			}
			callers.Wait()
			if got := fmt.Sprint(*shapes); got != c.want {
				t.Errorf("%s: ran %s, want %s", name, got, c.want)
			}
		})
	}
}

func TestPadding(t *testing.T) {
	a, b := dense.Of([]float32{1, 2}, 1, 2, 1), dense.Of([]float32{3, 4}, 1, 1, 2)
	got := join([][]dense.Tensor{{a}, {b}}, 3)[0]
	if want := dense.Of([]float32{1, 1, 2, 1, 3, 4, 3, 3, 1, 1, 2, 1}, 3, 2, 2); !dense.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestLimitsAndDeadlines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, _ := newQueue(double, Config{BatchRows: 2, MaxBatches: 1})
		var callers sync.WaitGroup
		for i, c := range []struct {
			x       dense.Tensor
			timeout time.Duration
			want    status.Code
		}{
			{row(1), time.Hour, status.OK},
			{row(2), time.Second / 2, status.DeadlineExceeded}, // while its batch runs
			{row(3), time.Hour, status.OK},
			{row(4, 5), time.Hour, status.Unavailable},
			{dense.New(dense.Float32, 9, 1), time.Hour, status.InvalidArgument},
		} {
			callers.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), c.timeout)
				defer cancel()
				if _, err := q.Run(ctx, []dense.Tensor{c.x}); status.CodeOf(err) != c.want {
					t.Errorf("call %d: got %v, want %v", i, err, c.want)
				}
			})
			time.Sleep(time.Millisecond)
		}
		callers.Wait()
	})
}
