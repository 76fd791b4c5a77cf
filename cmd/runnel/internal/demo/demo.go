// Package demo holds the model and the pictures of `runnel demo`.
//
// The pictures, and those that the model was trained on, are from Fashion-MNIST: copyright 2017 Zalando SE, under the
// MIT licence (see LICENSE.fashion-mnist). train.py makes the model and picks the pictures.
package demo

import (
	"context"
	"embed"
	"fmt"
	"image"
	"image/png"
	"io/fs"
	"slices"
	"time"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/savedmodel"
)

//go:embed model pictures
var files embed.FS

var labels = [...]string{
	"T-shirt/top", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle boot",
}

// Result is the model's answer for one picture.
type Result struct {
	Picture      *image.Gray
	Label, Truth string
	Confidence   float32
	Took         time.Duration
}

// Load loads the embedded model.
func Load(ctx context.Context) (*savedmodel.Model, error) {
	folder, err := fs.Sub(files, "model")
	if err != nil {
		return nil, err
	}
	return savedmodel.Load(ctx, folder)
}

// Classify runs the model on each embedded picture.
func Classify(ctx context.Context, model *savedmodel.Model) ([]Result, error) {
	names, err := fs.Glob(files, "pictures/*.png")
	results := make([]Result, len(names))
	for i := 0; i < len(names) && err == nil; i++ {
		results[i], err = classify(ctx, model, names[i])
	}
	return results, err
}

func classify(ctx context.Context, model *savedmodel.Model, name string) (r Result, err error) {
	var number, class int
	if _, err := fmt.Sscanf(name, "pictures/%d-class%d.png", &number, &class); err != nil {
		return r, err
	}
	if r.Picture, err = readGrey(name); err != nil {
		return r, err
	}
	pixels := make([]float32, len(r.Picture.Pix))
	for i, level := range r.Picture.Pix {
		pixels[i] = float32(level)
	}
	start := time.Now()
	output, err := model.Predict(ctx, runnel.FromSlice(pixels, 1, r.Picture.Rect.Dy(), r.Picture.Rect.Dx(), 1))
	if r.Took = time.Since(start); err != nil {
		return r, err
	}
	scores, err := runnel.Data[float32](output)
	if err != nil {
		return r, err
	}
	r.Confidence = slices.Max(scores)
	r.Label, r.Truth = labels[slices.Index(scores, r.Confidence)], labels[class]
	return r, nil
}

func readGrey(name string) (*image.Gray, error) {
	f, err := files.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	picture, err := png.Decode(f)
	grey, ok := picture.(*image.Gray)
	if err == nil && !ok {
		err = fmt.Errorf("%s is not a grey picture", name)
	}
	return grey, err
}
