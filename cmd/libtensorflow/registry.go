//go:build cgo && linux

package main

// #include "abi.h"
import "C"

import (
	"hash/fnv"
	"math/rand/v2"
	"os"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
	"github.com/runnel-ml/runnel/internal/format/wire"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/runtime/device"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
)

// deviceMemory is what TensorFlow reports for a CPU, whatever the machine has.
const deviceMemory = 256 << 20

// incarnation tells this process's devices from those of another run.
var incarnation = rand.Uint64()

type deviceList []string

func listDevices(rt *eager.Runtime) ref {
	list := deviceList(rt.Devices())
	return newRef(&list)
}

func deviceAt(list ref, index int32) string {
	names := *deref[deviceList](list)
	if index < 0 || int(index) >= len(names) {
		invalid("there is no device %d among %d", index, len(names))
	}
	return names[index]
}

//export TF_DeleteDeviceList
func TF_DeleteDeviceList(list ref) { discard[deviceList](list) }

//export TF_DeviceListCount
func TF_DeviceListCount(list ref) int32 {
	defer contain()
	return int32(len(*deref[deviceList](list)))
}

//export TF_DeviceListName
func TF_DeviceListName(list ref, index int32, s *C.TF_Status) *C.char {
	defer report(s)
	return intern(deviceAt(list, index))
}

//export TF_DeviceListType
func TF_DeviceListType(list ref, index int32, s *C.TF_Status) *C.char {
	defer report(s)
	return intern(must(device.Parse(deviceAt(list, index))).Type)
}

//export TF_DeviceListMemoryBytes
func TF_DeviceListMemoryBytes(list ref, index int32, s *C.TF_Status) (size int) {
	defer report(s)
	size = -1
	deviceAt(list, index)
	return deviceMemory
}

//export TF_DeviceListIncarnation
func TF_DeviceListIncarnation(list ref, index int32, s *C.TF_Status) uint64 {
	defer report(s)
	h := fnv.New64a()
	h.Write([]byte(deviceAt(list, index)))
	return h.Sum64() ^ incarnation
}

//export TF_GetAllOpList
func TF_GetAllOpList() *C.TF_Buffer {
	defer contain()
	var list tfpb.OpList
	for _, name := range op.TensorFlowOps() {
		// A few ops that exist for TensorFlow's own tests have defaults that cannot be written.
		if def, err := wire.SignatureProto(must(op.SignatureOf(name))); err == nil {
			list.Op = append(list.Op, def)
		}
	}
	return newBuffer(encode(&list))
}

// kernelList returns a KernelList with one entry for each of the named ops that is implemented.
func kernelList(names ...string) *C.TF_Buffer {
	var list tfpb.KernelList
	for _, name := range names {
		if op.Lookup(name) != nil {
			list.Kernel = append(list.Kernel, &tfpb.KernelDef{Op: name, DeviceType: "CPU"})
		}
	}
	return newBuffer(encode(&list))
}

//export TF_GetAllRegisteredKernels
func TF_GetAllRegisteredKernels(s *C.TF_Status) *C.TF_Buffer {
	defer report(s)
	return kernelList(op.TensorFlowOps()...)
}

//export TF_GetRegisteredKernelsForOp
func TF_GetRegisteredKernelsForOp(name *C.char, s *C.TF_Status) *C.TF_Buffer {
	defer report(s)
	return kernelList(goString(name))
}

// A library of custom ops is written against TensorFlow's C++ classes, so none ever loads, and there is never a handle
// for the other two calls.

//export TF_LoadLibrary
func TF_LoadLibrary(path *C.char, s *C.TF_Status) ref {
	defer report(s)
	must(os.Stat(goString(path)))
	fail(status.Unimplemented, "cannot load %s: custom ops need TensorFlow's own library", goString(path))
	return 0
}

//export TF_GetOpList
func TF_GetOpList(_ ref) (none C.TF_Buffer) { return none }

//export TF_DeleteLibraryHandle
func TF_DeleteLibraryHandle(_ ref) {}
