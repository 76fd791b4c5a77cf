package savedmodel_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/model/modeltest"
	"github.com/runnel-ml/runnel/savedmodel"
)

const noteFile = "assets/note.txt"

func put(path, contents string) {
	must(0, os.MkdirAll(filepath.Dir(path), 0o777))
	must(0, os.WriteFile(path, []byte(contents), 0o666))
}

func link(target, path string) {
	must(0, os.MkdirAll(filepath.Dir(path), 0o777))
	must(0, os.RemoveAll(path))
	must(0, os.Symlink(target, path))
}

// inNewFolder changes to an empty folder, on a system that has links and can swap folders.
func inNewFolder(t *testing.T) {
	if runtime.GOOS != "linux" && runtime.GOOS != "darwin" {
		t.Skip("folders cannot be replaced here")
	}
	t.Chdir(t.TempDir())
}

// noteIn returns what the model that reads its asset answers, or the error.
func noteIn(t *testing.T, fsys fs.FS) string {
	model, err := savedmodel.Load(t.Context(), fsys)
	if err != nil {
		return err.Error()
	}
	return noteOf(t, model)
}

func noteOf(t *testing.T, model *savedmodel.Model) string {
	out, err := model.Run(t.Context(), nil)
	if err != nil {
		return err.Error()
	}
	return must(runnel.Item[string](out["text"]))
}

// numbered returns a model that has a number both in its graph and in its variable.
func numbered(s *runnel.Scope, number int) savedmodel.Module {
	v := runnel.NewVariable(s, runnel.Scalar(number))
	return savedmodel.Module{Signatures: map[string]savedmodel.Function{"parts": {
		Body: func(s *runnel.Scope, _ runnel.Named) runnel.Named {
			return runnel.Named{"variable": v.Read(s), "graph": runnel.Scalar(number)}
		},
	}}}
}

// hooked calls a function before each file is opened.
type hooked struct {
	fs.FS
	before func()
}

func (h hooked) Open(name string) (fs.File, error) {
	h.before()
	return h.FS.Open(name)
}

func TestASaveAtAnyPointOfALoadMixesNothing(t *testing.T) {
	inNewFolder(t)
	s := runnel.New().Scope(t.Context())
	for at, opens := 1, 1; at <= opens; at++ {
		must(0, savedmodel.Save(s, "model", numbered(s, 1)))
		opens = 0
		model := must(savedmodel.Load(t.Context(), hooked{os.DirFS("model"), func() {
			if opens++; opens == at {
				must(0, savedmodel.Save(s, "model", numbered(s, 2)))
			}
		}}))
		if out := must(model.Run(t.Context(), nil)); out["graph"].String() != out["variable"].String() {
			t.Errorf("a save before open %d gave %v", at, out)
		}
	}
}

