//go:build linux || darwin

// Package pjrt drives the devices of a PJRT plugin, through purego.
//
// Go memory that the plugin is to follow a pointer to is pinned for as long as it may. Everything that the plugin
// makes, errors and events included, is destroyed exactly once, except for the client, which lasts with the process.
package pjrt

import (
	"context"
	"math"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"

	"github.com/runnel-ml/runnel/internal/backend/xla"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
)

// DefaultFraction leaves a quarter of a GPU's memory to the libraries that allocate for themselves, such as cuBLAS and
// cuDNN. It is JAX's default.
const DefaultFraction = 0.75

type plugin struct {
	*table
	client   object
	fraction float64
	devices  []xla.Device
}

var (
	loading sync.Mutex
	loaded  = map[*table]*plugin{}
)

// Open returns the devices of the plugin at a path. They take memory as needed, up to a fraction of what they have.
func Open(path string, fraction float64) ([]xla.Device, error) {
	loading.Lock()
	defer loading.Unlock()
	t, err := load(path)
	if err != nil {
		return nil, err
	}
	p := loaded[t]
	if p == nil {
		p = &plugin{table: t, fraction: fraction}
		if err := p.start(); err != nil {
			return nil, status.Errorf(status.CodeOf(err), "the PJRT plugin %s did not start: %w", path, err)
		}
		loaded[t] = p
	}
	if p.fraction != fraction {
		return nil, status.Errorf(status.FailedPrecondition, "%s is in use with a memory fraction of %v, not %v",
			path, p.fraction, fraction)
	}
	return p.devices, nil
}

// preloadNVRTC loads the run-time compiler from the Python packages beside the plugin, if they have it. cuDNN asks for
// it by name, and some of its releases look in the wrong folder; one that is loaded already is always found.
func preloadNVRTC(pluginPath string) {
	packages := filepath.Join(pluginPath, "..", "..", "..") // above jax_plugins/xla_cuda12/
	for _, name := range []string{"cuda_nvrtc/lib/libnvrtc.so.12", "cu13/lib/libnvrtc.so.13"} {
		// If it is not there, the system's is used.
		_, _ = purego.Dlopen(filepath.Join(packages, "nvidia", name), purego.RTLD_LAZY|purego.RTLD_LOCAL)
	}
}

func load(path string) (*table, error) {
	if strings.HasPrefix(filepath.Base(filepath.Dir(path)), "xla_cuda") { // as pip installs it
		preloadNVRTC(path)
	}
	library, err := purego.Dlopen(path, purego.RTLD_LAZY|purego.RTLD_LOCAL)
	if err != nil {
		return nil, status.Errorf(status.NotFound, "cannot load a PJRT plugin from %s: %w", path, err)
	}
	address, err := purego.Dlsym(library, "GetPjrtApi")
	if err != nil {
		return nil, status.Invalidf("%s is not a PJRT plugin: it has no GetPjrtApi", path)
	}
	var get func() *table
	purego.RegisterFunc(&get, address)
	t := get()
	if t == nil || t.structSize < unsafe.Sizeof(*t) || t.major != majorVersion {
		return nil, status.Errorf(status.FailedPrecondition, "%s does not offer version %d.%d of the PJRT API",
			path, majorVersion, minorVersion)
	}
	return t, nil
}

// roomy is a struct that starts with a header, and then zeros. A newer plugin refuses a struct that lacks the fields
// that were added since, and takes zero as their default.
type roomy[T any] struct {
	known T
	_     [16]uintptr
}

func withRoom[T any](known T) *T {
	r := &roomy[T]{known: known}
	(*header)(unsafe.Pointer(r)).structSize = unsafe.Sizeof(*r)
	return &r.known
}

// invoke calls a function with a struct that starts with a header, and returns the error object, if any.
func invoke[T any](p *plugin, f function, args *T) object {
	passed := withRoom(*args)
	failure, _, _ := purego.SyscallN(p.functions[f], uintptr(unsafe.Pointer(passed)))
	*args = *passed
	return failure
}

