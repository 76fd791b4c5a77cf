package fused

import (
	"math"
	"slices"
	"sync"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/compute/conv"
	"github.com/runnel-ml/runnel/internal/compute/gemm"
	"github.com/runnel-ml/runnel/internal/compute/vec"
	"github.com/runnel-ml/runnel/internal/kernels/internal/product"
	"github.com/runnel-ml/runnel/internal/kernels/weights"
	"github.com/runnel-ml/runnel/internal/op"
)

// MaxBlock is the longest side of the block of pixels that one pixel of a [Part] gives.
const MaxBlock = 1 << 10

// A Part is some channels of the image of a _JoinedConv, as a [conv.Part] describes them.
type Part struct {
	Input                int // that it reads
	From, Channels       int // of that input, or of each pixel of its blocks
	First                int // of the image's channels
	Down, Across, Spread int
	Mean, Scale, Shift   []float32
	Gate                 int // if not 0, the input that has a scale for each image and each of the image's channels
	Activation           vec.Activation
	Add                  bool
}

// _JoinedConv is a _Conv of one group on an image that it puts together from parts. These read x and more, and each of
// their pixels is the mean of a square of pool pixels on a side.
func init() {
	signature := layerSignature(append([]op.AttrDef{
		{Name: "M", Kind: "int"}, {Name: "pool", Kind: "int", Default: 1}, structAttr[[]Part]("parts"),
	}, windowAttrs...)...)
	signature.Inputs = slices.Insert(signature.Inputs, 2, list("more", "M"))
	op.Define("_JoinedConv", op.Def{
		Signature: signature,
		Shape: func(s *op.Infer) error {
			k := op.Must(parseJoined(s.Node))
			input := func(i int) []int { return weights.WithRank(s, i, 4) }
			for i := range k.bias {
				if slices.Contains(input(i), op.Unknown) {
					s.Set(0, op.UnknownDims(4)...)
					return nil
				}
			}
			_, dims, err := k.shapes(input)
			s.Set(0, dims[:4]...)
			return err
		},
		Kernel: func(n *op.Node) (op.Kernel, error) { return op.Must(parseJoined(n)).run, nil },

		SelfChecking: true,
	})
}

// PartsOf returns the parts of a _JoinedConv.
func PartsOf(n *op.Node) []Part { return op.Get[[]Part](n.Attrs, "parts") }

type joined struct {
	*product.Window
	epilogue             Epilogue
	parts                []Part
	channels, pool, bias int
}

func parseJoined(n *op.Node) (*joined, error) {
	k := &joined{
		Window: op.Must(product.ParseWindow(n)), epilogue: op.Must(checkedEpilogue(n)),
		parts: PartsOf(n), pool: n.Int("pool"), bias: 2 + n.Int("M"),
	}
	isImage := func(input int) bool { return input >= 0 && input != 1 && input < k.bias }
	for i, p := range k.parts {
		if !p.Add && p.First == k.channels {
			k.channels += p.Channels
		}
		misfits := func(v []float32) bool { return v != nil && len(v) != p.Channels }
		if !isImage(p.Input) || !isImage(p.Gate) || min(p.From, p.First, p.Spread) < 0 || p.First+p.Channels > k.channels ||
			min(p.Channels, p.Down, p.Across, k.pool) < 1 || misfits(p.Mean) || misfits(p.Scale) || misfits(p.Shift) ||
			max(p.From, p.First, p.Spread, p.Channels) > math.MaxInt32 || max(p.Down, p.Across, k.pool) > MaxBlock ||
			k.pool > 1 && p.Down*p.Across > 1 || (k.pool > 1 || p.Add) && p.Activation.Kind > vec.KindClamp {
			return nil, status.Invalidf("part %d is malformed", i)
		}
	}
	if k.channels == 0 {
		return nil, status.Invalidf("there are no parts")
	}
	return k, nil
}

// shapes checks the inputs, and returns the convolution and the shape of the output.
func (k *joined) shapes(input func(int) []int) (s conv.Shape, dims [product.MaxRank]int, err error) {
	var image [4]int
	for i := range k.parts {
		p := &k.parts[i]
		x := input(p.Input)
		if len(x) != 4 || slices.Min(x) < 1 || p.From+(p.Down*p.Across-1)*p.Spread+p.Channels > x[3] {
			return s, dims, status.Invalidf("part %d cannot be read from the shape %s", i, dense.FormatShape(x))
		}
		own := [4]int{x[0], x[1] * p.Down / k.pool, x[2] * p.Across / k.pool, k.channels}
		if i == 0 {
			image = own
		}
		if own != image || p.Gate != 0 && !slices.Equal(input(p.Gate), []int{image[0], 1, 1, k.channels}) {
			return s, dims, status.Invalidf("the shapes of part %d do not agree with those of the first", i)
		}
	}
	s, dims, err = k.Geometry(image[:], input(1))
	if err == nil && (s.Groups != 1 || min(s.Height.In, s.Width.In, s.Height.Out, s.Width.Out, s.OutChannels) < 1) {
		err = status.Invalidf("the convolution has several groups, or is empty")
	}
	return s, dims, err
}

var partLists = sync.Pool{New: func() any { return new([]conv.Part) }}

func (k *joined) run(c *op.Call) error {
	s, dims, err := k.shapes(func(i int) []int { return weights.Shape(c.In[i]) })
	if err != nil {
		return err
	}
	list, _ := partLists.Get().(*[]conv.Part)
	defer func() {
		clear(*list)
		partLists.Put(list)
	}()
	*list = slices.Grow((*list)[:0], len(k.parts))[:len(k.parts)]
	for i := range k.parts {
		p, x := &k.parts[i], c.In[k.parts[i].Input]
		(*list)[i] = conv.Part{
			Data: data(x)[p.From:], Height: x.Dim(1), Width: x.Dim(2), Stride: x.Dim(3), First: p.First, Channels: p.Channels,
			Down: p.Down, Across: p.Across, Spread: p.Spread, Pool: k.pool, Add: p.Add,
			Mean: p.Mean, Scale: p.Scale, Shift: p.Shift, Activation: p.Activation,
		}
		if p.Gate != 0 {
			(*list)[i].Scale, (*list)[i].ScaleStep = data(c.In[p.Gate])[p.First:], k.channels
		}
	}
	var then gemm.Epilogue[float32]
	k.epilogue.output(c, k.bias, &then, dims[:4])
	return product.ConvolveJoined(c.Stop(), &s, data(c.Out[0]), *list, c.In[1], then)
}
