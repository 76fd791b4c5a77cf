package arm64

import (
	"fmt"
	"math/bits"

	"github.com/mmcloughlin/avo/reg"
)

// allocate maps virtual registers to physical ones by a linear scan. It never spills.
func allocate(code []instruction) (map[reg.ID]int, error) {
	// R18 is the platform's, R27 the assembler's, and R28 to R30 hold the goroutine, the frame and the return address.
	free := map[reg.Kind]uint32{reg.KindGP: 1<<27 - 1 - 1<<18, reg.KindVector: 1<<32 - 1}
	physical, dying := map[reg.ID]int{}, make([][]reg.ID, len(code))
	for id, life := range lifetimes(code) {
		dying[life.last] = append(dying[life.last], id)
	}
	release := func(ids []reg.ID) (unborn []reg.ID) {
		for _, id := range ids {
			if number, ok := physical[id]; ok {
				free[id.Kind()] |= 1 << number
			} else {
				unborn = append(unborn, id)
			}
		}
		return unborn
	}
	for i, in := range code {
		unread := release(dying[i])
		for position, r := range in.registers {
			if _, ok := physical[r.ID()]; ok {
				continue
			}
			choices := free[r.Kind()]
			switch {
			case position >= len(in.outputs()) || in.access == Updates:
				return nil, fmt.Errorf("instruction %d reads a register that nothing has written", i)
			case choices == 0:
				return nil, fmt.Errorf("no register is free at instruction %d", i)
			case in.copies && choices>>physical[in.registers[1].ID()]&1 != 0:
				choices = 1 << physical[in.registers[1].ID()]
			}
			physical[r.ID()] = bits.TrailingZeros32(choices)
			free[r.Kind()] &^= 1 << physical[r.ID()]
		}
		release(unread)
	}
	return physical, nil
}

type lifetime struct{ first, last int }

// lifetimes returns the instructions between which each register is in use. One that enters a loop lasts to its end.
func lifetimes(code []instruction) map[reg.ID]*lifetime {
	lives, labels := map[reg.ID]*lifetime{}, map[string]int{}
	for i, in := range code {
		for _, r := range in.registers {
			if lives[r.ID()] == nil {
				lives[r.ID()] = &lifetime{first: i}
			}
			lives[r.ID()].last = i
		}
		if in.label != "" {
			labels[in.label] = i
		}
		if top, backwards := labels[in.target]; backwards {
			for _, life := range lives {
				if life.first < top && top < life.last {
					life.last = i
				}
			}
		}
	}
	return lives
}
