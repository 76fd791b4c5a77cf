package session_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/model/modeltest"
	"github.com/runnel-ml/runnel/session"
)

type names = []string

func add(g *session.Graph, name, op string, attrs runnel.Attrs, inputs ...string) string {
	return must(g.Add(session.Def{Name: name, Op: op, Attrs: attrs, Inputs: inputs})).Name()
}

func constant(g *session.Graph, value any) string { return must(g.Const("", runnel.FromValue(value))) }

func expect(t *testing.T, s *session.Session, want string, feeds runnel.Named, fetches ...string) {
	t.Helper()
	if got, err := s.Run(t.Context(), feeds, fetches); err != nil || fmt.Sprint(got) != "["+want+"]" {
		t.Errorf("%v: got %v, %v; want %s", fetches, got, err, want)
	}
}

func number(x float32) *runnel.Tensor { return runnel.Scalar(x) }

func TestImportOptions(t *testing.T) {
	g := graphOf([]byte(square))
	s, x := session.New(g), runnel.Named{"x": number(2)}
	added := must(g.Import([]byte(square), session.ImportPrefix("again"), session.MapInput("x:0", "y"),
		session.ImportAfter("x")))
	if got := fmt.Sprint(added); got != "[again/x = Placeholder(^x) again/y = Square(y, ^x)]" {
		t.Errorf("imported %s", got)
	}
	must(g.Import([]byte(square), session.UniqueNames(), session.DefaultDevice("/GPU:7")))
	expect(t, s, "4 16", x, "y", "again/y:0")
	expect(t, s, "25", runnel.Named{"y:0": number(5)}, "again/y")
	expect(t, s, "9", runnel.Named{"x_1": number(3)}, "y_1")

	whole := constant(g, int32(1))
	for mention, options := range map[string][]session.ImportOption{
		`already has a node named "x"`: nil,
		"a float32, to":                {session.ImportPrefix("p"), session.MapInput("x", whole)},
		`"nowhere:0"`:                  {session.ImportPrefix("p"), session.MapInput("nowhere", "x")},
		"control input":                {session.ImportPrefix("p"), session.MapInput("^x", "x")},
		`uses "absent"`:                {session.ImportPrefix("p"), session.ImportAfter("absent")},
	} {
		checkError(t, failure(g.Import([]byte(square), options...)), runnel.InvalidArgument, mention)
	}
	if n := len(g.Nodes()); n != 7 {
		t.Errorf("failed imports left %d nodes", n)
	}
}

func TestTwoCopiesOfALoop(t *testing.T) {
	g, r := graphOf(graphDef("lowered")), runsOf("lowered")[2]
	must(g.Import(graphDef("lowered"), session.ImportPrefix("b"), session.MapInput("import/x", r.Fetches[0]),
		session.MapInput("import/i", "import/i")))
	feeds := runnel.Named{"import/x": runnel.FromSlice([]float32{1, 2}), "import/i": runnel.Scalar[int32](1)}
	expect(t, session.New(g), "[4 7] [13 22]", feeds, r.Fetches[0], "b/"+r.Fetches[0])
}

func TestInspect(t *testing.T) {
	g := graphOf(graphDef("saver"))
	n := g.Node("v/Assign:0")
	got := fmt.Sprintln(n.Op(), n.Inputs(), g.Node("init").After(), must(n.Attrs())["T"], must(n.Outputs()),
		must(g.Spec("v/read")), g.Initializers(), g.Node("w") == nil)
	if want := "Assign [v:0 v/initial_value:0] [v/Assign] float32 [float32[2]] float32[2] [init] true\n"; got != want {
		t.Errorf("got  %swant %s", got, want)
	}
	checkError(t, failure(g.Spec("v:1")), runnel.OutOfRange)
	checkError(t, failure(g.Spec("w")), runnel.NotFound)
	for mention, def := range map[string]session.Def{
		"already has": {Name: "v", Op: "NoOp"},
		"cannot be":   {Name: "a:b", Op: "NoOp"},
		"int32":       {Op: "AddV2", Inputs: names{"v", constant(g, int32(1))}},
		"[3]":         {Op: "AddV2", Inputs: names{"v", constant(g, []float32{1, 2, 3})}},
		"novelty":     {Op: "NoOp", Attrs: runnel.Attrs{"novelty": 1}},
	} {
		checkError(t, failure(g.Add(def)), runnel.InvalidArgument, mention)
	}
}

