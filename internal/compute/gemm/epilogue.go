package gemm

import "github.com/runnel-ml/runnel/internal/compute/vec"

// Epilogue is what follows a product: y = Activation(product * Scale + Bias + Residual). Each part is optional.
type Epilogue[T Number] struct {
	Scale      []float32      // one finite number per column; float32 only
	Bias       []T            // one number per column
	Residual   []T            // laid out as the result is; pass the result itself to accumulate into it
	Activation vec.Activation // float32 only
}

// epilogueOfZeros computes a product whose sums have no terms.
func (p *Product[T]) epilogueOfZeros() {
	var zeros [64]T
	for i := range p.C.Rows {
		p.Stop.Check()
		for j := 0; j < p.C.Cols; j += len(zeros) {
			p.finishAcross(i, j, zeros[:min(len(zeros), p.C.Cols-j)])
			clear(zeros[:])
		}
	}
	p.activate(0, p.C.Rows, 0, p.C.Cols)
}

// finishAcross sets elements of row i of C, from column j on, to their sums, biases and residuals. It overwrites sums.
func (p *Product[T]) finishAcross(i, j int, sums []T) {
	if p.Bias != nil {
		for x, bias := range p.Bias[j:][:len(sums)] {
			sums[x] += bias
		}
	}
	p.store(i*p.C.RowStride+j, 1, sums)
}

// finishDown is finishAcross for column j, from row i on.
func (p *Product[T]) finishDown(i, j int, sums []T) {
	if p.Bias != nil {
		for x := range sums {
			sums[x] += p.Bias[j]
		}
	}
	p.store(i*p.C.RowStride+j, p.C.RowStride, sums)
}

// store joins sums with their residuals, and writes them to C.
func (p *Product[T]) store(at, step int, sums []T) {
	switch c, residual := p.C.Data, p.Residual; {
	case p.Subtract:
		for x, sum := range sums {
			c[at+x*step] = residual[at+x*step] - sum
		}
	case residual != nil:
		for x, sum := range sums {
			c[at+x*step] = sum + residual[at+x*step]
		}
	default:
		for x, sum := range sums {
			c[at+x*step] = sum
		}
	}
}

// activateRest applies to a block of C an activation that kernels do not.
func (p *Product[T]) activateRest(top, bottom, left, right int) {
	if p.Activation.Kind > vec.KindClamp {
		p.activate(top, bottom, left, right)
	}
}

func (p *Product[T]) activate(top, bottom, left, right int) {
	c, floats := any(p.C.Data[top*p.C.RowStride+left:]).([]float32)
	if !floats {
		return
	}
	if rows, cols := bottom-top, right-left; cols == p.C.RowStride {
		p.Activation.Apply(c[:rows*cols], c[:rows*cols])
	} else {
		p.Activation.ApplyRows(c, rows, cols, p.C.RowStride)
	}
}
