// Package neural defines the ops of neural networks other than convolutions and activations: softmax and its losses,
// pooling, normalization, dilation and CTC.
package neural
