//go:build linux || darwin

// Package tfclient runs ops in a real libtensorflow, which it loads through purego. Importing it makes a program depend
// on the system's dynamic loader, so only opt-in packages may.
package tfclient

import (
	"fmt"
	"reflect"
	"strings"
	"unsafe"

	"github.com/ebitengine/purego"
	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/wire"
	"github.com/runnel-ml/runnel/internal/op"
)

// minMinor is the oldest TensorFlow 2 that is accepted. Bound nodes spell out every attribute of TensorFlow 2.19's
// signatures, and older libraries refuse those that they do not know.
const minMinor = 19

// object is a pointer to something of TensorFlow's.
type object = uintptr

// buffer is a TF_Buffer.
type buffer struct {
	data *byte
	size int
	_    uintptr
}

// api holds the C functions, each under its own name.
//
//nolint:revive,staticcheck // C's names
type api struct {
	TF_NewStatus           func() object
	TF_DeleteStatus        func(object)
	TF_GetCode             func(object) int32
	TF_Message             func(object) string
	TF_NewBufferFromString func(data []byte, size int) *buffer
	TF_DeleteBuffer        func(*buffer)
	TF_GetAllOpList        func() *buffer
	TF_LoadLibrary         func(path string, s object) object
	TF_NewGraph            func() object
	TF_GraphGetOpDef       func(g object, name string, def *buffer, s object)
	TF_NewBuffer           func() *buffer

	TF_AllocateTensor       func(dtype int32, dims []int, rank int32, bytes int) object
	TF_TensorFromProto      func(from *buffer, to, s object)
	TF_DeleteTensor         func(object)
	TF_TensorData           func(object) unsafe.Pointer
	TF_NumDims              func(object) int32
	TF_Dim                  func(t object, axis int32) int
	TF_StringGetDataPointer func(unsafe.Pointer) *byte
	TF_StringGetSize        func(unsafe.Pointer) int

	TFE_NewContextOptions       func() object
	TFE_ContextOptionsSetConfig func(options object, config []byte, size int, s object)
	TFE_DeleteContextOptions    func(object)
	TFE_NewContext              func(options, s object) object
	TFE_ContextAddFunctionDef   func(ctx object, def []byte, size int, s object)
	TFE_NewTensorHandle         func(t, s object) object
	TFE_TensorHandleResolve     func(h, s object) object
	TFE_DeleteTensorHandle      func(object)
	TFE_NewOp                   func(ctx object, name string, s object) object
	TFE_DeleteOp                func(object)
	TFE_OpAddInput              func(o, h, s object)
	TFE_OpSetAttrValueProto     func(o object, name string, value []byte, size int, s object)
	TFE_Execute                 func(o object, results []object, count *int32, s object)
}

// Library is a loaded libtensorflow with one eager context on the CPU. It is safe for concurrent use, and stays loaded
// until the process ends.
type Library struct {
	api
	version string
	context object
	graph   object // empty; the way to ask whether an op exists
}

// Open loads the library at a path, or by a name that the system's loader finds.
func Open(path string) (*Library, error) {
	handle, err := purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_GLOBAL) // libraries of custom ops link against it
	if err != nil {
		return nil, status.Errorf(status.NotFound, "cannot load TensorFlow 2.%d or later from %s: %w",
			minMinor, path, err)
	}
	var version func() string
	if !bind(&version, handle, "TF_Version") {
		return nil, status.Invalidf("%s is not libtensorflow: it has no TF_Version", path)
	}
	l := &Library{version: version()}
	if !recent(l.version) {
		return nil, status.Errorf(status.FailedPrecondition, "%s is TensorFlow %s, but 2.%d or later is needed",
			path, l.version, minMinor)
	}
	for field, value := range reflect.ValueOf(&l.api).Elem().Fields() {
		if !bind(value.Addr().Interface(), handle, field.Name) {
			return nil, status.Errorf(status.FailedPrecondition, "%s (TensorFlow %s) lacks %s",
				path, l.version, field.Name)
		}
	}
	l.graph = l.TF_NewGraph()
	return l, l.connect()
}

func bind(function any, library uintptr, name string) bool {
	address, err := purego.Dlsym(library, name)
	if err == nil {
		purego.RegisterFunc(function, address)
	}
	return err == nil
}

func recent(version string) bool {
	var major, minor int
	_, err := fmt.Sscanf(version, "%d.%d", &major, &minor)
	return err == nil && (major > 2 || major == 2 && minor >= minMinor)
}

func (l *Library) connect() error {
	options := l.TFE_NewContextOptions()
	defer l.TFE_DeleteContextOptions(options)
	config := []byte("\x0a\x07\x0a\x03GPU\x10\x00") // ConfigProto{device_count: {"GPU": 0}}
	if err := l.try(func(s object) { l.TFE_ContextOptionsSetConfig(options, config, len(config), s) }); err != nil {
		return err
	}
	return l.try(func(s object) { l.context = l.TFE_NewContext(options, s) })
}

// try calls f with a fresh TF_Status, and returns what that holds afterwards.
func (l *Library) try(f func(s object)) error {
	s := l.TF_NewStatus()
	defer l.TF_DeleteStatus(s)
	f(s)
	if code := status.Code(l.TF_GetCode(s)); code != status.OK {
		return status.Errorf(code, "TensorFlow: %s", l.TF_Message(s))
	}
	return nil
}

// Version returns the library's version, such as 2.19.1.
func (l *Library) Version() string { return l.version }

// HasOp reports whether the library's registry has an op.
func (l *Library) HasOp(name string) bool {
	def := l.TF_NewBuffer()
	defer l.TF_DeleteBuffer(def)
	return l.try(func(s object) { l.TF_GraphGetOpDef(l.graph, name, def, s) }) == nil
}

// AddFunction adds a serialized FunctionDef. Adding the same one again is harmless.
func (l *Library) AddFunction(def []byte) error {
	return l.try(func(s object) { l.TFE_ContextAddFunctionDef(l.context, def, len(def), s) })
}

// LoadOps loads a library of custom ops, and returns the signatures of the ops that TensorFlow now has and we do not.
func (l *Library) LoadOps(path string) ([]*op.Signature, error) {
	if err := l.try(func(s object) { l.TF_LoadLibrary(path, s) }); err != nil {
		return nil, status.Errorf(status.CodeOf(err), "cannot load ops from %s: %w", path, err)
	}
	encoded := l.TF_GetAllOpList()
	defer l.TF_DeleteBuffer(encoded)
	var list tfpb.OpList
	if err := proto.Unmarshal(unsafe.Slice(encoded.data, encoded.size), &list); err != nil {
		return nil, status.Errorf(status.Internal, "TensorFlow's list of ops is malformed: %w", err)
	}
	var added []*op.Signature
	for _, def := range list.GetOp() {
		if _, err := op.SignatureOf(def.GetName()); err == nil || strings.HasPrefix(def.GetName(), "_") {
			continue
		}
		sig, err := wire.Signature(def)
		if err != nil {
			return nil, err
		}
		added = append(added, sig)
	}
	return added, nil
}
