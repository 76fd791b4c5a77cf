// Soak repeats some work, and fails unless its heap, resident memory, goroutines and open files stay flat. It needs
// Linux, and listens only on loopback. See docs/internals/reliability.md.
//
//	soak -for 20m -load 0.33    mixed work for twenty minutes, on a third of a core
//	soak -scenario pictures     another scenario, for its usual number of rounds
//
// It never forces a collection. The runtime may, when memory is short, so the table counts those.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"maps"
	"os"
	"runtime/pprof"
	"slices"
	"time"

	"github.com/runnel-ml/runnel/internal/base/status"
)

// A scenario prepares work in an empty folder, and returns one round of it. What it starts ends with ctx.
type scenario struct {
	prepare func(ctx context.Context, dir string) (round func(i int))
	rounds  int // unless the flags say otherwise
}

var scenarios = map[string]scenario{
	"mixed":    {mixed, 10_000},
	"pictures": {pictures, 200_000},
	"feeds":    {feeds, 100_000},
	"sizes":    {sizes, 20_000},
	"closed":   {loads(true), 100},
	"dropped":  {loads(false), 100},
}

// settings say how much work is done, and how fast.
type settings struct {
	rounds   int
	duration time.Duration // instead of rounds
	load     float64       // the cores to keep busy, on average; no limit if zero
	profile  string        // a file for a heap profile
}

func main() {
	var p settings
	name := flag.String("scenario", "mixed", fmt.Sprint("one of ", slices.Sorted(maps.Keys(scenarios))))
	flag.IntVar(&p.rounds, "rounds", 0, "the number of rounds (default: the scenario's own)")
	flag.DurationVar(&p.duration, "for", 0, "run for this long instead")
	flag.Float64Var(&p.load, "load", 0, "rest between rounds, so as to use this many cores on average")
	flag.StringVar(&p.profile, "heapprofile", "", "in the end, write what the heap holds to this file, for pprof")
	flag.Parse()
	s, ok := scenarios[*name]
	if !ok {
		log.Fatalf("there is no scenario %q", *name)
	}
	p.rounds = cmp.Or(p.rounds, s.rounds)
	dir, err := os.MkdirTemp("", "soak")
	if err != nil {
		log.Fatal(err)
	}
	rows, err := soak(context.Background(), os.Stdout, dir, s, p)
	if _ = os.RemoveAll(dir); err == nil {
		err = flat(rows, heap, resident, goroutines, files)
	}
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("flat")
}

// soak prints and returns a row for each of the periods that the work is cut into.
func soak(ctx context.Context, out io.Writer, dir string, s scenario, p settings) (rows []usage, err error) {
	defer status.Catch(&err)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	round := s.prepare(ctx, dir)
	start, before := time.Now(), readUsage()
	done := 0
	periodEnded := func() bool {
		if p.duration > 0 {
			return time.Since(start)*periods >= p.duration*time.Duration(len(rows)+1)
		}
		return done*periods >= p.rounds*(len(rows)+1)
	}
	must(fmt.Fprintln(out, "seconds   rounds  heap MB  resident MB  goroutines  files  collections  forced"))
	for len(rows) < periods {
		var samples []usage
		for len(samples) == 0 || !periodEnded() {
			for begun := time.Now(); ; {
				round(done)
				if done++; time.Since(begun) > sampleInterval || periodEnded() {
					break
				}
			}
			now := readUsage()
			if samples = append(samples, now); p.load > 0 {
				time.Sleep(time.Duration(float64(now.cpu-before.cpu)/p.load) - time.Since(start))
			}
		}
		row := summary(samples)
		rows = append(rows, row)
		must(fmt.Fprintf(out, "%7.0f %8d %8.1f %12.1f %11.0f %6.0f %12d %7d\n", time.Since(start).Seconds(), done,
			row.levels[heap], row.levels[resident], row.levels[goroutines], row.levels[files], row.collections, row.forced))
	}
	if p.profile != "" {
		file := must(os.Create(p.profile))
		check(errors.Join(pprof.WriteHeapProfile(file), file.Close()))
	}
	return rows, nil
}

// check and must end the soak if its work fails.
func check(err error) {
	if err != nil {
		panic(&status.Error{Code: status.CodeOf(err), Cause: err})
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}
