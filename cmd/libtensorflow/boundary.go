//go:build cgo && linux

package main

// #include "abi.h"
import "C"

import (
	"log/slog"
	"slices"
	"sync"
	"unsafe"

	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/format/tfpb"
)

// report, when deferred, leaves the outcome of an exported function in s.
func report(s *C.TF_Status) {
	switch p := recover(); {
	case s == nil && p != nil:
		logFailure(p)
	case s == nil:
	case p != nil:
		err := status.Recovered(p)
		message := C.CString(err.Error())
		defer C.free(unsafe.Pointer(message))
		C.TF_SetStatus(s, C.int(status.CodeOf(err)), message)
	case s.code != C.TF_OK:
		C.TF_SetStatus(s, C.TF_OK, nil)
	}
}

// contain, when deferred, logs the failure of an exported function that has no way to report one.
func contain() {
	if p := recover(); p != nil {
		logFailure(p)
	}
}

func logFailure(p any) {
	slog.Error("a call of TensorFlow's C API failed", "error", status.Recovered(p))
}

// check unwinds to report or contain. Every exported function needs one of those anyway, since a panic that reached C
// would end the program.
func check(err error) {
	if err != nil {
		panic(status.At(err, "", "", ""))
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func fail(code status.Code, format string, args ...any) { panic(status.Errorf(code, format, args...)) }

func invalid(format string, args ...any) { fail(status.InvalidArgument, format, args...) }

// callBack calls into the program with a fresh status, and fails with what that holds afterwards.
func callBack(f func(*C.TF_Status)) {
	s := C.TF_NewStatus()
	defer C.TF_DeleteStatus(s)
	if f(s); s.code != C.TF_OK {
		fail(status.Code(s.code), "%s", C.GoString(C.TF_Message(s)))
	}
}

// array views n elements of C's memory.
func array[T any, N int | int32 | C.int](first *T, n N) []T {
	if n < 0 || n > 0 && first == nil {
		invalid("an array of %d elements is NULL or has a negative length", n)
	}
	return unsafe.Slice(first, n)
}

// export returns a copy of a list without Go pointers in C's memory, for C.free.
func export[T any](list []T) *T {
	var element T
	first := (*T)(C.malloc(C.size_t(unsafe.Sizeof(element)) * C.size_t(max(len(list), 1))))
	copy(array(first, len(list)), list)
	return first
}

var interned sync.Map

// intern returns a C string that lasts for ever. It is for the names of devices and ops, of which there are few.
func intern(s string) *C.char {
	kept, ok := interned.Load(s)
	if !ok {
		fresh := C.CString(s)
		if kept, ok = interned.LoadOrStore(s, fresh); ok {
			C.free(unsafe.Pointer(fresh))
		}
	}
	return kept.(*C.char)
}

func goString(s *C.char) string { return C.GoString(s) }

// contents returns a copy of what a buffer holds, which is nothing for NULL.
func contents(b *C.TF_Buffer) []byte {
	if b == nil {
		return nil
	}
	return slices.Clone(array((*byte)(b.data), int(b.length)))
}

// fill puts a copy of data in an empty buffer.
func fill(b *C.TF_Buffer, data []byte) {
	if b == nil || b.data != nil {
		invalid("the buffer for the result must be empty")
	}
	C.runnel_fill_buffer(b, unsafe.Pointer(unsafe.SliceData(data)), C.size_t(len(data)))
}

func newBuffer(data []byte) *C.TF_Buffer {
	b := C.TF_NewBuffer()
	fill(b, data)
	return b
}

func encode(m proto.Message) []byte {
	return must(proto.MarshalOptions{Deterministic: true}.Marshal(m))
}

// decode fills m from size bytes, and returns it.
func decode[M proto.Message](m M, data *byte, size int) M {
	if err := tfpb.Unmarshal(array(data, size), m); err != nil {
		invalid("the %d bytes are not a serialized %s: %w", size, m.ProtoReflect().Descriptor().Name(), err)
	}
	return m
}
