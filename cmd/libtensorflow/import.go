//go:build cgo && linux

package main

// #include "abi.h"
import "C"

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef"
	"github.com/runnel-ml/runnel/session"
)

// controlIndex is the index by which TensorFlow means a node's control output.
const controlIndex = -1

// port names an output in a GraphDef that is being imported.
type port struct {
	node  string
	index int32
}

func (p port) String() string {
	if p.index == controlIndex {
		return "^" + p.node
	}
	return p.node + ":" + strconv.Itoa(int(p.index))
}

type importOptions struct {
	prefix, device            string
	uniqueNames, uniquePrefix bool
	mappings                  map[port]C.TF_Output
	after                     []ref
	outputs                   []port
	operations                []string
}

// importResults is what an import was asked to return.
type importResults struct {
	outputs    []C.TF_Output
	operations []ref
	unused     []port           // mappings of tensors that the GraphDef does not have
	given      []unsafe.Pointer // the memory that C was handed
}

func (g *graphObject) hasPrefix(prefix string) bool {
	return slices.ContainsFunc(g.source().Nodes(), func(d *graphdef.NodeDef) bool {
		return d.Name == prefix || strings.HasPrefix(d.Name, prefix+"/")
	})
}

func (o *importOptions) prefixIn(g *graphObject) string {
	base := strings.TrimSuffix(o.prefix, "/")
	prefix := base
	for i := 1; o.uniquePrefix && base != "" && g.hasPrefix(prefix); i++ {
		prefix = base + "_" + strconv.Itoa(i)
	}
	return prefix
}

// inspect fails as TensorFlow does before it adds anything, and returns the file's nodes.
func (o *importOptions) inspect(g *graphObject, graphDef []byte) *graphdef.Source {
	file, err := graphdef.NewSource(graphDef, nil)
	if err != nil {
		invalid("the %d bytes are not a GraphDef: %w", len(graphDef), err)
	}
	for _, d := range file.Nodes() {
		if !g.source().HasFunction(d.Op) {
			must(file.Signature(d.Op))
		}
	}
	for _, p := range o.outputs {
		if _, mapped := o.mappings[p]; !mapped && !has(file, p) {
			invalid("the GraphDef has no output %q to return", p)
		}
	}
	for _, name := range o.operations {
		if !has(file, port{name, controlIndex}) {
			invalid("the GraphDef has no operation %q to return", name)
		}
	}
	return file
}

func has(file *graphdef.Source, p port) bool {
	d := file.Node(p.node)
	if d == nil || d.Name != p.node || p.index <= 0 {
		return d != nil && d.Name == p.node
	}
	_, err := file.DescribeTensor(p.String())
	return status.CodeOf(err) != status.OutOfRange
}

func importGraph(target ref, graphDef *C.TF_Buffer, options ref) *importResults {
	g, o, data, r := deref[graphObject](target), deref[importOptions](options), contents(graphDef), new(importResults)
	file := o.inspect(g, data)
	var how []session.ImportOption
	add := func(wanted bool, option session.ImportOption) {
		if wanted {
			how = append(how, option)
		}
	}
	add(o.prefix != "", session.ImportPrefix(o.prefixIn(g)))
	add(o.device != "", session.DefaultDevice(o.device))
	add(o.uniqueNames, session.UniqueNames())
	add(len(o.after) > 0, session.ImportAfter(xslices.Map(o.after, g.nodeName)...))
	for from, to := range o.mappings {
		if !has(file, from) {
			r.unused = append(r.unused, from)
		}
		add(has(file, from), session.MapInput(from.String(), port{g.nodeName(ref(to.oper)), int32(to.index)}.String()))
	}
	slices.SortFunc(r.unused, func(a, b port) int { return cmp.Compare(a.String(), b.String()) })
	renamed := map[string]string{}
	if len(data) > 0 {
		original := file.Nodes()
		for i, n := range must(g.Import(data, how...)) {
			renamed[original[i].Name] = n.Name()
		}
	}
	r.operations = xslices.Map(o.operations, func(name string) ref { return g.operation(renamed[name]).self })
	r.outputs = xslices.Map(o.outputs, func(p port) C.TF_Output {
		if to, mapped := o.mappings[p]; mapped {
			return to
		}
		return g.operation(renamed[p.node]).port(int(p.index))
	})
	return r
}

//export TF_GraphImportGraphDef
func TF_GraphImportGraphDef(g ref, graphDef *C.TF_Buffer, options ref, s *C.TF_Status) {
	defer report(s)
	importGraph(g, graphDef, options)
}

//export TF_GraphImportGraphDefWithResults
func TF_GraphImportGraphDefWithResults(g ref, graphDef *C.TF_Buffer, options ref, s *C.TF_Status) ref {
	defer report(s)
	return newRef(importGraph(g, graphDef, options))
}