func TestExtendKeepsStateAndSessionsShareNone(t *testing.T) {
	g := graphOf(graphDef("saver"))
	s := session.New(g)
	checkError(t, failure(s.Run(t.Context(), nil, names{"v"})), runnel.FailedPrecondition, `"v"`, `["init"]`)
	must(s.Run(t.Context(), nil, nil, "init"))
	expect(t, s, "[1 2]", nil, "v/read")
	expect(t, s, "[2 3] [2 3]", nil, "v/read", "step")
	checkError(t, failure(s.Run(t.Context(), nil, names{"y"})), runnel.NotFound, `"y"`)
	must(0, s.Extend([]byte(`node { name: "y" op: "Neg" input: "v/read" attr { key: "T" value { type: DT_FLOAT } } }`)))
	expect(t, s, "[-2 -3] [2 3]", nil, "y", "v/read")
	expect(t, s, "-7", runnel.Named{"v": number(7)}, "y")
	checkError(t, failure(s.Run(t.Context(), runnel.Named{"v": number(7)}, names{"step"})), runnel.InvalidArgument, "fed")
	checkError(t, failure(session.New(g).Run(t.Context(), nil, names{"v"})), runnel.FailedPrecondition)

	var running sync.WaitGroup
	for range 8 {
		running.Go(func() {
			for range 20 { // more sets of fetches than are kept
				must(s.Run(t.Context(), nil, names{add(g, "", "Neg", nil, "v")}, "step"))
			}
		})
	}
	running.Wait()
	expect(t, s, "[162 163]", nil, "v/read")
	must(0, s.Close())
	checkError(t, failure(s.Run(t.Context(), nil, names{"v"})), runnel.FailedPrecondition, "closed")
}

func TestSeededDrawsBelongToTheSession(t *testing.T) {
	g := session.NewGraph()
	add(g, "draw", "RandomUniform", runnel.Attrs{"dtype": runnel.Float32, "seed": 1}, constant(g, []int32{2}))
	add(g, "same", "Identity", nil, "draw")
	a, b := session.New(g), session.New(g)
	first, second := must(a.Run(t.Context(), nil, names{"draw"}))[0], must(a.Run(t.Context(), nil, names{"same"}))[0]
	if first.String() == second.String() {
		t.Errorf("two runs both drew %v", first)
	}
	expect(t, b, first.String(), nil, "same")
	expect(t, b, second.String(), nil, "same")
}

func TestTablesNameTheirInitializer(t *testing.T) {
	for _, version := range []string{"", "V2"} {
		g := session.NewGraph()
		table := add(g, "table", "HashTable"+version, runnel.Attrs{"key_dtype": runnel.String, "value_dtype": runnel.Int64})
		fill := add(g, "", "InitializeTable"+version, nil, table, constant(g, names{"a", "b"}), constant(g, []int{4, 5}))
		must(g.Add(session.Def{Name: "init_all_tables", Op: "NoOp", After: names{fill}}))
		add(g, "ids", "LookupTableFind"+version, nil, table, constant(g, names{"b", "z"}), constant(g, -1))
		s := session.New(g)
		checkError(t, failure(s.Run(t.Context(), nil, names{"ids"})), runnel.FailedPrecondition, `["init_all_tables"]`)
		must(s.Run(t.Context(), nil, nil, "init_all_tables"))
		expect(t, s, "[5 -1]", nil, "ids")
	}
}

func TestSaverReachesOnlyWhatIsGranted(t *testing.T) {
	g, dir := graphOf(graphDef("saver")), t.TempDir()
	run := func(s *session.Session, target, prefix string) error {
		return failure(s.Run(t.Context(), runnel.Named{"save/Const": runnel.Scalar(prefix)}, nil, target))
	}
	save := func(prefix string, options ...session.Option) error {
		s := session.New(g, options...)
		must(s.Run(t.Context(), nil, nil, "init"))
		must(s.Run(t.Context(), nil, nil, "step"))
		return run(s, "save/Identity", prefix)
	}
	inner := filepath.Join(dir, "inner")
	must(0, os.Mkdir(inner, 0o777))
	checkError(t, save("a"), runnel.PermissionDenied)
	checkError(t, save("a", session.WithFiles(runnel.ReadOnly(os.DirFS(inner)))), runnel.PermissionDenied)
	checkError(t, save("../a", session.WithFiles(runnel.ReadWrite(inner))), runnel.PermissionDenied)
	checkError(t, save(filepath.Join(dir, "a"), session.WithFiles(runnel.ReadWrite(inner))), runnel.PermissionDenied)
	if os.Symlink(dir, filepath.Join(inner, "link")) == nil &&
		save("link/a", session.WithFiles(runnel.ReadWrite(inner))) == nil {
		t.Error("a link led out of the folder")
	}
	if entries := must(os.ReadDir(dir)); len(entries) != 1 {
		t.Errorf("outside the folder there are %v", entries)
	}
	must(0, save("new/a", session.WithFiles(runnel.ReadWrite(inner))))
	must(0, save(filepath.Join(inner, "new", "b"), session.WithFiles(runnel.AllFiles())))
	if entries := must(os.ReadDir(filepath.Join(inner, "new"))); len(entries) != 4 {
		t.Errorf("two checkpoints left %v", entries)
	}
	for prefix, option := range map[string]session.Option{
		"new/b":                          session.WithFiles(runnel.ReadOnly(os.DirFS(inner))),
		filepath.Join(inner, "new", "a"): session.WithFiles(runnel.ReadWrite(inner)),
	} {
		s := session.New(g, option)
		must(0, run(s, "save/restore_all", prefix))
		expect(t, s, "[2 3]", nil, "v")
	}
}

