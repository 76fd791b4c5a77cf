// Package gpu runs ops and functions on a GPU, or on anything else that has a PJRT plugin.
//
//	rt := runnel.New(runnel.WithSoftPlacement())
//	devices, err := gpu.Attach(rt)
//	s := rt.Scope(ctx).On("GPU:0")
//
// The PJRT path has not run on hardware. Its lowerings are checked with XLA on the CPU, and its binding against a
// plugin that only pretends; see docs/guides/gpu.md.
//
// The package needs no cgo, but makes a program depend on the system's dynamic loader. It is for Linux and macOS.
package gpu
