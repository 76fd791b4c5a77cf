package main

import (
	"context"
	"testing"

	"github.com/runnel-ml/runnel"
)

func TestEveryCaseRuns(t *testing.T) {
	for _, c := range cases(runnel.New().Scope(t.Context()), 8) {
		if err := c.run().Err(); err != nil {
			t.Errorf("%s: %v", c.name, err)
		}
	}
}

func BenchmarkCases(b *testing.B) {
	for _, c := range cases(runnel.New().Scope(context.Background()), 8) {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				c.run()
			}
		})
	}
}
