// Package image defines the ops on pictures: resizing, cropping, warping, colour, box suppression and codecs.
//
// Where a coordinate decides which pixel is read, each product is rounded to float32 explicitly, as TensorFlow rounds
// it. Go would otherwise fuse it with a following sum on some processors.
package image
