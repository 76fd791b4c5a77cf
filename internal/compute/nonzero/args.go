package nonzero

import "unsafe"

// The generator in tools/asmgen/nonzero reads this file.

// The sizes of a call.
const (
	MinPanels = 3 // side by side, each two vectors wide
	MaxPanels = 6
	Unit      = 16
	MaxLength = 64
)

// Args asks for To = clamp((From + A·B)*Scale + Shift + Residual), on Count > 0 rows of float32. The terms of a sum are
// added in order, but for those in which A is zero. Every distance is in bytes.
type Args struct {
	A      unsafe.Pointer
	Rows   *int // where each row begins from A, and then once more where any does
	Count  int
	Length int // of a row: a multiple of Unit

	B         unsafe.Pointer // panels, each with its rows one after the other
	PanelStep int

	From, To, Residual unsafe.Pointer // Residual is laid out as To is, and may be nil
	FromStep, ToStep   int

	Scale, Shift unsafe.Pointer // one number for each column; either may be nil
	clamp        int
	lo, hi       float32

	// For each row the kernel asks the second-level cache for AheadBytes more of each panel, from Ahead on. That need not
	// be a valid address.
	Ahead      uintptr
	AheadBytes int
}
