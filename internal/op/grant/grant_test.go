package grant

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/runnel-ml/runnel/internal/op"
)

func TestNoGrantFollowsALinkOut(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{"secret", "cache/blobs/0", "cache/snapshots/main/own"} {
		if err := (All{}).WriteFile(name, []byte(name)); err != nil {
			t.Fatal(err)
		}
	}
	const dir = "cache/snapshots/main"
	for name, target := range map[string]string{
		"near": "own", "cached": "../../blobs/0", "out": "../../../secret", "up": "../../..",
	} {
		if err := os.Symlink(target, filepath.Join(dir, name)); err != nil {
			t.Skip(err)
		}
	}
	readOnly := Read{Confine(os.DirFS(dir))}
	for _, files := range []op.Files{readOnly, Folder(dir), Both(readOnly, Folder(dir))} {
		for _, name := range []string{"out", "up/secret", "../../../secret"} {
			if text, err := fs.ReadFile(files, name); err == nil || files.WriteFile(name, nil) == nil {
				t.Errorf("a %T reached %s, which holds %q", files, name, text)
			}
		}
		if _, err := fs.ReadFile(files, "near"); err != nil {
			t.Errorf("a %T gave %v", files, err)
		}
		if names, _ := fs.Glob(files, "up/*"); len(names) > 0 {
			t.Errorf("a %T listed %q", files, names)
		}
	}
	if text, err := fs.ReadFile(readOnly, "cached"); string(text) != "cache/blobs/0" {
		t.Errorf("a file of the cache holds %q (%v)", text, err)
	}
}
