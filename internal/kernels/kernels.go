// Package kernels links every family of built-in ops. Import it for that effect.
package kernels

import (
	_ "github.com/runnel-ml/runnel/internal/kernels/array"    // reshaping, slicing, joining and padding
	_ "github.com/runnel-ml/runnel/internal/kernels/control"  // constants, calls and control flow
	_ "github.com/runnel-ml/runnel/internal/kernels/diagonal" // diagonals and bands of matrices
	_ "github.com/runnel-ml/runnel/internal/kernels/index"    // gathers and scatters
	_ "github.com/runnel-ml/runnel/internal/kernels/search"   // top k, distinct elements and sorted lookups
	_ "github.com/runnel-ml/runnel/internal/kernels/segment"  // reductions over groups of rows
	// Each family defines its ops from init.
	_ "github.com/runnel-ml/runnel/internal/kernels/contract"
	_ "github.com/runnel-ml/runnel/internal/kernels/elementwise"
	_ "github.com/runnel-ml/runnel/internal/kernels/files"
	_ "github.com/runnel-ml/runnel/internal/kernels/fused"
	_ "github.com/runnel-ml/runnel/internal/kernels/image"
	_ "github.com/runnel-ml/runnel/internal/kernels/legacy"
	_ "github.com/runnel-ml/runnel/internal/kernels/linalg"
	_ "github.com/runnel-ml/runnel/internal/kernels/list"
	_ "github.com/runnel-ml/runnel/internal/kernels/neural"
	_ "github.com/runnel-ml/runnel/internal/kernels/parse"
	_ "github.com/runnel-ml/runnel/internal/kernels/quant"
	_ "github.com/runnel-ml/runnel/internal/kernels/ragged"
	_ "github.com/runnel-ml/runnel/internal/kernels/random"
	_ "github.com/runnel-ml/runnel/internal/kernels/reduce"
	_ "github.com/runnel-ml/runnel/internal/kernels/rnn"
	_ "github.com/runnel-ml/runnel/internal/kernels/signal"
	_ "github.com/runnel-ml/runnel/internal/kernels/sparse"
	_ "github.com/runnel-ml/runnel/internal/kernels/special"
	_ "github.com/runnel-ml/runnel/internal/kernels/state"
	_ "github.com/runnel-ml/runnel/internal/kernels/table"
	_ "github.com/runnel-ml/runnel/internal/kernels/text"
)
