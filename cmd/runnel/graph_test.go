package main

import (
	"os"
	"path/filepath"
	"testing"
)

func TestGraphDefs(t *testing.T) {
	const (
		float  = ` attr { key: "T" value { type: DT_FLOAT } } }`
		dtype  = ` attr { key: "dtype" value { type: DT_FLOAT } } }`
		frozen = `node { name: "x" op: "Placeholder"` + dtype + `node { name: "h" op: "Square" input: "x"` + float +
			`node { name: "y" op: "Neg" input: "h"` + float
		variable = `node { name: "v" op: "Variable" attr { key: "shape" value { shape {} } }` + dtype +
			`node { name: "one" op: "Const" attr { key: "value" value { tensor { dtype: DT_FLOAT float_val: 1 } } }` + dtype +
			`node { name: "v/Assign" op: "Assign" input: ["v", "one"]` + float +
			`node { name: "init" op: "NoOp" input: "^v/Assign" } node { name: "odd" op: "Mystery" input: "v" }`
	)
	dir := workspace(t)
	must(0, os.WriteFile(filepath.Join(dir, "frozen.pbtxt"), []byte(frozen), 0o666))
	must(0, os.WriteFile(filepath.Join(dir, "more.pbtxt"), []byte(frozen+variable), 0o666))
	expect(t, dir, "show frozen.pbtxt", 0, "input x float32", "output y float32", "missing ops: none")
	expect(t, dir, "show more.pbtxt", 0, "output odd ?", `--init: ["init"]`, "Mystery")
	expect(t, dir, "show frozen.pbtxt --optimized", 0, "Square")
	expect(t, dir, "run frozen.pbtxt -i three.json", 0, "y float32[] -9")
	expect(t, dir, "run frozen.pbtxt -i x:0=three.json --fetch h:0,y", 0, "h:0 float32[] 9")
	expect(t, dir, "run frozen.pbtxt -i three.json --feed h", 0, "y float32[] -3")
	expect(t, dir, "run more.pbtxt --fetch v --init init", 0, "v float32[] 1")
	expect(t, dir, "run models/session --fetch w/part_1/Read/ReadVariableOp", 0, "[1 2]")
	expect(t, dir, "run more.pbtxt --fetch v", exitFailure, `["init"]`)
	expect(t, dir, "run frozen.pbtxt --fetch z", exitFailure, `no node named "z"`)
	expect(t, dir, "run absent.pb", exitFailure, "absent.pb")
	expect(t, dir, "run more.pbtxt", exitUsage, "--fetch", `["y" "odd"]`)
	expect(t, dir, "run frozen.pbtxt -s serve", exitUsage, "--signature")
}
