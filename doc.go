// Package runnel runs TensorFlow's ops in pure Go: one at a time, asynchronously, or traced into compiled functions,
// with gradients through all of it.
//
// A [Runtime] has devices and caches. A [Scope] says where the next op goes, and is the first argument of every op in
// package ops. An op returns [Tensor] handles and no error: a failure poisons its results and whatever is computed from
// them, so it is checked once, where a value is read.
//
//	s := runnel.New().Scope(ctx)
//	y := ops.Relu(s, ops.MatMul(s, x, w))
//	values, err := runnel.Data[float32](y)
//
// The same code runs in the background on [Scope.Async], on another device on [Scope.On], as an optimized graph under
// [Trace], and differentiated under [Grad].
//
// Nothing needs closing or freeing, and everything but an [Op] is safe for concurrent use. To run a model that
// TensorFlow or Keras exported, see package savedmodel.
package runnel

import (
	_ "github.com/runnel-ml/runnel/internal/compiler/stablehlo/raise" // the op that holds a JAX export
	_ "github.com/runnel-ml/runnel/internal/kernels"                  // the built-in ops
)
