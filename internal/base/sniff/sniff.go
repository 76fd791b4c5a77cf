// Package sniff recognises the files that people hand to a loader by mistake, and says what to do about each.
package sniff

import (
	"bytes"
	"cmp"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/runnel-ml/runnel/internal/base/status"
)

// HeadSize is how much of a file the functions here look at.
const HeadSize = 64

// Name returns an INVALID_ARGUMENT error if no file of fsys could have the name, as when it is a path on the disk.
func Name(fsys fs.FS, name string) error {
	switch {
	case fsys == nil:
		return status.Invalidf("opening %s: the file system is nil", name)
	case !fs.ValidPath(name):
		return status.Invalidf(`%q is not a name within a file system, which has no leading "/", "./" or "../": `+
			"give its folder to os.DirFS, and the rest as the name", name)
	}
	return nil
}

// Head returns the first HeadSize bytes of a file, or as many as can be read.
func Head(fsys fs.FS, name string) []byte {
	f, err := fsys.Open(name)
	if err != nil {
		return nil
	}
	defer f.Close() //nolint:errcheck // only read
	head := make([]byte, HeadSize)
	n, _ := io.ReadFull(f, head)
	return head[:n]
}

// Stub returns a DATA_LOSS error if the file is what a failed download leaves in place of the real one, and else nil.
func Stub(name string, head []byte) error {
	text := bytes.ToLower(bytes.TrimSpace(head[:min(len(head), HeadSize)]))
	switch {
	case bytes.HasPrefix(text, []byte("version https://git-lfs")):
		return status.Errorf(status.DataLoss,
			"%s is a Git LFS pointer, not the file itself: fetch it with `git lfs install && git lfs pull`", name)
	case bytes.HasPrefix(text, []byte("<!doctype html")), bytes.HasPrefix(text, []byte("<html")):
		return status.Errorf(status.DataLoss, "%s is a web page, not the file itself: download the raw file", name)
	}
	return nil
}

// Asset is Stub for a file that may hold any text. A page may be meant if the name says so, and a vocabulary may start
// with a word such as <html>.
func Asset(name string, r io.Reader) error {
	const longestPage = 1 << 20
	head, err := io.ReadAll(io.LimitReader(r, HeadSize))
	stub := Stub(name, head)
	if err != nil || stub == nil {
		return err
	}
	if head = bytes.TrimSpace(head); head[0] != '<' {
		return stub
	}
	if ext := strings.ToLower(path.Ext(name)); ext == ".html" || ext == ".htm" {
		return nil
	}
	if first, _, _ := bytes.Cut(bytes.ToLower(head), []byte("\n")); vocabularyLine().Match(first) {
		rest, err := io.ReadAll(io.LimitReader(r, longestPage))
		if !bytes.HasSuffix(bytes.ToLower(bytes.TrimSpace(append(head, rest...))), []byte("</html>")) {
			return err
		}
	}
	return stub
}

// vocabularyLine matches a line with one word that starts like a page, and perhaps a value that is no markup.
var vocabularyLine = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^<html[^\s<>]*>?[^<>=]*$`) })

// OtherModel returns an INVALID_ARGUMENT error if the file is a model in a format that Runnel does not run, or an
// archive, and else nil. The error names the format and the way to get a SavedModel from it.
func OtherModel(name string, head []byte) error {
	const export = "in Python, run keras.models.load_model(%[1]q).export(\"folder\") and load that folder"
	has := func(at int, magic string) bool { return len(head) >= at && bytes.HasPrefix(head[at:], []byte(magic)) }
	switch ext := strings.ToLower(path.Ext(name)); {
	case has(0, "\x89HDF\r\n"), ext == ".h5", ext == ".hdf5":
		return status.Invalidf("%s is a Keras HDF5 file, which holds no graph: "+export, name)
	case ext == ".keras", has(0, "PK\x03\x04") && has(30, "metadata.json"):
		return status.Invalidf("%s is a .keras archive, which holds no graph: "+export, name)
	case has(4, "TFL3"), ext == ".tflite":
		return status.Invalidf("%s is a TensorFlow Lite model: use the SavedModel that it was converted from", name)
	case ext == ".onnx":
		return status.Invalidf("%s is an ONNX model: use the SavedModel that it was converted from, "+
			"or make one with onnx2tf", name)
	case ext == ".pt", ext == ".pth", ext == ".safetensors":
		return status.Invalidf("%s is a PyTorch or safetensors file: a TensorFlow SavedModel is needed", name)
	case has(0, "PK\x03\x04"), has(0, "\x1f\x8b"):
		return status.Invalidf("%s is an archive: unpack it and load the folder that holds saved_model.pb", name)
	}
	return nil
}

// Mistake says what a file is that was given in place of a model, going by its name and first bytes, or returns nil.
func Mistake(name string, head []byte) error {
	if err := cmp.Or(Stub(name, head), OtherModel(name, head)); err != nil {
		return err
	}
	switch base, ext := filepath.Base(name), filepath.Ext(name); {
	case base == "saved_model.pb" || base == "saved_model.pbtxt":
		return status.Invalidf("%s is only a part of the model: load the folder that holds it", name)
	case ext == ".cpb":
		return status.Errorf(status.Unimplemented, "%s is a chunked model, which is not supported", name)
	case ext == ".index" || ext == ".meta":
		return status.Invalidf("%s belongs to a checkpoint: restore it in Python and export it with tf.saved_model.save",
			name)
	case (ext == ".pb" || ext == ".pbtxt") && base != "fingerprint.pb" && base != "keras_metadata.pb":
		return GraphDef(name + " looks like")
	}
	return nil
}

// GraphDef returns the error for a GraphDef in place of a model. The subject ends in a verb.
func GraphDef(subject string) error {
	return status.Invalidf("%s a bare GraphDef (a frozen graph), which has no signatures: "+
		"load it with package session, and name the tensors to feed and fetch", subject)
}
