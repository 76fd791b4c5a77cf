package main

import (
	"regexp"
	"strings"

	"github.com/runnel-ml/runnel/tools/asmgen/isa"
)

// A table is the value of a family's struct of kernels for one instruction set. Each kernel has its field's name.
type table struct{ fields, activations []string }

// Begin begins a kernel, and enters it in the table. T in its signature stands for the type of a lane.
func (g gen) Begin(name, signature string) {
	if g.Type != isa.Float32 {
		name += g.Type.String()
	}
	g.ISA.Begin(name, regexp.MustCompile(`\bT\b`).ReplaceAllString(signature, g.Type.Go()))
	g.table.enter(name, g.Suffix)
}

func (t *table) enter(name, suffix string) { t.fields = append(t.fields, name+": "+name+suffix) }

// enterActivations moves the kernels that emit enters to the array of activations.
func (t *table) enterActivations(emit func()) {
	before := len(t.fields)
	emit()
	for _, entry := range t.fields[before:] {
		t.activations = append(t.activations, "Kind"+strings.ToUpper(entry[:1])+entry[1:])
	}
	t.fields = t.fields[:before]
}

// String returns the fields as Go.
func (t *table) String() string {
	text := strings.Join(t.fields, ",\n") + ","
	if len(t.activations) > 0 {
		text += "\nactivations: [...]strided{\n" + strings.Join(t.activations, ",\n") + ",\n},"
	}
	return text
}
