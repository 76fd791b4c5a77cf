package main

import "time"

// timing asks for a benchmark. The harness limits the threads through GOMAXPROCS.
type timing struct {
	Warmup int `json:"warmup"`
	Runs   int `json:"runs"`
	Inner  int `json:"inner"`
}

// measure returns the time of each batch of executions after the warm-up.
func (t *timing) measure(execute func() error) ([]int64, error) {
	nanos := make([]int64, 0, t.Runs)
	for batch := range t.Warmup + t.Runs {
		start := time.Now()
		for range t.Inner {
			if err := execute(); err != nil {
				return nil, err
			}
		}
		if took := time.Since(start); batch >= t.Warmup {
			nanos = append(nanos, took.Nanoseconds())
		}
	}
	return nanos, nil
}
