package main

import (
	"strings"
	"testing"
)

func TestPageSaysWhatEachOpHas(t *testing.T) {
	text := page()
	for _, row := range []string{
		"| Identity | `T`: any | yes |", "| Relu6 | `T`: floats integers | yes |", "| LogicalAnd | fixed | none |",
		"| GRUBlockCell | `T`: float32 | no |", "| ApplyAdam | ResourceApplyAdam |", "| RefEnter | While |",
	} {
		if !strings.Contains(text, row) {
			t.Errorf("the page lacks the row %s", row)
		}
	}
	if i := strings.Index(text, ":  |"); i >= 0 {
		t.Errorf("an op has no dtype: %s", text[strings.LastIndexByte(text[:i], '\n'):i])
	}
}