func TestSavesAtOnceAllSucceed(t *testing.T) {
	inNewFolder(t)
	s := runnel.New().Scope(t.Context())
	var group sync.WaitGroup
	for number := range 6 {
		group.Go(func() {
			if err := savedmodel.Save(s, "model", numbered(s, number)); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	out := must(must(savedmodel.Load(t.Context(), os.DirFS("model"))).Run(t.Context(), nil))
	if left := must(os.ReadDir(".")); out["graph"].String() != out["variable"].String() || len(left) != 1 {
		t.Errorf("the model gives %v, and the files are %v", out, left)
	}
}

func TestAModelOutlastsItsFolder(t *testing.T) {
	s, files := runnel.New().Scope(t.Context()), modeltest.Files(t, "note")
	inNewFolder(t)
	must(0, os.CopyFS("model", files))
	put("model/assets.extra/warmup", "ours")
	model := must(savedmodel.Load(t.Context(), os.DirFS("model")))
	must(0, os.RemoveAll("model"))
	saveAndLoad(t, s, "after removal", model)
	must(0, os.CopyFS("model", files))
	put("model/"+noteFile, "other")
	second := must(savedmodel.Load(t.Context(), os.DirFS("model")))
	got := fmt.Sprint([]string{
		noteOf(t, model), noteIn(t, os.DirFS("after removal")), noteOf(t, saveAndLoad(t, s, "after replacement", model)),
		string(must(os.ReadFile("after removal/assets.extra/warmup"))), noteOf(t, second),
	})
	if want := "[first first first ours other]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	put("model/"+noteFile, "written in place")
	if got := noteOf(t, second); !strings.Contains(got, `"assets/note.txt" has changed`) {
		t.Errorf("an overwritten asset gave %s", got)
	}
	checkError(t, savedmodel.Save(s, "mixed", second), runnel.FailedPrecondition, noteFile)
}

func TestSaveKeepsWhatAUserPutInTheModel(t *testing.T) {
	s, files := runnel.New().Scope(t.Context()), modeltest.Files(t, "note")
	inNewFolder(t)
	must(0, os.CopyFS("model", files))
	put("outside", "outside")
	link("../../outside", "model/assets.extra/link")
	names := []string{"assets.extra/deep/warmup", "assets/labels.txt", "variables/README"}
	for _, name := range names {
		put("model/"+name, "old")
	}
	model := must(savedmodel.Load(t.Context(), os.DirFS("model")))
	check := func(dir, want string) {
		t.Helper()
		for _, name := range names {
			if got, err := os.ReadFile(dir + "/" + name); string(got) != want {
				t.Errorf("%s in %s holds %q (%v), want %q", name, dir, got, err, want)
			}
		}
	}
	for _, text := range []string{"edited", "edited again"} {
		for _, name := range names {
			put("model/"+name, text)
		}
		must(0, savedmodel.Save(s, "model", model))
		check("model", text)
	}
	checkError(t, savedmodel.Save(s, "copy", model), runnel.PermissionDenied, "assets.extra/link")
	must(0, os.Rename("model/assets.extra/link", "link"))
	must(0, savedmodel.Save(s, "copy", model))
	check("copy", "edited again")

	must(0, os.Rename("link", "model/assets.extra/link"))
	must(0, savedmodel.Save(s, "model", numbered(s, 1)))
	check("model", "edited again")
	if _, err := os.Stat("model/" + noteFile); err == nil || must(os.Readlink("model/assets.extra/link")) != "../../outside" {
		t.Error("the old model's own asset was kept, or the link was not")
	}
}

func TestAModelOfManyAssetsCanBeSavedOverItselfAgain(t *testing.T) {
	s, files := runnel.New().Scope(t.Context()), modeltest.Files(t, "note")
	inNewFolder(t)
	delete(files, noteFile)
	must(0, os.CopyFS("model", files))
	for i := range 50 { // more than a model holds open
		put(fmt.Sprint("model/", noteFile, "/", i), fmt.Sprint(i))
	}
	model := must(savedmodel.Load(t.Context(), os.DirFS("model")))
	for _, dir := range []string{"model", "model", "copy"} {
		if err := savedmodel.Save(s, dir, model); err != nil {
			t.Fatal(err)
		}
	}
	put("model/"+noteFile+"/9", "edited")
	if got := string(must(os.ReadFile("copy/" + noteFile + "/9"))); got != "9" {
		t.Errorf("the copy has %q", got)
	}
}

func TestAStubIsNoAsset(t *testing.T) {
	for model, asset := range map[string]string{"note": noteFile, "vocabulary": "assets/words.txt"} {
		for contents, mention := range map[string]string{
			modeltest.LFSPointer:                      "LFS pointer",
			"<!DOCTYPE html>\n<title>Sign in":         "web page",
			"<html>\r\n<body>404</body>\r\n</html>\n": "web page",
			"<html lang=\"en\">\n<title>Sign in":      "web page",
			"<html><head>\n<title>Sign in":            "web page",
			"<html_start>\nword\n":                    "",
			"<html\nword\n":                           "",
			"<html>\t7\r\nword\t8\r\n":                "",
			"<html>\n</html>\n<p>\n":                  "",
		} {
			files := modeltest.Files(t, model)
			files[asset].Data = []byte(contents)
			if _, err := savedmodel.Load(t.Context(), files); mention == "" {
				checkError(t, err, runnel.OK)
			} else {
				checkError(t, err, runnel.DataLoss, asset, mention)
			}
		}
	}
}

func TestLinksStayInTheModelOrItsStore(t *testing.T) {
	files := modeltest.Files(t, "note")
	inNewFolder(t)
	here := must(os.Getwd())
	put("secret", "SECRET")
	put("private/note.txt", "SECRET")
	put("private/"+strings.Repeat("0", 64), "SECRET")
	for dir, place := range map[string]func(i int, name string) string{
		"inside":             func(_ int, name string) string { return "inside/..data/" + name },
		"hub/snapshots/main": func(i int, _ string) string { return fmt.Sprintf("hub/blobs/%064x", i) },
		"dvc/model":          func(i int, _ string) string { return fmt.Sprintf("dvc/cache/%02x/%030x", i, i) },
		"runfiles":           func(_ int, name string) string { return "source/" + name },
	} {
		i := 0
		for name, file := range files {
			if i++; !file.Mode.IsDir() {
				put(place(i, name), string(file.Data))
				link(filepath.Join(here, place(i, name)), dir+"/"+name)
			}
		}
		views := []fs.FS{os.DirFS(dir), must(fs.Sub(os.DirFS("."), dir))}
		check := func(want string) {
			t.Helper()
			for _, fsys := range views {
				if got := noteIn(t, fsys); !strings.Contains(got, want) {
					t.Errorf("%s as a %T gave %s, want %s", dir, fsys, got, want)
				}
			}
		}
		check("first")
		for _, secret := range []string{"secret", "private/" + strings.Repeat("0", 64)} {
			link(filepath.Join(here, secret), dir+"/"+noteFile)
			check("leads out")
			link(must(filepath.Rel(dir+"/assets", secret)), dir+"/"+noteFile)
			check("leads out")
		}
		link(filepath.Join(here, "private"), dir+"/assets")
		check("leads out")
	}
}
