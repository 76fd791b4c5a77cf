package main

import "strings"

// A table is the value of package vec's type kernels for one instruction set. Each kernel has its field's name.
type table struct{ fields, activations []string }

// Begin begins a kernel, and enters it in the table.
func (g gen) Begin(name, signature string) {
	g.ISA.Begin(name, signature)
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
	return strings.Join(t.fields, ",\n") + ",\nactivations: [...]strided{\n" + strings.Join(t.activations, ",\n") + ",\n},"
}
