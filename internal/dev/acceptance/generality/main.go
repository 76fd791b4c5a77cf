// Command generality takes the model that encoder.py writes, and compares changing with fixed sequence lengths, and two
// callers with one.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/savedmodel"
)

func must[T any](v T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return v
}

func seconds(f func()) float64 {
	start := time.Now()
	f()
	return time.Since(start).Seconds()
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: generality MODEL")
	}
	ctx := context.Background()
	model := must(savedmodel.Load(ctx, os.DirFS(os.Args[1])))
	scale(func(x *runnel.Tensor) float64 { return seconds(func() { must(model.Predict(ctx, x)).Release() }) })
}

// scale measures in pairs that follow each other closely, so that a change in the machine's speed affects both.
func scale(run func(*runnel.Tensor) float64) {
	const width, fixedLength = 384, 64
	sequence := func(n int) *runnel.Tensor {
		return runnel.FromSlice(slices.Repeat([]float32{1, -2, 3}, n*width/3), 1, n, width)
	}
	runtime.GOMAXPROCS(1)
	fixed := sequence(fixedLength)
	run(fixed)
	var changing, steady float64
	for step := 1; step <= 24; step++ { // lengths that are each new, and whose mean is the fixed one
		changing += run(sequence(fixedLength-step)) + run(sequence(fixedLength+step))
		steady += run(fixed) + run(fixed)
	}
	fmt.Printf("a new length on every call: %.2f times the time of a fixed one\n", changing/steady)

	calls := func(callers int) float64 {
		runtime.GOMAXPROCS(callers)
		return seconds(func() {
			var wg sync.WaitGroup
			for range callers {
				wg.Go(func() {
					for range 20 {
						run(fixed)
					}
				})
			}
			wg.Wait()
		})
	}
	var gains []float64
	for range 7 {
		gains = append(gains, 2*calls(1)/calls(2))
	}
	fmt.Printf("two callers on two threads: %.2f times the throughput of one on one\n", median(gains))
}
