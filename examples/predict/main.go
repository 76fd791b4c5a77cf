// Command predict runs a SavedModel on a blank picture of 28 by 28 pixels. It is the README's example.
//
//	go run ./examples/predict cmd/runnel/internal/demo/model
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/savedmodel"
)

func main() {
	ctx := context.Background()
	model, err := savedmodel.Load(ctx, os.DirFS(os.Args[1]))
	if err != nil {
		log.Fatal(err)
	}
	scores, err := model.Predict(ctx, runnel.FromSlice(make([]float32, 28*28), 1, 28, 28, 1))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(scores)
}
