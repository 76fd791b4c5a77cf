//go:build cgo && linux

package main

// #include "abi.h"
import "C"

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"unsafe"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/graphdef"
	"github.com/runnel-ml/runnel/internal/op"
)

// partialRuns holds the unfinished partial runs, by the strings that C has as their handles.
var partialRuns sync.Map

// partialRun is a run that is fed and fetched in steps. Each step is a run of its own, which is fed all that is known
// so far. That includes the outputs of stateful nodes, so that a random number is drawn once.
type partialRun struct {
	mu      sync.Mutex
	pending graphdef.Cut // what has not been fed or fetched yet
	known   runnel.Named
}

//export TF_SessionPRunSetup
func TF_SessionPRunSetup(sess ref, inputs *C.TF_Output, nin int32, outputs *C.TF_Output, nout int32, targets *ref,
	ntargets int32, handle **C.char, s *C.TF_Status,
) {
	defer report(s)
	*handle = nil
	g := deref[sessionObject](sess).graph
	p := &partialRun{known: runnel.Named{}, pending: graphdef.Cut{
		Feeds: xslices.Map(array(inputs, nin), g.tensorName), Fetches: xslices.Map(array(outputs, nout), g.tensorName),
		Targets: xslices.Map(array(targets, ntargets), g.nodeName),
	}}
	must(g.source().Needed(p.pending))
	name := "partial run " + strconv.FormatUint(rand.Uint64(), 36)
	partialRuns.Store(name, p)
	*handle = C.CString(name)
}

//export TF_DeletePRunHandle
func TF_DeletePRunHandle(handle *C.char) {
	defer contain()
	if p, ok := partialRuns.LoadAndDelete(goString(handle)); ok {
		releaseAll(p.(*partialRun).known)
	}
	C.free(unsafe.Pointer(handle))
}

// without returns pending less the given names, which it must hold.
func without(pending, names []string, verb string) []string {
	for _, name := range names {
		if !slices.Contains(pending, name) {
			invalid("%q was %s already, or was not named when the partial run was set up", name, verb)
		}
	}
	return slices.DeleteFunc(slices.Clone(pending), func(name string) bool { return slices.Contains(names, name) })
}

// effectsOf returns the values that stateful nodes make on the way to a cut.
func effectsOf(source *graphdef.Source, c graphdef.Cut) (tensors []string) {
	for _, d := range must(source.Needed(c)) {
		n := must(source.Describe(d))
		if !n.IsEffect() || slices.ContainsFunc(n.Sig.Outputs, func(arg op.Arg) bool { return arg.Ref }) {
			continue
		}
		for i, dtype := range n.OutTypes {
			if dtype != dense.Resource {
				tensors = append(tensors, port{d.Name, int32(i)}.String())
			}
		}
	}
	return tensors
}

//export TF_SessionPRun
func TF_SessionPRun(sess ref, handle *C.char, inputs *C.TF_Output, values **C.TF_Tensor, nin int32,
	outputs *C.TF_Output, results **C.TF_Tensor, nout int32, targets *ref, ntargets int32, s *C.TF_Status,
) {
	defer report(s)
	clear(array(results, nout))
	object := deref[sessionObject](sess)
	found, ok := partialRuns.Load(goString(handle))
	if !ok {
		invalid("there is no partial run %q", goString(handle))
	}
	p, g := found.(*partialRun), object.graph
	p.mu.Lock()
	defer p.mu.Unlock()
	step := graphdef.Cut{
		Fetches: xslices.Map(array(outputs, nout), g.tensorName), Targets: xslices.Map(array(targets, ntargets), g.nodeName),
	}
	unrun := without(p.pending.Targets, step.Targets, "run")
	unfetched := without(p.pending.Fetches, step.Fetches, "fetched")
	p.pending.Feeds = without(p.pending.Feeds, xslices.Map(array(inputs, nin), g.tensorName), "fed")
	object.feed(p.known, array(inputs, nin), array(values, nin))
	if len(unfetched)+len(p.pending.Feeds) == 0 {
		step.Targets, unrun = append(step.Targets, unrun...), nil
	}
	if len(step.Fetches)+len(step.Targets) == 0 {
		return
	}
	step.Feeds = slices.Collect(maps.Keys(p.known))
	names := append(step.Fetches, effectsOf(g.source(), step)...)
	fetched := object.run(object.scope, p.known, names, step.Targets)
	deliver(xslices.Map(fetched[:nout], exportResult), results, nout)
	for i, name := range names {
		p.known[name] = cmp.Or(p.known[name], fetched[i])
	}
	p.pending.Fetches, p.pending.Targets = unfetched, unrun
}
