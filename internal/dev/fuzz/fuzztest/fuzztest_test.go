package fuzztest

import (
	"encoding/binary"
	"errors"
	"fmt"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/op"
)

func TestEditsMostlyGiveOtherWellFormedMessages(t *testing.T) {
	var def tfpb.GraphDef
	op.Must(0, tfpb.UnmarshalText([]byte(`node {name: "x" op: "Placeholder" attr {key: "dtype" value {type: 1}}}
		node {name: "y" op: "Neg" input: "x" attr {key: "T" value {type: 2}}}`), &def))
	file, distinct := &field{contents: op.Must(proto.Marshal(&def))}, map[string]bool{}
	if got := edit(file, nil); string(got) != string(file.contents) {
		t.Errorf("no edits gave %q", got)
	}
	for seed := range uint64(200) {
		data := edit(file, binary.LittleEndian.AppendUint64(nil, seed*0x9e3779b97f4a7c15))
		if proto.Unmarshal(data, &def) == nil {
			distinct[string(data)] = true
		}
	}
	if len(distinct) < 120 {
		t.Errorf("200 scripts gave only %d graphs", len(distinct))
	}
}

func TestBugsAreFoundUnderOtherErrors(t *testing.T) {
	bug, refusal := status.Recovered("boom"), status.Invalidf("no")
	for err, want := range map[error]bool{
		nil: false, refusal: false, bug: true, errors.Join(refusal, Wrong("1 is not 2")): true,
		status.Invalidf("reading: %w", Wrong("1 is not 2")): true, fmt.Errorf("quoted: %s", bug.Error()): true,
	} {
		if IsBug(err) != want {
			t.Errorf("%v is a bug: got %t", err, !want)
		}
	}
}