func TestBadRuns(t *testing.T) {
	g, r := graphOf(graphDef("lowered")), runsOf("lowered")[2]
	must(g.Import([]byte(square + `node { name: "a" op: "Mystery" input: "y" }
		node { name: "b" op: "Riddle" input: "a" }`)))
	s, x := session.New(g), runnel.Named{"x": number(1)}
	try := func(feeds runnel.Named, fetches ...string) error { return failure(s.Run(t.Context(), feeds, fetches)) }
	checkError(t, try(nil, "y"), runnel.InvalidArgument, `"x"`, "must be fed")
	checkError(t, try(x), runnel.InvalidArgument, "fetch or target")
	checkError(t, try(x, "y:1"), runnel.InvalidArgument, "numbered 1")
	checkError(t, try(x, "b"), runnel.NotFound, "Mystery", "Riddle")
	checkError(t, try(runnel.Named{"x": runnel.Scalar(true)}, "y"), runnel.InvalidArgument, "float32", "bool")
	checkError(t, try(runnel.Named{"x": nil}, "y"), runnel.InvalidArgument)
	checkError(t, try(runnel.Named{"x": number(1), "x:0": number(2)}, "y"), runnel.InvalidArgument, "twice")
	for _, n := range g.Nodes() {
		if n.Op() == "LoopCond" {
			checkError(t, try(r.feeds(runnel.New().Scope(t.Context())), n.Name()), runnel.InvalidArgument, "inside the loop")
		}
	}
}

func TestAnEndlessLoopStopsAtItsDeadline(t *testing.T) {
	g, r := graphOf(graphDef("conds_in_loops")), runsOf("conds_in_loops")[1]
	s, feeds := session.New(g), r.feeds(runnel.New().Scope(t.Context()))
	must(s.Run(t.Context(), nil, nil, "init"))
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	endless := runnel.Named{"Placeholder": feeds["Placeholder:0"], "Placeholder_1": runnel.Scalar[int32](1<<31 - 1)}
	checkError(t, failure(s.Run(ctx, endless, r.Fetches)), runnel.DeadlineExceeded)
	must(s.Run(t.Context(), feeds, r.Fetches))
}

func TestDeadTensors(t *testing.T) {
	g := graphOf([]byte(square))
	add(g, "p", "Placeholder", runnel.Attrs{"dtype": runnel.Bool})
	add(g, "switch", "Switch", nil, "x", "p")
	add(g, "merge", "Merge", nil, add(g, "on", "Neg", nil, "switch:1"), "switch:0")
	s := session.New(g)
	on := runnel.Named{"x": number(2), "p": runnel.Scalar(true)}
	off := runnel.Named{"x": number(2), "p": runnel.Scalar(false)}
	expect(t, s, "-2 0", on, "merge", "merge:1")
	expect(t, s, "2 1", off, "merge", "merge:1")
	expect(t, s, "-2", on, "on")
	checkError(t, failure(s.Run(t.Context(), off, names{"on"})), runnel.InvalidArgument, "not taken")
	checkError(t, failure(g.Gradients(names{"merge"}, names{"x"})), runnel.NotFound, "Merge")
}

func TestOldPlaceholdersTakeAnyShape(t *testing.T) {
	const x = `node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
		attr { key: "shape" value { shape {} } } } versions { producer: %d }`
	vector := runnel.Named{"x": runnel.FromSlice([]float32{1})}
	expect(t, session.New(graphOf(graphOf(fmt.Appendf(nil, x, 21)).GraphDef())), "[1]", vector, "x")
	checkError(t, failure(session.New(graphOf(fmt.Appendf(nil, x, 22))).Run(t.Context(), vector, names{"x"})),
		runnel.InvalidArgument)
}

func TestMistakenFilesSayWhatTheyAre(t *testing.T) {
	model, good := modeltest.Files(t, "session"), graphDef("saver")
	load := func(name string, data []byte) error {
		return failure(session.Load(fstest.MapFS{name: {Data: data}}, name))
	}
	checkError(t, load("a.pb", model["saved_model.pb"].Data), runnel.InvalidArgument, "a.pb is a SavedModel")
	checkError(t, load("a.pb", []byte(modeltest.LFSPointer)), runnel.DataLoss, "LFS")
	checkError(t, load("a.pb", []byte("\x89HDF\r\n\x1a\n")), runnel.InvalidArgument, "HDF5")
	checkError(t, load("a.onnx", []byte("\x08\x07\x12\x07pytorch")), runnel.InvalidArgument, "ONNX")
	checkError(t, load("a.pb", good[:len(good)/2]), runnel.DataLoss, "a.pb is damaged")
	checkError(t, load("a.pb", nil), runnel.DataLoss, "empty")
	checkError(t, load("a.pbtxt", []byte(strings.TrimSuffix(square, "}"))), runnel.DataLoss, "a.pbtxt")
	checkError(t, load("a.meta", modeltest.Encode(t, modeltest.Decode(t, model).GetMetaGraphs()[0]).Data), runnel.OK)
	checkError(t, failure(session.Load(fstest.MapFS{}, "a.pb")), runnel.NotFound, "a.pb")
}
