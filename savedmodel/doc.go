// Package savedmodel loads and runs the models that TensorFlow and Keras export, and saves models for them to load.
//
//	model, err := savedmodel.Load(ctx, os.DirFS("mobilenet"))
//	out, err := model.Run(ctx, runnel.Named{"image": runnel.FromSlice(pixels, 1, 224, 224, 3)})
//	scores, err := runnel.Data[float32](out["logits"])
//
// A model may come from any [io/fs.FS]: a folder, an embed.FS, a zip archive. Loading writes nothing, and the model's
// ops can read only the model's own files. A damaged file, an unknown attribute or a missing op is reported by [Load],
// not by a later call.
//
// The [Model] is that of package models, which reads SavedModels in any program that imports this package.
//
// A model is safe for concurrent use, and needs no closing: its memory and open files go when nothing refers to it.
package savedmodel