func call[T any](p *plugin, f function, args *T) error {
	failure := invoke(p, f, args)
	if failure == 0 {
		return nil
	}
	defer invoke(p, errorDestroy, &objectArgs{object: failure})
	message, code := textArgs{object: failure}, numberArgs{object: failure, number: int32(status.Unknown)}
	invoke(p, errorMessage, &message)
	if another := invoke(p, errorGetCode, &code); another != 0 {
		invoke(p, errorDestroy, &objectArgs{object: another})
	}
	return status.Errorf(status.Code(code.number), "%s", message.String())
}

func (a textArgs) String() string { return strings.Clone(unsafe.String(a.text, a.size)) }

// destroy ignores failure, about which nothing could be done.
func (p *plugin) destroy(f function, o object) {
	if o != 0 {
		_ = call(p, f, &objectArgs{object: o})
	}
}

// await returns the outcome of an event, or the error of ctx if that ends first. Once the event has happened, it is
// destroyed and after is called.
func (p *plugin) await(ctx context.Context, event object, after func()) error {
	wait := func() error {
		defer after()
		defer p.destroy(eventDestroy, event)
		return call(p, eventAwait, &objectArgs{object: event})
	}
	if ctx.Done() == nil {
		return wait()
	}
	done := make(chan error, 1)
	go func() { done <- wait() }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return team.StopWith(ctx).Err()
	}
}

// pin returns a pointer that the plugin may follow until pins is unpinned.
func pin[T any](pins *runtime.Pinner, pointer *T) *T {
	if pointer != nil {
		pins.Pin(pointer)
	}
	return pointer
}

func sized[T any]() header {
	var zero T
	return header{structSize: unsafe.Sizeof(zero)}
}

func (p *plugin) start() error {
	if err := call(p, pluginInitialize, &header{}); err != nil {
		return err
	}
	if err := p.connect(); err != nil {
		return err
	}
	list := devicesArgs{client: p.client}
	if err := call(p, clientAddressableDevices, &list); err != nil {
		return err
	}
	if list.numDevices == 0 {
		return status.Errorf(status.NotFound, "it has no devices")
	}
	for _, handle := range unsafe.Slice(list.devices, list.numDevices) {
		d, err := p.describe(handle)
		if err != nil {
			return err
		}
		p.devices = append(p.devices, d)
	}
	return nil
}

// connect creates the client. The options are those of the GPU plugins; one that refuses them is asked again without,
// unless that would lift a cap that the user chose.
func (p *plugin) connect() error {
	var pins runtime.Pinner
	defer pins.Unpin()
	option := func(name string, kind int32, value uint64) namedValue {
		return namedValue{sized[namedValue](), pin(&pins, unsafe.StringData(name)), len(name), kind, value, 1}
	}
	options := []namedValue{
		option("preallocate", kindBool, 0),
		option("memory_fraction", kindFloat, uint64(math.Float32bits(float32(p.fraction)))),
	}
	args := clientCreateArgs{options: pin(&pins, &options[0]), numOptions: len(options)}
	err := call(p, clientCreate, &args)
	if status.CodeOf(err) == status.InvalidArgument && (p.fraction == DefaultFraction || p.fraction == 1) {
		args = clientCreateArgs{}
		err = call(p, clientCreate, &args)
	}
	p.client = args.client
	return err
}

func (p *plugin) describe(handle object) (*device, error) {
	description := childArgs{object: handle}
	if err := call(p, deviceGetDescription, &description); err != nil {
		return nil, err
	}
	kind, id := textArgs{object: description.child}, numberArgs{object: description.child}
	if err := call(p, deviceDescriptionKind, &kind); err != nil {
		return nil, err
	}
	err := call(p, deviceDescriptionID, &id)
	return &device{p, handle, kind.String(), int(id.number)}, err
}
