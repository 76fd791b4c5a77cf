//go:build linux || darwin

package pjrt

import (
	"context"
	"runtime"
	"slices"
	"unsafe"

	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel/internal/backend/xla"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/xlapb"
)

// bufferTypes lists the dtypes in the order of PJRT_Buffer_Type.
var bufferTypes = []dense.DType{
	dense.Invalid, dense.Bool, dense.Int8, dense.Int16, dense.Int32, dense.Int64, dense.Uint8, dense.Uint16,
	dense.Uint32,
	dense.Uint64, dense.Float16, dense.Float32, dense.Float64, dense.BFloat16, dense.Complex64, dense.Complex128,
}

type device struct {
	*plugin
	handle object
	kind   string
	id     int
}

func (*device) Handler() string { return "PJRT" }

func (d *device) Description() string { return d.kind }

// compileOptions puts one replica of one partition on the device.
func (d *device) compileOptions() *xlapb.CompileOptionsProto {
	return &xlapb.CompileOptionsProto{ExecutableBuildOptions: &xlapb.ExecutableBuildOptionsProto{
		DeviceOrdinal: -1, NumReplicas: 1, NumPartitions: 1,
		DeviceAssignment: &xlapb.DeviceAssignmentProto{
			ReplicaCount: 1, ComputationCount: 1,
			ComputationDevices: []*xlapb.DeviceAssignmentProto_ComputationDevice{{ReplicaDeviceIds: []int64{int64(d.id)}}},
		},
	}}
}

func (d *device) Compile(module string, results []xla.Type) (xla.Executable, error) {
	const format = "mlir"
	var pins runtime.Pinner
	defer pins.Unpin()
	options, err := proto.Marshal(d.compileOptions())
	if err != nil {
		return nil, err
	}
	code := []byte(module)
	args := compileArgs{client: d.client, options: pin(&pins, &options[0]), optionsSize: len(options)}
	args.program = pin(&pins, &program{
		sized[program](), pin(&pins, unsafe.SliceData(code)), len(code), unsafe.StringData(format), len(format),
	})
	if err := call(d.plugin, clientCompile, &args); err != nil {
		return nil, err
	}
	e := &executable{d, args.executable, results}
	runtime.AddCleanup(e, func(handle object) { d.destroy(loadedExecutableDestroy, handle) }, e.handle)
	return e, nil
}

// Upload lets the plugin copy t to memory of its own, from which the transfer goes on after the call.
func (d *device) Upload(t dense.Tensor) (xla.Buffer, error) {
	var pins runtime.Pinner
	defer pins.Unpin()
	args := fromHostArgs{
		client: d.client, device: d.handle, semantics: immutableOnlyDuringCall,
		data: unsafe.Pointer(pin(&pins, (*byte)(t.Pointer()))), dtype: int32(slices.Index(bufferTypes, t.DType())),
		dims: pin(&pins, unsafe.SliceData(t.Shape())), numDims: t.Rank(),
	}
	if args.dtype <= 0 {
		return nil, status.Invalidf("a device cannot hold %s", t.Type())
	}
	if err := call(d.plugin, clientBufferFromHostBuffer, &args); err != nil {
		return nil, err
	}
	d.destroy(eventDestroy, args.done)
	return d.adopt(args.buffer, xla.Type{DType: t.DType(), Dims: t.Shape()}), nil
}

type executable struct {
	device  *device
	handle  object
	results []xla.Type
}

func (e *executable) Execute(ctx context.Context, in []xla.Buffer) ([]xla.Buffer, error) {
	defer runtime.KeepAlive(e)
	defer runtime.KeepAlive(in)
	var pins runtime.Pinner
	defer pins.Unpin()
	arguments, outputs := make([]object, len(in), len(in)+1), make([]object, len(e.results), len(e.results)+1)
	for i, b := range in {
		arguments[i] = b.(*buffer).handle
	}
	forDevice := func(list []object) **object { return pin(&pins, new(pin(&pins, unsafe.SliceData(list)))) }
	completed := pin(&pins, new(object))
	if err := call(e.device.plugin, loadedExecutableExecute, &executeArgs{
		executable: e.handle, options: pin(&pins, withRoom(executeOptions{})),
		arguments: forDevice(arguments), numDevices: 1, numArgs: len(in), outputs: forDevice(outputs),
		completed: completed,
	}); err != nil {
		return nil, err
	}
	results := make([]xla.Buffer, len(outputs))
	for i, handle := range outputs {
		results[i] = e.device.adopt(handle, e.results[i])
	}
	// A kernel that faults, or memory that runs out on the way, shows only here.
	if err := e.device.await(ctx, *completed, func() { runtime.KeepAlive(e) }); err != nil {
		for _, b := range results {
			b.Free()
		}
		return nil, err
	}
	return results, nil
}

type buffer struct {
	xla.Type
	plugin  *plugin
	handle  object
	cleanup runtime.Cleanup
}

func (p *plugin) adopt(handle object, t xla.Type) *buffer {
	b := &buffer{Type: t, plugin: p, handle: handle}
	b.cleanup = runtime.AddCleanup(b, func(handle object) { p.destroy(bufferDestroy, handle) }, handle)
	return b
}

func (b *buffer) Free() {
	b.cleanup.Stop()
	b.plugin.destroy(bufferDestroy, b.handle)
	b.handle = 0
}

// Download returns early if ctx ends. The transfer cannot be stopped, so its target stays pinned until it is over.
func (b *buffer) Download(ctx context.Context) (dense.Tensor, error) {
	defer runtime.KeepAlive(b)
	if _, err := dense.Admit(b.DType, b.Dims); err != nil {
		return dense.Tensor{}, err
	}
	t := dense.New(b.DType, b.Dims...)
	if t.Len() == 0 { // a null target would only ask for the size
		return t, nil
	}
	rowMajor := make([]int, len(b.Dims), len(b.Dims)+1)
	for i := range rowMajor {
		rowMajor[i] = len(rowMajor) - 1 - i
	}
	pins := new(runtime.Pinner)
	args := toHostArgs{buffer: b.handle, dst: unsafe.Pointer(pin(pins, (*byte)(t.Pointer()))), size: len(t.Bytes())}
	args.layout = pin(pins, &layout{
		header:       sized[layout](),
		tiled:        header{structSize: unsafe.Offsetof(layout{}.kind) - unsafe.Offsetof(layout{}.tiled)},
		minorToMajor: pin(pins, unsafe.SliceData(rowMajor)), rank: len(rowMajor),
	})
	if err := call(b.plugin, bufferToHostBuffer, &args); err != nil {
		pins.Unpin()
		return dense.Tensor{}, err
	}
	if err := b.plugin.await(ctx, args.event, pins.Unpin); err != nil {
		return dense.Tensor{}, err
	}
	return t, nil
}
