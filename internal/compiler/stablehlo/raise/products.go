package raise

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
)

// factors returns the two operands of a product in the type of its result or, for integers and bools, in exact.
func (s *site) factors(exact dense.DType) (x, y edge) {
	dtype := s.dtype()
	if dtype.IsInteger() || dtype == dense.Bool {
		dtype = exact
	}
	return s.cast(s.arg(0), dtype), s.cast(s.arg(1), dtype)
}

func (s *site) dot() edge {
	x, y := s.factors(signed[max(4, min(8, s.dtype().Size()))])
	batchX, batchY := s.list("lhs_batching_dimensions"), s.list("rhs_batching_dimensions")
	sumX, sumY := s.list("lhs_contracting_dimensions"), s.list("rhs_contracting_dimensions")
	rankX, rankY := len(dims(x)), len(dims(y))
	if len(batchX) == 0 && rankX >= 2 && rankY == 2 && len(sumY) == 1 && slices.Equal(sumX, []int{rankX - 1}) {
		if rankX == 2 {
			return s.cast(s.with("MatMul", op.Attrs{"transpose_b": sumY[0] == 1}, x, y), s.dtype())
		} else if !x.DType().IsComplex() {
			return s.cast(s.with("BatchMatMulV2", op.Attrs{"adj_y": sumY[0] == 1}, x, y), s.dtype())
		}
	}
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	if rankX+rankY > len(letters) {
		panic(unsupported("of so high a rank"))
	}
	left, right := []byte(letters[:rankX]), []byte(letters[rankX:rankX+rankY])
	sharedX, sharedY := slices.Concat(batchX, sumX), slices.Concat(batchY, sumY)
	for i, axis := range sharedY {
		right[axis] = left[sharedX[i]]
	}
	result := slices.Concat(pick(left, batchX),
		pick(left, others(rankX, sharedX...)), pick(right, others(rankY, sharedY...)))
	equation := string(left) + "," + string(right) + "->" + string(result)
	return s.cast(s.with("Einsum", op.Attrs{"equation": equation}, x, y), s.dtype())
}

// convolution brings its operands to TensorFlow's layout, with two or three spatial axes.
func (s *site) convolution() edge {
	axis := func(name string) []int { return []int{attr[int](s, name+"_dimension")} }
	layout := func(of string) []int {
		return slices.Concat(axis(of+"_batch"), s.list(of+"_spatial_dimensions"), axis(of+"_feature"))
	}
	x, w := s.factors(dense.Float64)
	x = s.transpose(x, layout("input"))
	w = s.transpose(w, slices.Concat(
		s.list("kernel_spatial_dimensions"), axis("kernel_input_feature"), axis("kernel_output_feature")))
	n := len(dims(x)) - 2
	if n > 3 {
		panic(unsupported("over more than three axes"))
	}
	reversed := s.listOr("window_reversal", n, 0)
	w = s.reverse(w, slices.DeleteFunc(span(0, n), func(axis int) bool { return reversed[axis] == 0 }))

	added := max(0, 2-n)
	x, w = s.expand(x, span(1, 1+added)...), s.expand(w, span(0, added)...)
	steps := func(name string) []int {
		return slices.Concat(slices.Repeat([]int{1}, 1+added), s.listOr(name, n, 1), []int{1})
	}
	padding := s.padding(n)
	if len(s.in) > 2 {
		padding = s.index(2)
	}
	low, high := s.ends(s.op("Pad", padding, s.pack(s.Int64s(1+added, 1), s.Int64s(0, 0))))
	x = s.pad(x, s.like(0, x), low, high, s.op("Sub", s.Int64s(steps("lhs_dilation")...), s.int(1)))

	attrs := op.Attrs{"strides": steps("window_strides"), "dilations": steps("rhs_dilation"), "padding": "VALID"}
	y := s.squeeze(s.convolveGroups(x, w, attrs), span(1, 1+added)...)
	if s.dtype().IsInteger() {
		y = s.cast(y, dense.Int64)
	}
	return s.transpose(s.cast(y, s.dtype()), ranking(layout("output")))
}

