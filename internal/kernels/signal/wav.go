package signal

import (
	"encoding/binary"
	"math"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	op.Define("DecodeWav", op.Def{Shape: decodeWavShape, Kernel: op.Always(decodeWav)})
	op.Define("EncodeWav", op.Def{Kernel: op.Always(encodeWav), Shape: func(s *op.Infer) error {
		s.WithRank(0, 2)
		s.Scalars(1)
		return op.ScalarOutputs(s)
	}})
}

// waveFormat is the start of a WAV file's "fmt " chunk.
type waveFormat struct {
	Encoding, Channels           uint16
	Rate, BytesPerSecond         uint32
	BytesPerFrame, BitsPerSample uint16
}

const (
	formatLength = 16
	headerLength = 44
	fullScale    = 1 << 15
)

// pcm16 returns the one format that the ops know, 16-bit integers, or false if its fields cannot hold the arguments.
func pcm16(channels, rate int) (waveFormat, bool) {
	return waveFormat{1, uint16(channels), uint32(rate), uint32(2 * channels * rate), uint16(2 * channels), 16},
		channels > 0 && 2*channels <= math.MaxUint16 && rate >= 0
}

func decodeWavShape(s *op.Infer) error {
	samples, channels := s.Int("desired_samples"), s.Int("desired_channels")
	if min(samples, channels) < op.Unknown {
		return status.Invalidf("desired_samples and desired_channels are %d and %d, but must be at least -1",
			samples, channels)
	}
	s.Scalars(0)
	s.Set(0, samples, channels)
	s.Set(1)
	return nil
}

// parseWav returns the format and the samples of a file.
func parseWav(file string) (format waveFormat, data string) {
	if len(file) < 12 || !strings.HasPrefix(file, "RIFF") || file[8:12] != "WAVE" {
		op.Failf("not a WAV file: it starts with %q", file[:min(len(file), 12)])
	}
	chunks := map[string]string{}
	for rest := file[12:]; len(rest) >= 8; {
		name, size := rest[:4], int(binary.LittleEndian.Uint32([]byte(rest[4:8])))
		if rest = rest[8:]; name == "fmt " || name == "data" {
			if _, repeated := chunks[name]; repeated {
				op.Failf("the WAV file has two %q chunks", name)
			}
			if size > len(rest) {
				op.Failf("the WAV file is cut short: its %q chunk has %d of %d bytes", name, len(rest), size)
			}
			chunks[name] = rest[:size]
		}
		if rest = rest[min(size, len(rest)):]; size%2 == 1 { // some writers leave out the byte of padding
			rest = strings.TrimPrefix(rest, "\x00")
		}
	}
	data, found := chunks["data"]
	if _, err := binary.Decode([]byte(chunks["fmt "]), binary.LittleEndian, &format); err != nil || !found {
		op.Failf("the WAV file lacks a format chunk or a data chunk")
	}
	if want, ok := pcm16(int(format.Channels), int(format.Rate)); !ok || format != want {
		op.Failf("only 16-bit PCM can be read, but the WAV file has %+v", format)
	}
	return format, data
}

// decodeWav pads with silence, and repeats the last channel, to reach the desired shape.
func decodeWav(c *op.Call) error {
	format, data := parseWav(dense.Data[string](c.In[0])[0])
	stored, dims := []int{len(data) / int(format.BytesPerFrame), int(format.Channels)}, [2]int(c.OutputDims(0))
	for axis, d := range dims {
		if d == op.Unknown {
			dims[axis] = stored[axis]
		}
	}
	audio := dense.Data[float32](c.NewOutput(0, dims[:]...))
	clear(audio)
	frames := min(dims[0], stored[0])
	for channel := range dims[1] * min(frames, 1) {
		c.Check()
		for i, at := 0, 2*min(channel, stored[1]-1); i < frames; i, at = i+1, at+2*stored[1] {
			audio[i*dims[1]+channel] = float32(int16(data[at])|int16(data[at+1])<<8) / fullScale
		}
	}
	dense.Data[int32](c.Output(1))[0] = int32(format.Rate)
	return nil
}

func encodeWav(c *op.Call) error {
	audio, rate, order := c.In[0], c.In[1].Int(0), binary.LittleEndian
	format, ok := pcm16(audio.Dim(1), rate)
	size := headerLength + 2*audio.Len()
	if !ok || rate == 0 || uint64(size) > math.MaxUint32 {
		return status.Invalidf("a WAV file cannot hold %s at a sample rate of %d", audio.Type(), rate)
	}
	file := order.AppendUint32(append(make([]byte, 0, size), "RIFF"...), uint32(size-8))
	file = op.Must(binary.Append(order.AppendUint32(append(file, "WAVEfmt "...), formatLength), order, format))
	file = order.AppendUint32(append(file, "data"...), uint32(size-headerLength))
	for _, x := range dense.Data[float32](audio) {
		level := float64(x) * fullScale
		if !(math.Abs(level) < fullScale-1) {
			level = min(max(level, -fullScale), fullScale-1)
		}
		file = order.AppendUint16(file, uint16(int16(level+math.Copysign(0.5, level))))
	}
	dense.Data[string](c.Output(0))[0] = string(file)
	return nil
}
