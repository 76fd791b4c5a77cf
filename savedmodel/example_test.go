package savedmodel_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/savedmodel"
)

func Example() {
	ctx := context.Background()
	model, err := savedmodel.Load(ctx, os.DirFS("../testdata/models/dense"))
	if err != nil {
		log.Fatal(err)
	}
	out, err := model.Run(ctx, runnel.Named{"features": runnel.FromSlice([]float32{1, 2, 3, 4}, 1, 4)})
	if err != nil {
		log.Fatal(err)
	}
	scores, err := runnel.Data[float32](out["output_0"])
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(model.Signature(""))
	fmt.Printf("%.2f\n", scores)
	// Output:
	// serving_default(features float32[?,4]) -> (output_0 float32[?,3])
	// [-0.76 -1.50 0.97]
}
