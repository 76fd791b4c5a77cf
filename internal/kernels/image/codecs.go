package image

import (
	"cmp"
	"image"
	"math"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/format/codec"
	"github.com/runnel-ml/runnel/internal/format/codec/jpeg"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	for _, name := range []string{"Image", "Jpeg", "AndCropJpeg", "Png", "Gif", "Bmp"} {
		op.Define("Decode"+name, op.Def{Shape: decodeShape, Kernel: newDecoder})
	}
	op.Define("ExtractJpegShape", op.Def{
		Shape: func(s *op.Infer) error {
			s.Scalars(0)
			s.Set(0, 3)
			return nil
		},
		Kernel: op.Always(func(c *op.Call) error {
			c.Output(0).SetInts(op.Must(jpeg.Shape(contents(c))))
			return nil
		}),
	})
	for _, name := range []string{"EncodeJpeg", "EncodeJpegVariableQuality"} {
		op.Define(name, op.Def{
			Shape: func(s *op.Infer) error {
				if s.WithRank(0, 3); s.NumInputs() == 2 {
					s.Scalars(1)
				}
				return op.ScalarOutputs(s)
			},
			Kernel: op.Always(encodeJPEG),
		})
	}
	op.Define("EncodePng", op.Def{
		Shape: func(s *op.Infer) error {
			dims := s.AtLeastRank(0, 3)
			if dense.Count(dims) == 0 {
				return status.Invalidf("an image of shape %s is empty", s.Input(0))
			}
			s.Set(0, dims[:len(dims)-3]...)
			return nil
		},
		Kernel: op.Always(encodePNG),
	})
}

// contents returns the file in the first input, which must not be changed.
func contents(c *op.Call) []byte {
	file := dense.Data[string](c.In[0])[0]
	return unsafe.Slice(unsafe.StringData(file), len(file))
}

func decodeShape(s *op.Infer) error {
	s.Scalars(0)
	dims := []int{op.Unknown, op.Unknown, op.Unknown}
	if channels := s.Int("channels"); channels > 0 {
		dims[2] = channels
	}
	switch {
	case s.Op == "DecodeGif":
		dims = []int{op.Unknown, op.Unknown, op.Unknown, 3}
	case s.Bool("expand_animations"): // The rank depends on the format.
		return nil
	case s.NumInputs() == 2:
		s.Same("the numbers given and needed for a crop window", s.WithRank(1, 1)[0], 4)
		if s.HasValue(1) {
			window := s.IntValues(1)
			dims[0], dims[1] = max(window[2], op.Unknown), max(window[3], op.Unknown)
		}
	}
	s.Set(0, dims...)
	return nil
}

// decoder serves all the decoding ops, most of which also take the formats that they are not named for.
type decoder struct {
	name     string
	animated bool // whether a GIF keeps its axis of frames
	dtype    dense.DType
	options  jpeg.Options
}

func newDecoder(n *op.Node) (op.Kernel, error) {
	method := n.Str("dct_method")
	d := decoder{n.Op, n.Op == "DecodeGif" || n.Bool("expand_animations"), n.OutTypes[0], jpeg.Options{
		Channels: n.Int("channels"), Ratio: n.Int("ratio"), Accurate: method == "INTEGER_ACCURATE",
		Recover: n.Bool("try_recover_truncated"),
	}}
	if n.Sig.Attr("ratio") != nil {
		d.options.Blocky = !n.Bool("fancy_upscaling")
		d.options.Enough = new(n.Float("acceptable_fraction"))
		if ratio := d.options.Ratio; ratio < 1 || 8%ratio != 0 {
			return nil, status.Invalidf("ratio is %d, and must be 1, 2, 4 or 8", ratio)
		}
	}
	switch channels := d.options.Channels; {
	case n.Op == "DecodeGif":
		d.options.Channels = 3
	case channels < 0 || channels == 2 || channels > 4:
		return nil, status.Invalidf("channels is %d, and must be 0, 1, 3 or 4", channels)
	case method != "" && method != "INTEGER_FAST" && !d.options.Accurate:
		return nil, status.Invalidf("dct_method is %q, and must be empty, INTEGER_FAST or INTEGER_ACCURATE", method)
	}
	return d.run, nil
}

