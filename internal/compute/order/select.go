package order

import (
	"math/rand/v2"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/fold"
)

// fewBest is the most entries that are kept in order as they are found.
const fewBest = 16

// Room returns how many entries [Best] needs to choose k of n elements.
func Room(k, n int) int { return 2 * min(n, 2*k+64) }

// Best returns the positions of the k > 0 greatest elements of x, within room. The earlier of equal elements ranks
// higher, and NaN ranks lowest. They are in order if sorted is set, and otherwise only the last is in its place.
func Best[W Word, T dense.Real](stop team.Stop, room []Entry[W], x []T, k int, sorted bool) []Entry[W] {
	if k == 1 {
		if at := fold.ArgRow(fold.Max, x); x[at] > fold.Identity[T](fold.Max) {
			room[0].At = W(at)
			return room[:1]
		}
	}
	if k <= fewBest {
		return fewBestOf(stop, room[:k], x)
	}
	// Candidates gather until there is no room. The worst are then dropped, which raises the bar for the rest of x.
	most := Room(k, len(x)) / 2
	found, spare, next := room[:most], room[most:], most
	enter(found, x, 0)
	var worst int
	for {
		if len(found) > k || !sorted {
			stop.Check()
			found, worst = keepLeast(found, spare, k)
		}
		if next == len(x) {
			break
		}
		for bar := x[found[worst].At]; len(found) < most && next < len(x); {
			if next = rival(stop, x, next, bar); next < len(x) {
				found = found[:len(found)+1]
				enter(found[len(found)-1:], x, next)
				next++
			}
		}
	}
	if sorted {
		return Sort(stop, found, spare)
	}
	found[worst], found[k-1] = found[k-1], found[worst]
	return found
}

func fewBestOf[W Word, T dense.Real](stop team.Stop, found []Entry[W], x []T) []Entry[W] {
	var values [fewBest]T
	for next, last := 0, len(found)-1; next < len(x); {
		i, v := min(next, last), x[next]
		for ; i > 0 && (v > values[i-1] || isNaN(values[i-1]) && !isNaN(v)); i-- {
			values[i], found[i].At = values[i-1], found[i-1].At
		}
		values[i], found[i].At = v, W(next)
		if next++; next > last {
			next = rival(stop, x, next, values[last])
		}
	}
	return found
}

// rival returns the index of the first element from i on that ranks above an earlier one of the value bar, or len(x).
func rival[T dense.Real](stop team.Stop, x []T, i int, bar T) int {
	const piece = 1 << 16
	if i < len(x) && x[i] > bar { // as all are if x rises
		return i
	}
	for ; isNaN(bar); i++ {
		if i == len(x) || !isNaN(x[i]) {
			return i
		}
	}
	for ; i < len(x); stop.Check() {
		end := min(i+piece, len(x))
		if i += fold.Beyond(fold.Max, x[i:end], bar); i < end {
			break
		}
	}
	return i
}

// keepLeast keeps the k entries that a stable sort would put first, in their order, and returns where the last of that
// sort is.
func keepLeast[W Word](entries, spare []Entry[W], k int) (kept []Entry[W], worst int) {
	for i, e := range entries {
		spare[i].Key = e.Key
	}
	bar, ties := nth(spare[:len(entries)], k-1)
	n := 0
	for _, e := range entries {
		entries[n] = e
		if n += count(e.Key < bar); e.Key == bar && ties > 0 {
			worst, n, ties = n, n+1, ties-1
		}
	}
	return entries[:k], worst
}

func count(holds bool) int {
	if holds {
		return 1
	}
	return 0
}

// nth returns the key at index n of the sorted keys, and how many of those up to there equal it. It destroys the
// entries. Its loops do not branch on keys, and its pivots are random, so that no input is slow.
func nth[W Word](entries []Entry[W], n int) (key W, ties int) {
	for {
		pivot, below, equal := entries[rand.IntN(len(entries))].Key, 0, 0
		for _, e := range entries {
			below, equal = below+count(e.Key < pivot), equal+count(e.Key == pivot)
		}
		var flip W
		if n >= below+equal {
			n, flip = n-below-equal, ^flip
		} else if n >= below {
			return pivot, n - below + 1
		}
		kept := 0
		for _, e := range entries {
			entries[kept].Key = e.Key
			kept += count(e.Key^flip < pivot^flip)
		}
		entries = entries[:kept]
	}
}
