package optest

import (
	"errors"
	"strings"
	"testing"

	_ "github.com/runnel-ml/runnel/internal/kernels"
)

func TestOnlyAssertedValuesCount(t *testing.T) {
	const variable = "VarHandleOp dtype=int32 shape=[] -> v\nAssignVariableOp v 1\n"
	for _, c := range []struct{ text, op, want string }{
		{"Neg [1 2] -> [-1 -2]", "Neg", ""},
		{"Neg [1 2]\n  -> [-1 -2] # a comment", "Neg", ""},
		{"Neg [1 2] -> [-1 2]", "Neg", "values.txt:1: Neg: output 0 is int32[2] [-1 -2], want int32[2] [-1 2]"},
		{"Neg 0.0 -> 0.0", "Neg", "output 0"},
		{"Neg 1e-30 -> -2e-30", "Neg", "output 0"},
		{"Neg 1 -> int64:-1", "Neg", "output 0"},
		{"Neg,Abs -1 -> 1\nNeg,Abs 1 -> -1", "Abs", "values.txt:2: Abs"},
		{"Neg [1 2]", "Neg", "ends too soon"},
		{"Neg x -> 1", "Neg", "nothing is named x"},
		{"Abs 1 -> 1", "Neg", "asserts the values of Neg"},
		{"Neg 1 -> _", "Neg", "asserts the values of Neg"},
		{`Div 1 0 -> fails "by zero"`, "Div", "asserts the values of Div"},
		{`Div 1 0 -> fails "overflow"`, "Div", `want an error with "overflow"`},
		{`Div 1 1 -> fails "by zero"`, "Div", `want an error with "by zero"`},
		{"Div 1 0 -> fails", "Div", "ends too soon"},
		{variable, "AssignVariableOp", "asserts the values of AssignVariableOp"},
		{variable + "ReadVariableOp v dtype=int32 -> 1", "AssignVariableOp", ""},
	} {
		asserted, errs := runValues(t, valuesFile, c.text)
		err := errors.Join(append(errs, checkAsserted([]string{c.op}, asserted)...)...)
		if (err == nil) != (c.want == "") || (err != nil && !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%q: got %v, want %q", c.text, err, c.want)
		}
	}
}