func (d decoder) run(c *op.Call) error {
	if len(c.In) == 2 {
		w := c.In[1].Ints()
		d.options.Crop = &image.Rectangle{Min: image.Pt(w[1], w[0]), Max: image.Pt(w[1]+w[3], w[0]+w[2])}
	}
	d.options.Pool = c.Pool
	pixels := op.Must(d.decode(c.Stop(), contents(c)))
	switch c.Hold(pixels); {
	case pixels.Rank() == 3 && d.name == "DecodeGif":
		pixels = pixels.Reshape(append([]int{1}, pixels.Shape()...))
	case pixels.Rank() == 4 && !d.animated && pixels.Dim(0) > 1:
		return status.Invalidf("the GIF has %d frames: use DecodeGif or DecodeImage", pixels.Dim(0))
	case pixels.Rank() == 4 && !d.animated:
		pixels = pixels.Row(0)
	}
	out := c.Convert(pixels, d.dtype)
	if d.dtype == dense.Float32 {
		values := dense.Data[float32](out)
		vec.MulScalar(values, values, float32(1/(math.Ldexp(1, 8*pixels.DType().Size())-1)))
	} else if d.dtype != pixels.DType() {
		for i := range out.Len() {
			dense.Data[uint16](out)[i] <<= 8
		}
	}
	c.SetOutput(0, out)
	return nil
}

func (d decoder) decode(stop team.Stop, data []byte) (dense.Tensor, error) {
	format, err := codec.Detect(data)
	switch channels := d.options.Channels; {
	case err != nil:
		return dense.Tensor{}, err
	case d.name != "DecodeImage" && (d.name == "DecodeBmp") != (format == codec.BMP),
		d.options.Crop != nil && format != codec.JPEG:
		return dense.Tensor{}, status.Invalidf("the file is a %s, which this op does not take: use DecodeImage", format)
	case format == codec.JPEG:
		return jpeg.Decode(stop, data, d.options)
	case format == codec.PNG && d.dtype == dense.Uint8:
		return codec.DecodePNG(stop, data, channels, dense.Uint8)
	case format == codec.PNG:
		return codec.DecodePNG(stop, data, channels, dense.Uint16)
	case format == codec.GIF && cmp.Or(channels, 3) == 3:
		return codec.DecodeGIF(stop, data, d.animated || d.name != "DecodeImage")
	case format == codec.BMP && channels != 1:
		return codec.DecodeBMP(data, channels)
	default:
		return dense.Tensor{}, status.Invalidf("a %s cannot be decoded to %d channels", format, channels)
	}
}

func encodeJPEG(c *op.Call) error {
	n, channels := c.Node, c.In[0].Dim(2)
	e := jpeg.Encoding{XDensity: 300, YDensity: 300}
	if len(c.In) == 2 {
		e.Quality = c.In[1].Int(0)
	} else {
		e = jpeg.Encoding{
			Quality: n.Int("quality"), FullChroma: !n.Bool("chroma_downsampling"),
			Progressive: n.Bool("progressive"), Optimize: n.Bool("optimize_size"),
			PerCentimetre: n.Str("density_unit") == "cm",
			XDensity:      n.Int("x_density"), YDensity: n.Int("y_density"), XMP: n.Str("xmp_metadata"),
		}
	}
	if format := n.Str("format"); (format == "rgb" && channels != 3) || (format == "grayscale" && channels != 1) {
		return status.Invalidf("an image of %d channels is not of the format %s", channels, format)
	}
	file, err := jpeg.Encode(c.Stop(), c.In[0], e)
	dense.Data[string](c.Output(0))[0] = string(file)
	return err
}

func encodePNG(c *op.Call) error {
	images, files := c.In[0], dense.Data[string](c.Output(0))
	shape := images.Shape()[images.Rank()-3:]
	for i := range files {
		file := op.Must(codec.EncodePNG(c.Stop(), images.Slice(i*dense.Count(shape), shape), c.Node.Int("compression")))
		files[i] = string(file)
	}
	return nil
}
