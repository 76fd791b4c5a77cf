package raw_test

import (
	"context"
	"fmt"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/ops/raw"
)

func Example() {
	s := runnel.New().Scope(context.Background())
	x := runnel.FromSlice([]int32{5, 3, 5, 9})
	fmt.Println(raw.Unique(s, x))
	fmt.Println(raw.Cumsum(s, x, runnel.Scalar(0), runnel.Attrs{"reverse": true}))
	fmt.Println(raw.Split(s, runnel.Scalar[int32](0), x, 2))
	// Output:
	// [5 3 9] [0 1 0 2]
	// [22 17 14 9]
	// [[5 3] [5 9]]
}
