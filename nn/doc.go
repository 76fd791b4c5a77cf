// Package nn has layers, losses and optimizers, as plain structs and functions over package ops.
//
//	p := nn.NewParams(s, seed)
//	layer := nn.NewDense(p.In("layer"), 784, 10)
//	optimizer := nn.NewOptimizer(s, p.Trainable(), nn.Adam{}, nn.Constant(1e-3))
//	step := runnel.Trace(func(s *runnel.Scope, b batch) *runnel.Tensor {
//		return optimizer.Minimize(s, func(s *runnel.Scope) *runnel.Tensor {
//			return nn.CrossEntropy(s, layer.Call(s, b.X), b.Labels)
//		})
//	})
//
// Traced like this, the forward pass, the backward pass and the update are one function, which changes the variables
// in place. Layers are float32, and their variables have the shapes and first values that Keras gives them. As in ops,
// a mistake poisons the result, and that includes a mistake in making the layer.
package nn
