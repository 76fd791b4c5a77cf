package stream

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/status"
)

func async(parent *Stream, limit int) *Stream {
	s := new(Stream)
	s.Follow(parent, limit)
	return s
}

func TestSideEffectsFollowThoseOfTheParent(t *testing.T) {
	var order []int
	note := func(i int) Job { return JobFunc(func() error { order = append(order, i); return nil }) }
	parent := async(new(Stream), 4)
	first := parent.Force(note(0))
	child := async(parent, 4)
	child.Force(note(1)).Start()
	child.Force(note(2)).Start()
	first.Start()
	if err := child.Wait(t.Context()); err != nil || !slices.Equal(order, []int{0, 1, 2}) {
		t.Errorf("got %v, and the order %v", err, order)
	}
}

func TestAFullStreamHoldsUpAllButForce(t *testing.T) {
	s, failure := async(new(Stream), 1), errors.New("first")
	held, err := s.Add(t.Context(), JobFunc(func() error { return failure }), true)
	if err != nil {
		t.Fatal(err)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := s.Add(ended, nil, false); status.CodeOf(err) != status.Cancelled {
		t.Errorf("adding to a full stream gave %v", err)
	}
	if err := held.Wait(ended); status.CodeOf(err) != status.Cancelled {
		t.Errorf("waiting for a task that has not started gave %v", err)
	}
	s.Force(JobFunc(func() error { return errors.New("second") })).Start()
	held.Start()
	if first, again := s.Wait(t.Context()), s.Wait(t.Context()); !errors.Is(first, failure) || again != nil {
		t.Errorf("two waits gave %v and %v", first, again)
	}
}
