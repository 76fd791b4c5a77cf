// Package models opens a model in whichever format it has, and runs it.
//
//	import _ "github.com/runnel-ml/runnel/savedmodel"
//
//	model, err := models.Open(ctx, "mobilenet")
//	out, err := model.Run(ctx, runnel.Named{"image": runnel.FromSlice(pixels, 1, 224, 224, 3)})
//
// As with package image, a program reads the formats whose packages it imports, and links no others.
//
// A model is safe for concurrent use, and needs no closing: its memory and open files go when nothing refers to it.
package models
