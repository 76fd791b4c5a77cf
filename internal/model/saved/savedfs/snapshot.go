package savedfs

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/op/grant"
)

// Snapshot is a model's folder as it was at one moment. No link leads out of it, and it never gives a file of a later
// save. It holds files on the disk open, so they outlast the folder; any other that has changed is an error to open.
//
// It is safe for concurrent use. Closing it is optional, and leaves it usable while the folder stays as it was.
type Snapshot struct {
	source  fs.FS
	graph   string // the file that stands for the whole folder, since every save replaces it
	files   map[string]*snapshotFile
	held    int
	closing sync.Once
}

type snapshotFile struct {
	info  fs.FileInfo
	err   error // why it could not be opened
	held  *os.File
	users atomic.Int32 // of held: the snapshot, and each reader
}

const (
	maxHeld  = 32 // files that one snapshot keeps open
	maxTries = 16 // at a folder that is being replaced
)

// Open takes a snapshot of the model at the root of fsys. If there is none, the error says what is there instead.
func Open(fsys fs.FS) (*Snapshot, error) {
	s, err := take(grant.Confine(fsys, BinaryName, TextName))
	if err != nil && !slices.Contains([]status.Code{status.PermissionDenied, status.Aborted}, status.CodeOf(err)) {
		err = explainAbsence(fsys, err)
	}
	return s, err
}

// Again takes a new snapshot of the same folder.
func (s *Snapshot) Again() (*Snapshot, error) { return take(s.source) }

func take(source fs.FS) (*Snapshot, error) {
	for range maxTries {
		s := &Snapshot{source: source, graph: BinaryName, files: map[string]*snapshotFile{}}
		err := s.add(s.graph, new([]fs.FileInfo))
		if errors.Is(err, fs.ErrNotExist) {
			s.graph = TextName
			err = s.add(s.graph, new([]fs.FileInfo))
		}
		if err == nil && s.files[s.graph] == nil {
			err = status.Invalidf("%s is not a regular file", s.graph)
		}
		if err != nil {
			s.Close()
			return nil, err
		}
		s.addAll(".", contents, new([]fs.FileInfo))
		if s.current() {
			return s, nil
		}
		s.Close()
	}
	return nil, status.Errorf(status.Aborted, "the folder keeps changing while it is read")
}

func (s *Snapshot) addAll(dir string, names []string, seen *[]fs.FileInfo) {
	for _, name := range names {
		name = path.Join(dir, name)
		if s.files[name] != nil {
			continue
		}
		if err := s.add(name, seen); err != nil && !errors.Is(err, fs.ErrNotExist) {
			s.files[name] = &snapshotFile{err: err}
		}
	}
}

// add records a file, or all that is below a folder. Seen holds the folders so far, which links may lead back to.
func (s *Snapshot) add(name string, seen *[]fs.FileInfo) error {
	f, err := s.source.Open(name)
	if err != nil {
		return err
	}
	info, err := f.Stat()
	if file, onDisk := f.(*os.File); err == nil && onDisk && info.Mode().IsRegular() && s.canHold() {
		s.files[name], s.held = &snapshotFile{info: info, held: file}, s.held+1
		s.files[name].users.Store(1)
		return nil
	}
	defer f.Close() //nolint:errcheck // only read
	switch {
	case err != nil:
		return err
	case !info.IsDir():
		s.files[name] = &snapshotFile{info: info}
		return nil
	case slices.ContainsFunc(*seen, func(other fs.FileInfo) bool { return os.SameFile(info, other) }):
		return status.Invalidf("%q is a link to another of the model's folders", name)
	}
	*seen = append(*seen, info)
	dir, ok := f.(fs.ReadDirFile)
	if !ok {
		return fmt.Errorf("listing %q: %w", name, errors.ErrUnsupported)
	}
	entries, err := dir.ReadDir(-1)
	var names []string
	for _, e := range entries {
		if e.Type()&^(fs.ModeDir|fs.ModeSymlink) == 0 && fs.ValidPath(e.Name()) && e.Name() != "." { // a pipe would block
			names = append(names, e.Name())
		}
	}
	slices.Sort(names)
	s.addAll(name, names, seen)
	return err
}

// canHold reports whether another file may stay open. On Windows that would keep users from removing it.
func (s *Snapshot) canHold() bool { return s.held < maxHeld && runtime.GOOS != "windows" }

// current reports whether the folder still holds the same save.
func (s *Snapshot) current() bool {
	info, err := fs.Stat(s.source, s.graph)
	return err == nil && s.files[s.graph].is(info)
}

func (f *snapshotFile) is(now fs.FileInfo) bool {
	onDisk := os.SameFile(f.info, f.info)
	return f.info.Size() == now.Size() && f.info.ModTime().Equal(now.ModTime()) && onDisk == os.SameFile(f.info, now)
}

// has reports whether info describes the snapshot's own file of that name on the disk, unchanged.
func (s *Snapshot) has(name string, info fs.FileInfo) bool {
	f := s.files[name]
	return f != nil && f.err == nil && os.SameFile(f.info, info) && f.is(info)
}

// Names returns the files that were in the places where a SavedModel has any, sorted.
func (s *Snapshot) Names() []string { return slices.Sorted(maps.Keys(s.files)) }

// Open implements fs.FS.
func (s *Snapshot) Open(name string) (fs.File, error) {
	known := s.files[name]
	if known == nil || known.err != nil {
		return s.openUnknown(name)
	}
	f, err := known.open(s.source, name)
	if err == nil {
		var now fs.FileInfo
		if now, err = f.Stat(); err == nil && known.is(now) {
			return f, nil
		}
		_ = f.Close()
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return nil, cmp.Or(err, changed(name))
}

// openUnknown opens a folder, or a file that is outside the usual places or has arrived late.
func (s *Snapshot) openUnknown(name string) (fs.File, error) {
	f, err := s.source.Open(name)
	if err != nil {
		return nil, err
	}
	if info, err := f.Stat(); err == nil && info.IsDir() || s.current() {
		return f, nil
	}
	_ = f.Close()
	return nil, changed(name)
}

func changed(name string) error {
	return status.Errorf(status.FailedPrecondition, "%q has changed or gone since the model was loaded", name)
}

// Close lets go of the files, each once its last reader has.
func (s *Snapshot) Close() {
	s.closing.Do(func() {
		for _, f := range s.files {
			if f.held != nil {
				f.release()
			}
		}
	})
}

func (f *snapshotFile) open(source fs.FS, name string) (fs.File, error) {
	for n := f.users.Load(); n > 0; n = f.users.Load() {
		if f.users.CompareAndSwap(n, n+1) {
			return &heldReader{io.NewSectionReader(f.held, 0, f.info.Size()), f.held, sync.OnceFunc(f.release)}, nil
		}
	}
	return source.Open(name)
}

func (f *snapshotFile) release() {
	if f.users.Add(-1) == 0 {
		_ = f.held.Close() // only read
	}
}

// heldReader reads a shared file, from a position of its own.
type heldReader struct {
	*io.SectionReader
	file    *os.File
	release func()
}

func (r *heldReader) Stat() (fs.FileInfo, error) { return r.file.Stat() }

func (r *heldReader) Close() error {
	r.release()
	return nil
}
