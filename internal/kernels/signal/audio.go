package signal

import (
	"math"
	"math/bits"
	"sort"
	"sync/atomic"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/scratch"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/fft"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/compute/move"
	"github.com/runnel-ml/runnel/internal/compute/vmath"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	op.Define("AudioSpectrogram", op.Def{Shape: spectrogramShape, Kernel: op.Always(spectrogram)})
	op.Define("Mfcc", op.Def{Shape: mfccShape, Kernel: mfccKernel})
}

// paddedWindow returns the length of a spectrogram's transforms: the window's, rounded up to a power of two.
func paddedWindow(n *op.Node) int { return 1 << bits.Len(uint(n.Int("window_size")-1)) }

func spectrogramShape(s *op.Infer) error {
	in, window, stride := s.WithRank(0, 2), s.Int("window_size"), s.Int("stride")
	if window < 2 || window > math.MaxInt32 || stride < 1 {
		return status.Invalidf("window_size is %d and stride %d, but they must be at least 2 and 1", window, stride)
	}
	frames := min(in[0], 0)
	if in[0] >= window {
		frames = 1 + (in[0]-window)/stride
	}
	s.Set(0, in[1], frames, bins(paddedWindow(s.Node)))
	return nil
}

// frameBatch is how many frames are computed together.
const frameBatch = 16

// spectrogram computes in double precision, as TensorFlow does, so that quiet bins survive beside loud ones.
func spectrogram(c *op.Call) error {
	out := c.Output(0)
	if out.Len() == 0 {
		return nil
	}
	channels, frames, n := out.Dim(0), out.Dim(1), paddedWindow(c.Node)
	stride, squared := c.Node.Int("stride"), c.Node.Bool("magnitude_squared")
	hann := op.Scratch[float64](c, c.Node.Int("window_size"))
	for i := range hann {
		hann[i] = 0.5 - 0.5*math.Cos(2*math.Pi*float64(i)/float64(len(hann)))
	}
	audio, power, width := dense.Data[float64](c.Convert(c.In[0], dense.Float64)), dense.Data[float32](out), bins(n)
	c.For(channels*frames, frameBatch, func(lo, hi int) {
		room, buffer := scratch.Get[float64]((hi - lo) * (n + 2*width))
		defer buffer.Release()
		windowed, spectra := room[:(hi-lo)*n], room[(hi-lo)*n:]
		for line := lo; line < hi; line++ {
			frame := windowed[(line-lo)*n:][:n]
			applyWindow(frame, hann, audio[line%frames*stride*channels+line/frames:], channels)
			clear(frame[len(hann):])
		}
		fft.Real(c.Stop(), spectra, windowed, hi-lo, n, n)
		dst := power[lo*width : hi*width]
		dense.Convert(move.FlatOf(dst), move.FlatOf(squaredMagnitudes(spectra)))
		if !squared {
			vmath.Sqrt.Narrow(dst, dst)
		}
	})
	return nil
}

func applyWindow(dst, window, x []float64, stride int) {
	for i, w := range window[:min(len(window), len(dst))] {
		dst[i] = w * x[i*stride]
	}
}

// squaredMagnitudes overwrites the first half of some complex numbers, and returns it.
func squaredMagnitudes(parts []float64) []float64 {
	for k := 1; k < len(parts); k += 2 {
		parts[k/2] = parts[k-1]*parts[k-1] + parts[k]*parts[k]
	}
	return parts[:len(parts)/2]
}

func mfccShape(s *op.Infer) error {
	in, bands, count := s.WithRank(0, 3), s.Int("filterbank_channel_count"), s.Int("dct_coefficient_count")
	s.Scalars(1)
	if count < 1 || count > bands {
		return status.Invalidf("dct_coefficient_count is %d, but must be from 1 to filterbank_channel_count, %d",
			count, bands)
	}
	if low, high := s.Float("lower_frequency_limit"), s.Float("upper_frequency_limit"); !(0 <= low && low < high) {
		return status.Invalidf("the frequency limits are %v and %v, but must rise from at least 0", low, high)
	}
	s.Set(0, in[0], in[1], count)
	return nil
}