// maxSplit is the number of groups beyond which they are not convolved one by one.
const maxSplit = 1 << 12

func (s *site) convolveGroups(x, w edge, attrs op.Attrs) edge {
	last, strides := len(dims(x))-1, attrs.Ints("strides")
	name := map[int]string{3: "Conv2D", 4: "Conv3D"}[last]
	groups, axis := attr[int](s, "feature_group_count"), last
	if batches := attr[int](s, "batch_group_count"); batches > 1 {
		groups, axis = batches, 0
	}
	switch {
	case groups > 1 && axis == 3 && name == "Conv2D" && dims(w)[2] == 1 && strides[1] == strides[2]:
		w = s.reshape(w, s.pack(s.size(w, 0), s.size(w, 1), s.int(groups), s.int(-1)))
		return s.with("DepthwiseConv2dNative", attrs, x, w)
	case groups == 1 || (axis == last && name == "Conv2D"):
		return s.with(name, attrs, x, w)
	case groups < 1 || groups > maxSplit:
		panic(unsupported("with so many groups"))
	}
	split := func(x edge, axis int) []edge {
		return s.emit("Split", op.Attrs{"num_split": groups}, s.Number(float64(axis), dense.Int32), x)
	}
	parts := split(x, axis)
	for i, w := range split(w, last) {
		parts[i] = s.with(name, attrs, parts[i], w)
	}
	return s.concat(last, parts...)
}

func (s *site) batchNorm() edge {
	x := s.arg(0)
	trailing := span(1, len(dims(x))-op.Must(op.Axis(attr[int](s, "feature_index"), len(dims(x)))))
	channels := func(i int) edge { return s.expand(s.arg(i), trailing...) }
	scale := s.op("Mul", channels(1), s.op("Rsqrt", s.op("AddV2", channels(4), s.like(attr[float64](s, "epsilon"), x))))
	return s.op("AddV2", s.op("Mul", s.op("Sub", x, channels(3)), scale), channels(2))
}

func (s *site) fft() edge {
	lengths := s.list("fft_length")
	kind := attr[int](s, "fft_type")
	name := []string{"FFT", "IFFT", "RFFT", "IRFFT"}[kind] + []string{1: "", "2D", "3D"}[len(lengths)]
	if kind < 2 {
		return s.op(name, s.arg(0))
	}
	result := []string{2: "Tcomplex", "Treal"}[kind]
	return s.with(name, op.Attrs{result: s.dtype()}, s.arg(0), s.cast(s.Int64s(lengths...), dense.Int32))
}

// flip transposes each matrix, if it should.
func (b *builder) flip(x edge, should bool) edge {
	if rank := len(dims(x)); should {
		return b.transpose(x, append(span(0, rank-2), rank-1, rank-2))
	}
	return x
}

func (s *site) cholesky() edge {
	upper := !attr[bool](s, "lower")
	return s.flip(s.op("Cholesky", s.flip(s.arg(0), upper)), upper)
}

// triangularSolve solves x a = b as a' x' = b'.
func (s *site) triangularSolve() edge {
	const plain, adjoint = 1, 3
	a, how, right := s.arg(0), attr[int](s, "transpose_a"), !attr[bool](s, "left_side")
	if attr[bool](s, "unit_diagonal") {
		a = s.op("MatrixSetDiag", a, s.op("OnesLike", s.op("MatrixDiagPart", a)))
	}
	if how == adjoint && a.DType().IsComplex() {
		a = s.op("Conj", a)
	}
	flipped := (how != plain) != right
	attrs := op.Attrs{"lower": attr[bool](s, "lower") != flipped}
	return s.flip(s.with("MatrixTriangularSolve", attrs, s.flip(a, flipped), s.flip(s.arg(1), right)), right)
}
