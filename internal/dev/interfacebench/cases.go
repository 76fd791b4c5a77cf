package main

import (
	"context"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/checkpoint"
	"github.com/runnel-ml/runnel/savedmodel"
	"github.com/runnel-ml/runnel/session"
)

// graph is a file of twins.py, with the number of its feeds and of their elements.
type graph struct {
	name, file  string
	ports, size int
}

var graphs = []graph{
	{"tiny", "tiny.pb", 1, 4}, {"4MB", "tiny.pb", 1, 1 << 20}, {"100_feeds", "wide.pb", 100, 4}, {"deep", "deep.pb", 1, 4},
}

func (g graph) words(first string) []string {
	return []string{first, g.file, strconv.Itoa(g.ports), strconv.Itoa(g.size)}
}

func comparisons() (all []comparison) {
	add := func(name string, setup func() func(), words ...string) {
		all = append(all, comparison{name, median(setup), twin(words...)})
	}
	addC := func(name string, args ...string) {
		all = append(all, comparison{"c/" + name, inC("lib", args), inC(*tensorflow+"/lib", args)})
	}
	for _, file := range []string{"small.csv", "large.csv", "large.json"} {
		for output, flag := range map[string]string{"npz": "--output=out.npz", "json": "--json"} {
			add("run/"+file+"_to_"+output, func() func() {
				return func() { check(command("./runnel", "run", "tabular", "-i", file, "--batch=4096", flag).Run()) }
			}, "run", file, output)
		}
	}
	for _, kind := range []string{"add", "matmul", "tensor"} {
		for _, side := range []string{"4", "512"} {
			addC(kind+"_"+side, kind, side)
		}
	}
	for _, g := range graphs {
		addC("session_"+g.name, g.words("session")...)
		add("session/"+g.name, g.open, g.words("session")...)
		add("session/first_"+g.name, func() func() { return func() { g.open() } }, g.words("first_run")...)
	}
	for _, model := range []string{"many", "vast"} {
		for name, setup := range map[string]func(string) func(){
			"load": load, "save": save, "read_checkpoint": readCheckpoint, "write_checkpoint": writeCheckpoint,
		} {
			add("files/"+name+"_"+model, func() func() { return setup(model) }, name, model)
		}
	}
	slices.SortFunc(all, func(a, b comparison) int { return strings.Compare(a.name, b.name) })
	return all
}

func (g graph) open() func() {
	s, feeds := session.New(must(session.Load(os.DirFS("."), g.file))), runnel.Named{}
	var fetches []string
	for i := range g.ports {
		feeds["x"+strconv.Itoa(i)+":0"] = runnel.FromSlice(slices.Repeat([]float32{1}, g.size))
		fetches = append(fetches, "y"+strconv.Itoa(i)+":0")
	}
	run := func() {
		for _, t := range must(s.Run(context.Background(), feeds, fetches)) {
			t.Release() // as Python does
		}
	}
	run()
	return run
}

func load(model string) func() {
	return func() { check(must(savedmodel.Load(context.Background(), os.DirFS(model))).Close()) }
}

func save(model string) func() {
	m, s := must(savedmodel.Load(context.Background(), os.DirFS(model))), runnel.New().Scope(context.Background())
	return func() { check(savedmodel.Save(s, "ours", m)) }
}

func tensorsOf(model string) runnel.Named {
	r := must(checkpoint.Open(os.DirFS(model), "variables/variables"))
	return must(r.Read(context.Background(), r.Keys()...))
}

func readCheckpoint(model string) func() {
	return func() {
		for _, t := range tensorsOf(model) {
			t.Release()
		}
	}
}

func writeCheckpoint(model string) func() {
	tensors := tensorsOf(model)
	return func() { check(checkpoint.Save(context.Background(), "ours.ckpt/c", tensors)) }
}
