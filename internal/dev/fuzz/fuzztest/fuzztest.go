// Package fuzztest turns readers and examples of what they read into a fuzzer, and judges what the readers do.
//
// Go's fuzzer changes bytes, which nearly always breaks the lengths in a protocol buffer before anything behind them is
// reached. So an input here is the number of an example, and then either bytes to read in the example's place or a list
// of edits to it that leave it well formed.
package fuzztest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"math/rand/v2"
	"runtime/metrics"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/status"
)

// Reader reads data, uses what it has read, and returns all the errors that it met. It reports a wrong result as an
// INTERNAL error. It must stop soon after ctx ends, since data may be a program that never does.
type Reader func(ctx context.Context, data []byte) error

// Target is the readers of one fuzzer, with their examples.
type Target struct{ examples []example }

type example struct {
	name string
	read Reader
	file *field
}

// Add adds a reader, and examples that it must read without an error.
func (t *Target) Add(name string, read Reader, examples ...[]byte) {
	for _, data := range examples {
		t.examples = append(t.examples, example{name, read, &field{contents: data}})
	}
}

// AddText is Add for examples that are strings.
func (t *Target) AddText(name string, read Reader, examples ...string) {
	for _, text := range examples {
		t.Add(name, read, []byte(text))
	}
}

const (
	headerSize = 3    // two bytes choose the example, and the third is verbatim or anything else
	verbatim   = 0xa5 // the rest of the input is the data
	maxCopied  = 4 << 10

	editSize = 4 // the seed of one edit
	maxEdits = 8

	patience      = 50 * time.Millisecond
	maxTensor     = 1 << 20
	maxAllocation = 256 << 20 // in all, while one input is read
)

var edits = flag.Int("edits", 0, "how many seeded edits each fuzzer tries, in place of its usual few")

// Fuzz runs the fuzzer. Without the -fuzz flag, that reads each example, and then as many seeded edits as asked for.
func (t *Target) Fuzz(f *testing.F, edited int) {
	limit.TensorBytes.Set(maxTensor)
	defer limit.TensorBytes.Set(0)
	input := func(i int, mode byte, rest []byte) []byte {
		return append([]byte{byte(i), byte(i >> 8), mode}, rest...)
	}
	for i, e := range t.examples {
		if f.Add(input(i, 0, nil)); len(e.file.contents) <= maxCopied {
			f.Add(input(i, verbatim, e.file.contents))
		}
	}
	random := rand.New(rand.NewPCG(1, 1))
	for i := range cmp.Or(*edits, edited) {
		f.Add(input(i%len(t.examples), 0, binary.LittleEndian.AppendUint64(nil, random.Uint64())[:editSize<<(i%2)]))
	}
	f.Fuzz(func(test *testing.T, input []byte) {
		if len(input) < headerSize {
			return
		}
		e, data := t.examples[int(binary.LittleEndian.Uint16(input))%len(t.examples)], input[headerSize:]
		intact := input[2] != verbatim && len(data) == 0
		if input[2] != verbatim {
			data = edit(e.file, data)
		}
		e.try(test, slices.Clone(data), intact)
	})
}

func (e example) try(t *testing.T, data []byte, intact bool) {
	wait := patience
	if intact {
		wait = time.Hour
	}
	ctx, cancel := context.WithTimeout(t.Context(), wait)
	defer cancel()
	before := Allocated()
	err := e.read(ctx, data[:len(data):len(data)])
	switch used := Allocated() - before; {
	case IsBug(err), intact && err != nil:
		t.Fatalf("%s: %.2000v\ndata: %.2000q", e.name, err, data)
	case used > maxAllocation && ctx.Err() == nil:
		t.Fatalf("%s: %d bytes took %d to read (%v)\ndata: %.2000q", e.name, len(data), used, err, data)
	case testing.Verbose():
		t.Logf("ok: %s: %.300v", e.name, err)
	}
}

// Allocated returns the number of bytes that the process has allocated so far.
func Allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// IsBug reports whether err is or wraps an INTERNAL error, or quotes a panic under another code.
func IsBug(err error) bool {
	if err == nil {
		return false
	}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return slices.ContainsFunc(joined.Unwrap(), IsBug)
	}
	return status.CodeOf(err) == status.Internal || strings.Contains(err.Error(), "panic: ") ||
		IsBug(errors.Unwrap(err))
}

// Wrong returns the error with which a Reader reports a wrong result.
func Wrong(format string, args ...any) error { return status.Errorf(status.Internal, format, args...) }

// Sound checks that tensors hold as many elements as their shapes say, and that their bools are 0 or 1.
func Sound(tensors ...dense.Tensor) error {
	for _, t := range tensors {
		n, err := dense.CheckShape(t.DType(), t.Shape())
		switch {
		case err != nil || n != t.Len():
			return Wrong("%s has %d elements (%v)", t.Type(), t.Len(), err)
		case t.DType() == dense.Bool && len(bytes.Trim(t.Bytes(), "\x00\x01")) > 0:
			return Wrong("%s has the bytes %v", t.Type(), t.Bytes())
		}
	}
	return nil
}