// cepstrum holds the tables of Mfcc for one sample rate and width of spectrum.
type cepstrum struct {
	rate, width int
	bands       int
	taps        []tap
	cosines     []float64 // a row of bands for each coefficient; zeros if the spectrum stops short of the upper limit
}

// tap shares one bin of the spectrum between a triangular filter and the one below it.
type tap struct {
	bin, band int
	lower     float64 // the share of the filter below
}

func mel(hertz float64) float64 { return 1127 * math.Log1p(hertz/700) }

func newCepstrum(n *op.Node, rate, width int) *cepstrum {
	bands, count := n.Int("filterbank_channel_count"), n.Int("dct_coefficient_count")
	m := &cepstrum{rate: rate, width: width, bands: bands}
	m.cosines = dense.Data[float64](dense.New(dense.Float64, count, bands))
	low, high := float64(n.Float("lower_frequency_limit")), float64(n.Float("upper_frequency_limit"))
	perBin, spacing := 0.5*float64(rate)/float64(width-1), (mel(high)-mel(low))/float64(bands+1)
	if high/perBin >= float64(width) {
		return m
	}
	centre := func(band int) float64 { return mel(low) + spacing*float64(band+1) }
	for bin := dense.Truncate[int](1.5 + low/perBin); bin <= dense.Truncate[int](high/perBin); bin++ {
		pitch := mel(float64(bin) * perBin)
		band := sort.Search(bands, func(b int) bool { return centre(b) >= pitch })
		m.taps = append(m.taps, tap{bin, band, (centre(band) - pitch) / spacing})
	}
	for i := range m.cosines {
		angle := math.Pi / float64(bands) * float64(i/bands) * (float64(i%bands) + 0.5)
		m.cosines[i] = math.Sqrt(2/float64(bands)) * math.Cos(angle)
	}
	return m
}

// apply computes some frames.
func (m *cepstrum) apply(stop team.Stop, dst, power []float32, frames int) {
	room, buffer := scratch.Get[float64](len(power) + frames*(m.bands+2) + len(dst))
	defer buffer.Release()
	magnitudes, coefficients := room[:len(power)], room[len(power):][:len(dst)]
	energies := room[len(power)+len(dst):] // by band and then frame, with a spare band at each end
	dense.Convert(move.FlatOf(magnitudes), move.FlatOf(power))
	vmath.Sqrt.Wide(magnitudes, magnitudes)
	clear(energies)
	for _, t := range m.taps {
		below, own := energies[t.band*frames:][:frames], energies[(t.band+1)*frames:][:frames]
		for i := range below {
			magnitude := magnitudes[i*m.width+t.bin]
			below[i] += magnitude * t.lower
			own[i] += magnitude - magnitude*t.lower
		}
	}
	energies = energies[frames : (m.bands+1)*frames]
	for i, e := range energies {
		if e < 1e-12 {
			energies[i] = 1e-12
		}
	}
	vmath.Log.Wide(energies, energies)
	count := len(dst) / frames
	gemm.Mul(stop, gemm.RowMajor(coefficients, frames, count), gemm.RowMajor(energies, m.bands, frames).Transposed(),
		gemm.RowMajor(m.cosines, count, m.bands).Transposed())
	dense.Convert(move.FlatOf(dst), move.FlatOf(coefficients))
}

func mfccKernel(n *op.Node) (op.Kernel, error) {
	var latest atomic.Pointer[cepstrum]
	return func(c *op.Call) error {
		rate, width, m := c.In[1].Int(0), c.In[0].Dim(2), latest.Load()
		if rate <= 0 || width < 2 {
			return status.Invalidf("the sample rate is %d and there are %d bins, but they must be at least 1 and 2",
				rate, width)
		}
		out := c.Output(0)
		if out.Len() == 0 {
			return nil
		}
		if m == nil || m.rate != rate || m.width != width {
			m = newCepstrum(n, rate, width)
			latest.Store(m)
		}
		count := out.Dim(2)
		c.For(out.Len()/count, frameBatch, func(lo, hi int) {
			m.apply(c.Stop(), dense.Data[float32](out)[lo*count:hi*count], dense.Data[float32](c.In[0])[lo*width:hi*width], hi-lo)
		})
		return nil
	}, nil
}
