package restjson

import (
	"bytes"
	"context"
	"errors"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/budget"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/dev/fuzz/fuzztest"
)

// roundTrip returns a reader of requests, which checks that their tensors are written in a form that is read as the same.
func roundTrip(a, b dense.DType) fuzztest.Reader {
	answer := func(body []byte) ([]byte, error) {
		var r Request
		var account budget.Account
		defer account.Close()
		if err := r.Parse(&account, body); err != nil {
			return nil, err
		}
		tensors, err := r.Tensors([]Port{{Name: "a", DType: a}, {Name: "b", DType: b}})
		if err != nil || !tensors[0].Valid() || !tensors[1].Valid() {
			return nil, errors.Join(err, errors.New("an input is missing"))
		}
		if err := fuzztest.Sound(tensors...); err != nil {
			return nil, err
		}
		var text bytes.Buffer
		w := Writer{Out: &text}
		err = w.Prediction([]string{"a", "b"}, tensors, false)
		return append(text.Bytes(), w.Text...), err
	}
	return func(_ context.Context, data []byte) error {
		reply, err := answer(data)
		if err != nil {
			return err
		}
		if again, err := answer(bytes.Replace(reply, []byte("outputs"), []byte("inputs"), 1)); !bytes.Equal(again, reply) {
			return fuzztest.Wrong("%s was read back as %s (%v)", reply, again, err)
		}
		return nil
	}
}

func FuzzRoundTrip(f *testing.F) {
	var t fuzztest.Target
	t.AddText("floats and strings", roundTrip(dense.Float32, dense.String),
		`{"instances":[{"a":[1.5],"b":{"b64":"YQ=="}},{"b":"\u00e9","a":[-0]}]}`, `{"inputs":{"a":[[1e3],[NaN]],"b":"x"}}`)
	t.AddText("integers and bools", roundTrip(dense.Int64, dense.Bool), `{"inputs":{"a":[-9007199254740993],"b":[[true]]}}`)
	t.AddText("bytes and doubles", roundTrip(dense.Uint8, dense.Float64), `{"inputs":{"a":[[255,0]],"b":[0.1,2.5E-300]}}`)
	t.Fuzz(f, 200)
}
