package image_test

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"os"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op"
)

// The record is made by testdata/codecs.py.
func TestCodecsAgreeWithTensorFlow(t *testing.T) {
	for line := range bytes.Lines(op.Must(os.ReadFile("testdata/codecs.jsonl"))) {
		var record struct {
			Name  string
			File  []byte
			Calls []map[string]any
		}
		op.Must(0, json.Unmarshal(line, &record))
		t.Run(record.Name, func(t *testing.T) {
			for _, call := range record.Calls {
				if got, err := replay(t, record.File, call); got != call["want"] {
					t.Errorf("%v: got %s, %v", call, got, err)
				}
			}
		})
	}
}

// replay makes a recorded call, and returns the shape of the result and the checksum of its bytes.
func replay(t *testing.T, file []byte, call map[string]any) (string, error) {
	name, attrs, inputs := "", op.Attrs{}, []dense.Tensor{dense.Scalar(string(file))}
	for key, value := range call {
		var list []int
		if items, ok := value.([]any); ok {
			for _, item := range items {
				list = append(list, int(item.(float64)))
			}
		}
		switch number, isNumber := value.(float64); {
		case key == "want":
		case key == "op":
			name = value.(string)
		case key == "keep":
			inputs[0] = dense.Scalar(string(file[:int(number)]))
		case key == "shape":
			inputs[0] = dense.Of(file, list...)
		case key == "crop":
			inputs = append(inputs, dense.OfInts(dense.Int32, list))
		case key == "dtype":
			attrs[key] = map[any]dense.DType{"uint8": dense.Uint8, "uint16": dense.Uint16}[value]
		case key == "acceptable_fraction":
			attrs[key] = float32(number)
		case isNumber:
			attrs[key] = int(number)
		default:
			attrs[key] = value
		}
	}
	outputs, err := op.Eval(op.NewEnv(t.Context()), cmp.Or(name, "DecodeImage"), attrs, inputs...)
	if status.CodeOf(err) == status.InvalidArgument {
		return "refused", err
	} else if err != nil {
		return "", err
	}
	var result []byte
	switch out := outputs[0]; out.DType() {
	case dense.String:
		result = []byte(dense.Data[string](out)[0])
	case dense.Uint16:
		result = op.Must(binary.Append(nil, binary.LittleEndian, dense.Data[uint16](out)))
	default:
		result = out.Bytes()
	}
	return fmt.Sprintf("%v %08x", outputs[0].Shape(), crc32.ChecksumIEEE(result)), nil
}
