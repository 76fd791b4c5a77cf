package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/metrics"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	periods        = 20
	sampleInterval = 10 * time.Millisecond
)

// What must stay flat.
const (
	heap = iota // what the last collection found alive
	resident
	goroutines
	files
	gauges
)

// A gauge may end higher than it began by a twentieth, and by its slack.
var limits = [gauges]struct {
	name  string
	slack float64
}{{"the heap (MB)", 1}, {"resident memory (MB)", 16}, {"the number of goroutines", 4}, {"the number of files", 2}}

// usage is what the process holds, and what it has used since it began.
type usage struct {
	levels              [gauges]float64
	cpu                 time.Duration
	collections, forced uint64
}

func readUsage() usage {
	gc := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"}, {Name: "/gc/cycles/total:gc-cycles"}, {Name: "/gc/cycles/forced:gc-cycles"},
	}
	metrics.Read(gc)
	stat := string(must(os.ReadFile("/proc/self/stat")))
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')'):])
	field := func(number int) int { return must(strconv.Atoi(fields[number-2])) } // numbered as in proc_pid_stat(5)
	const userTicks, systemTicks, residentPages, tick = 14, 15, 24, 10 * time.Millisecond
	return usage{
		levels: [gauges]float64{
			heap: float64(gc[0].Value.Uint64()) / 1e6, resident: float64(field(residentPages)*os.Getpagesize()) / 1e6,
			goroutines: float64(runtime.NumGoroutine()), files: float64(len(must(os.ReadDir("/proc/self/fd")))),
		},
		cpu:         time.Duration(field(userTicks)+field(systemTicks)) * tick,
		collections: gc[1].Value.Uint64(), forced: gc[2].Value.Uint64(),
	}
}

// sorted returns one gauge's levels, the least first.
func sorted(list []usage, gauge int) (levels []float64) {
	for _, u := range list {
		levels = append(levels, u.levels[gauge])
	}
	slices.Sort(levels)
	return levels
}

// summary returns a period's peak of resident memory, and its median of the other gauges.
func summary(samples []usage) usage {
	u := samples[len(samples)-1]
	for gauge := range gauges {
		u.levels[gauge] = sorted(samples, gauge)[len(samples)/2]
	}
	u.levels[resident] = slices.Max(sorted(samples, resident))
	return u
}

// flat compares the middle level of the last quarter of the periods with the highest of the second. The first is for
// warming up.
func flat(rows []usage, judged ...int) (err error) {
	quarter := len(rows) / 4
	for _, gauge := range judged {
		limit := limits[gauge]
		early, late := slices.Max(sorted(rows[quarter:2*quarter], gauge)), sorted(rows[3*quarter:], gauge)[quarter/2]
		if late > 1.05*early+limit.slack {
			err = errors.Join(err, fmt.Errorf("%s grew from %.1f to %.1f", limit.name, early, late))
		}
	}
	return err
}
