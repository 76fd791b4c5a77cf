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
func (p *Mixed[T, S]) epilogueOfZeros() {
	for i := range p.C.Rows {
		p.Stop.Check()
		for j := range p.C.Cols {
			p.finish(i, j, 0)
		}
	}
	p.activate(0, p.C.Rows, 0, p.C.Cols)
}

// finish sets an element of C to its sum, bias and residual.
func (p *Mixed[T, S]) finish(i, j int, sum S) {
	at := i*p.C.RowStride + j
	if p.Bias != nil {
		sum += p.Bias[j]
	}
	if p.Residual != nil {
		sum += p.Residual[at]
	}
	p.C.Data[at] = sum
}

// activateRest applies to a block of C an activation that kernels do not.
func (p *Mixed[T, S]) activateRest(top, bottom, left, right int) {
	if p.Activation.Kind > vec.KindClamp {
		p.activate(top, bottom, left, right)
	}
}

func (p *Mixed[T, S]) activate(top, bottom, left, right int) {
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
