package savedmodel_test

import (
	"bytes"
	"runtime"
	"slices"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/ops"
	"github.com/runnel-ml/runnel/savedmodel"
)

const wide = 1 << 10

// heavyModel saves and loads a model that has a convolution and a dense layer of 4 MiB each, with the given values.
func heavyModel(t *testing.T, values []float32) *savedmodel.Model {
	s := runnel.New().Scope(t.Context())
	filter := runnel.NewVariable(s, runnel.FromSlice(values, 1, 1, wide, wide))
	kernel := runnel.NewVariable(s, runnel.FromSlice(values, wide, wide))
	return saveAndLoad(t, s, t.TempDir(), moduleOf(func(s *runnel.Scope, x *runnel.Tensor) *runnel.Tensor {
		image := ops.Reshape(s, ops.MatMul(s, x, runnel.FromSlice(values[:4*wide], 4, wide)), -1, 1, 1, wide)
		return ops.MatMul(s, ops.Reshape(s, ops.Conv2D(s, image, filter), -1, wide), kernel)
	}))
}

func ramp() []float32 {
	values := make([]float32, wide*wide)
	for i := range values {
		values[i] = float32(i%1009-504) / 4096
	}
	return values
}

func liveHeap() int {
	var stats runtime.MemStats
	for range 3 { // pools empty in two
		runtime.GC()
	}
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestAModelThatHasRunHoldsOneCopyOfItsWeights(t *testing.T) {
	values := ramp()
	model := heavyModel(t, values)
	loaded := liveHeap()
	want := must(runnel.Data[float32](must(model.Predict(t.Context(), features))))
	if grown := liveHeap() - loaded; grown > 2<<20 {
		t.Errorf("a run of a model with 8 MiB of weights kept %d bytes more", grown)
	}
	s := runnel.New().Scope(t.Context())
	again := saveAndLoad(t, s, t.TempDir(), model)
	checkClose(t, must(again.Predict(t.Context(), features)), want, 0)
	for _, v := range again.Variables() {
		if !slices.Equal(must(runnel.Data[float32](v.Read(s))), values) {
			t.Errorf("%v is not what was saved", v)
		}
	}
}

func TestRunMetadataDescribesFusedLayersAndTheirWeights(t *testing.T) {
	var profile runnel.Profile
	s := runnel.New().Scope(t.Context()).WithProfile(&profile)
	must(heavyModel(t, ramp()).Signature("").Call(s, runnel.Named{"x": features}))
	metadata, err := profile.RunMetadata()
	if err != nil || !bytes.Contains(metadata, []byte("_Conv")) {
		t.Errorf("got %d bytes and %v, want a graph with a fused convolution", len(metadata), err)
	}
}
