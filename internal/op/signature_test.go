package op

import (
	"math"
	"testing"
)

func TestEverySignatureDecodes(t *testing.T) {
	for _, name := range TensorFlowOps() {
		if _, err := SignatureOf(name); err != nil {
			t.Error(err)
		}
	}
	sig, _ := SignatureOf("CombinedNonMaxSuppression")
	if got := sig.Attr("clip_boxes").Default; got != true {
		t.Errorf("clip_boxes defaults to %v, want true", got)
	}
	sig, _ = SignatureOf("LeakyRelu")
	if got := sig.Attr("alpha").Default.(float32); math.Float32bits(got) != math.Float32bits(0.2) {
		t.Errorf("alpha defaults to %v, want 0.2", got)
	}
}
