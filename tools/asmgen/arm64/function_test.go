package arm64

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mmcloughlin/avo/reg"
)

// loop returns a loop with the given number of sums, to each of which it adds a constant of its own.
func loop(sums int) *Function {
	var f Function
	var held []reg.Register
	registers := reg.NewCollection()
	for i := range sums {
		held = append(held, registers.XMM())
		f.Emit(Writes, "ZERO V%d", held[i])
	}
	f.Label("top")
	for i, sum := range held {
		constant := registers.XMM()
		f.Invariant(fmt.Sprint("CONSTANT", i, " V%d"), constant)
		f.Word(FADD, sum, sum, constant)
	}
	f.Branch("B", "top")
	return &f
}

func TestInvariantsLeaveLoopsWhileRegistersLast(t *testing.T) {
	for sums, want := range map[int]int{16: 0, 17: 3, 31: 31} {
		text, err := loop(sums).Assemble()
		_, body, _ := strings.Cut(text, "top:")
		if got := strings.Count(body, "CONSTANT"); err != nil || got != want {
			t.Errorf("%d sums: %d constants stay in the loop (%v), want %d", sums, got, err, want)
		}
	}
	if _, err := loop(32).Assemble(); err == nil {
		t.Error("33 values fit in 32 registers")
	}
}
