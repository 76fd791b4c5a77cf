package jpeg

// A progressive file that lacks scans would look blocky. libjpeg guesses the lowest coefficients that it has not been
// given from the means of the 5 by 5 blocks around, and so does this file, with the same weights.

// guessable is how many coefficients, in the order of the file, can be guessed.
const guessable = 10

// precision holds how many low bits each of those coefficients lacks, or -1 if no scan has had it.
type precision [guessable]int8

var nothingKnown = precision{-1, -1, -1, -1, -1, -1, -1, -1, -1, -1}

// weights are the shares, in 256ths, of the means of 5 by 5 blocks.
type weights [5][5]int64

func (w weights) transposed() (t weights) {
	for y, row := range w {
		for x, v := range row {
			t[x][y] = v
		}
	}
	return t
}

// detailWeights guess five coefficients when some are known.
var detailWeights = func() []weights {
	slope, bend := weights{2: {-7, 50, 0, -50, 7}}, weights{2: {-1, 13, -24, 13, -1}}
	twist := weights{{0, -1, 0, 1, 0}, {-1, 10, 0, -10, 1}, {}, {1, -10, 0, 10, -1}, {0, 1, 0, -1, 0}}
	return []weights{1: slope, slope.transposed(), bend.transposed(), twist, bend}
}()

// blurWeights guess nine when none is known, and replace the mean.
var blurWeights = func() []weights {
	far, near := [5]int64{-2, -6, -8, -6, -2}, [5]int64{-6, 6, 42, 6, -6}
	mean := weights{far, near, {-8, 42, 152, 42, -8}, near, far}
	slope := weights{{-1, -1, 0, 1, 1}, {-3, 13, 0, -13, 3}, {-3, 38, 0, -38, 3}, {-3, 13, 0, -13, 3}, {-1, -1, 0, 1, 1}}
	bend := weights{1: {0, 2, -5, 2, 0}, {1, 7, -14, 7, 1}, {0, 2, -5, 2, 0}}
	twist := weights{{-1, 0, 0, 0, 1}, {0, 9, 0, -9, 0}, {}, {0, -9, 0, 9, 0}, {1, 0, 0, 0, -1}}
	wave := weights{1: {0, 1, 0, -1, 0}, {0, 2, 0, -2, 0}, {0, 1, 0, -1, 0}}
	saddle := weights{1: {0, 1, -3, 1, 0}, 3: {0, -1, 3, -1, 0}}
	return []weights{
		mean, slope, slope.transposed(), bend.transposed(), twist, bend,
		wave, saddle, saddle.transposed(), wave.transposed(),
	}
}()

// lacksDetail reports whether there are coefficients to guess, and every component has what guessing needs.
func (d *decoder) lacksDetail() (lacks bool) {
	for _, c := range d.components {
		if d.process != progressive || c.lacks[0] < 0 {
			return false
		}
		for k, bits := range c.lacks {
			if c.quant[zigzag[k]] == 0 {
				return false
			}
			lacks = lacks || (k > 0 && bits != 0)
		}
	}
	return lacks
}

// guessDetail returns a block with its guesses. It looks no further left than the given column.
func (d *decoder) guessDetail(c *component, x, y, left int) block {
	lacks, band := c.lacks, y/c.v
	if band > d.lastBand && d.scans > 1 {
		lacks = c.lacked
	} else if band > d.lastBand {
		lacks = nothingKnown
	}
	// libjpeg finds the top and the bottom as if every band had the rows of this one.
	inBand := min(c.v, c.rows-band*c.v)
	above := band*inBand + y%c.v
	top, bottom := y-above, y+d.bands()*inBand-1-above
	var means weights
	for i := range means {
		for j := range means[i] {
			means[i][j] = int64(c.blockAt(max(left, min(x+j-2, c.columns-1)), max(top, min(y+i-2, bottom)))[0])
		}
	}
	guess := func(k int, w *weights) int64 {
		var sum int64
		for i, row := range w {
			for j, weight := range row {
				sum += weight * means[i][j]
			}
		}
		quant := int64(c.quant[zigzag[k]])
		return (sum*int64(c.quant[0]) + (sum>>63|1)*quant<<7) / (quant << 8)
	}

	b, all := *c.blockAt(x, y), detailWeights
	if lacks[0] = -1; lacks == nothingKnown {
		all = blurWeights
		b[0] = int16(guess(0, &all[0]))
	}
	for k := 1; k < len(all); k++ {
		if lacks[k] == 0 || b[zigzag[k]] != 0 {
			continue
		}
		v := guess(k, &all[k])
		if lacks[k] > 0 { // Its known bits are zero.
			v = max(1-1<<lacks[k], min(v, 1<<lacks[k]-1))
		}
		b[zigzag[k]] = int16(v)
	}
	return b
}