//export TF_GraphImportGraphDefWithReturnOutputs
func TF_GraphImportGraphDefWithReturnOutputs(g ref, graphDef *C.TF_Buffer, options ref, results *C.TF_Output,
	count int32, s *C.TF_Status,
) {
	defer report(s)
	if wanted := len(deref[importOptions](options).outputs); wanted != len(array(results, count)) {
		invalid("the options return %d outputs, but there is room for %d", wanted, count)
	}
	deliver(importGraph(g, graphDef, options).outputs, results, count)
}

// give returns a copy of a list that lasts as long as r.
func give[T any](r *importResults, list []T) *T {
	first := export(list)
	r.given = append(r.given, unsafe.Pointer(first))
	return first
}

//export TF_ImportGraphDefResultsReturnOutputs
func TF_ImportGraphDefResultsReturnOutputs(results ref, count *int32, outputs **C.TF_Output) {
	defer contain()
	r := deref[importResults](results)
	*count, *outputs = int32(len(r.outputs)), give(r, r.outputs)
}

//export TF_ImportGraphDefResultsReturnOperations
func TF_ImportGraphDefResultsReturnOperations(results ref, count *int32, operations **ref) {
	defer contain()
	r := deref[importResults](results)
	*count, *operations = int32(len(r.operations)), give(r, r.operations)
}

//export TF_ImportGraphDefResultsMissingUnusedInputMappings
func TF_ImportGraphDefResultsMissingUnusedInputMappings(results ref, count *int32, names ***byte, indices **int32) {
	defer contain()
	r := deref[importResults](results)
	*count = int32(len(r.unused))
	*names = give(r, xslices.Map(r.unused, func(p port) *byte { return give(r, []byte(p.node+"\x00")) }))
	*indices = give(r, xslices.Map(r.unused, func(p port) int32 { return p.index }))
}

//export TF_DeleteImportGraphDefResults
func TF_DeleteImportGraphDefResults(results ref) {
	defer contain()
	if results == 0 {
		return
	}
	for _, memory := range take[importResults](results).given {
		C.free(memory)
	}
}

//export TF_NewImportGraphDefOptions
func TF_NewImportGraphDefOptions() ref {
	defer contain()
	return newRef(&importOptions{mappings: map[port]C.TF_Output{}})
}

//export TF_DeleteImportGraphDefOptions
func TF_DeleteImportGraphDefOptions(options ref) { discard[importOptions](options) }

//export TF_ImportGraphDefOptionsSetPrefix
func TF_ImportGraphDefOptionsSetPrefix(options ref, prefix *C.char) {
	defer contain()
	deref[importOptions](options).prefix = goString(prefix)
}

//export TF_ImportGraphDefOptionsSetDefaultDevice
func TF_ImportGraphDefOptionsSetDefaultDevice(options ref, name *C.char) {
	defer contain()
	deref[importOptions](options).device = goString(name)
}

//export TF_ImportGraphDefOptionsSetUniquifyNames
func TF_ImportGraphDefOptionsSetUniquifyNames(options ref, enable byte) {
	defer contain()
	deref[importOptions](options).uniqueNames = enable != 0
}

//export TF_ImportGraphDefOptionsSetUniquifyPrefix
func TF_ImportGraphDefOptionsSetUniquifyPrefix(options ref, enable byte) {
	defer contain()
	deref[importOptions](options).uniquePrefix = enable != 0
}

//export TF_ImportGraphDefOptionsAddInputMapping
func TF_ImportGraphDefOptionsAddInputMapping(options ref, name *C.char, index int32, to C.TF_Output) {
	defer contain()
	deref[importOptions](options).mappings[port{goString(name), index}] = to
}

//export TF_ImportGraphDefOptionsRemapControlDependency
func TF_ImportGraphDefOptionsRemapControlDependency(options ref, name *C.char, to ref) {
	control := C.TF_Output{oper: C.runnel_ref(to), index: controlIndex}
	TF_ImportGraphDefOptionsAddInputMapping(options, name, controlIndex, control)
}

//export TF_ImportGraphDefOptionsAddControlDependency
func TF_ImportGraphDefOptionsAddControlDependency(options, before ref) {
	defer contain()
	o := deref[importOptions](options)
	o.after = append(o.after, before)
}

//export TF_ImportGraphDefOptionsAddReturnOutput
func TF_ImportGraphDefOptionsAddReturnOutput(options ref, name *C.char, index int32) {
	defer contain()
	o := deref[importOptions](options)
	o.outputs = append(o.outputs, port{goString(name), index})
}

//export TF_ImportGraphDefOptionsNumReturnOutputs
func TF_ImportGraphDefOptionsNumReturnOutputs(options ref) int32 {
	defer contain()
	return int32(len(deref[importOptions](options).outputs))
}

//export TF_ImportGraphDefOptionsAddReturnOperation
func TF_ImportGraphDefOptionsAddReturnOperation(options ref, name *C.char) {
	defer contain()
	o := deref[importOptions](options)
	o.operations = append(o.operations, goString(name))
}

//export TF_ImportGraphDefOptionsNumReturnOperations
func TF_ImportGraphDefOptionsNumReturnOperations(options ref) int32 {
	defer contain()
	return int32(len(deref[importOptions](options).operations))
}
