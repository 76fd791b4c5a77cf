// Package tree takes the tensors out of Go values and puts others back.
//
// A tree is any Go value whose tensors sit in structs, slices, arrays, maps and interfaces. Other pointers, and so
// variables and models, are leaves that count by identity.
package tree

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"reflect"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

var errorType = reflect.TypeFor[error]()

// tensorType is the last type that isTensor accepted, which spares it the comparison of two structs.
var tensorType atomic.Value

// isTensor reports whether t points to a type that is defined as tensor.Handle.
func isTensor(t reflect.Type) bool {
	if t.Kind() != reflect.Pointer || t == tensorType.Load() {
		return t.Kind() == reflect.Pointer
	}
	found := t.ConvertibleTo(reflect.TypeFor[*tensor.Handle]())
	if found {
		tensorType.Store(t)
	}
	return found
}

// Flat is a tree taken apart.
type Flat struct {
	Tensors []*tensor.Handle // those that are not nil, in a fixed order
	Key     []byte           // equal for two trees of one type only if they differ in nothing but their tensors
	Keep    []unsafe.Pointer // what Key has the addresses of
	err     error
}

// Flatten takes apart the tree that value points to.
func Flatten[T any](value *T) (Flat, error) {
	f := Flat{Key: make([]byte, 0, 64)}
	if isTensor(reflect.TypeFor[T]()) {
		f.addTensor(*(**tensor.Handle)(unsafe.Pointer(value)))
	} else {
		copied := *value
		f.walk(reflect.ValueOf(&copied).Elem(), 0)
	}
	return f, f.err
}

func (f *Flat) addTensor(h *tensor.Handle) {
	if h == nil {
		f.Key = append(f.Key, 0)
	} else {
		f.Key, f.Tensors = append(f.Key, 1), append(f.Tensors, h)
	}
}

// AddNumber extends the key by n.
func (f *Flat) AddNumber(n uint64) { f.Key = binary.AppendUvarint(f.Key, n) }

// AddAddress extends the key by the identity of what p points to.
func (f *Flat) AddAddress(p unsafe.Pointer) {
	f.Keep = append(f.Keep, p)
	f.AddNumber(uint64(uintptr(p)))
}

func (f *Flat) walk(v reflect.Value, depth int) {
	depth++
	if !limit.Nesting.Allows(depth) { // as when a slice or map contains itself
		f.err = limit.Nesting.Exceeded("the depth of a value of type %s", v.Type())
	}
	if f.err != nil {
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			f.walk(v.Field(i), depth)
		}
	case reflect.Slice, reflect.Array:
		f.AddNumber(uint64(v.Len()))
		for i := range v.Len() {
			f.walk(v.Index(i), depth)
		}
	case reflect.Map:
		f.AddNumber(uint64(v.Len()))
		for _, key := range sortedKeys(v) {
			f.walk(key, depth)
			f.walk(v.MapIndex(key), depth)
		}
	case reflect.Interface:
		if v.IsNil() || v.Type() == errorType {
			f.AddNumber(0)
		} else {
			f.AddAddress(reflect.ValueOf(v.Elem().Type()).UnsafePointer())
			f.walk(v.Elem(), depth)
		}
	default:
		f.leaf(v)
	}
}

func (f *Flat) leaf(v reflect.Value) {
	switch kind := v.Kind(); {
	case !v.IsValid():
	case isTensor(v.Type()):
		f.addTensor((*tensor.Handle)(v.UnsafePointer()))
	case kind == reflect.Func && !v.IsNil():
		f.err = status.Invalidf("a %s cannot be compared, so it cannot be part of a signature", v.Type())
	case kind == reflect.Pointer || kind == reflect.Chan || kind == reflect.UnsafePointer || kind == reflect.Func:
		f.AddAddress(v.UnsafePointer())
	case kind == reflect.String:
		f.AddNumber(uint64(v.Len()))
		f.Key = append(f.Key, v.String()...)
	case v.CanInt():
		f.AddNumber(uint64(v.Int()))
	case v.CanUint():
		f.AddNumber(v.Uint())
	case v.CanFloat():
		f.AddNumber(math.Float64bits(v.Float()))
	default: // a bool or a complex number
		f.Key = fmt.Append(f.Key, v)
	}
}

func sortedKeys(m reflect.Value) []reflect.Value {
	keys := m.MapKeys()
	slices.SortFunc(keys, func(a, b reflect.Value) int {
		switch {
		case a.Kind() == reflect.String:
			return cmp.Compare(a.String(), b.String())
		case a.CanInt():
			return cmp.Compare(a.Int(), b.Int())
		}
		return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b))
	})
	return keys
}

// Rebuild returns a copy of a tree that Flatten took, with other tensors in the same places, and with err in each
// place of type error that held nil.
func Rebuild[T any](like T, tensors []*tensor.Handle, err error) T {
	if isTensor(reflect.TypeFor[T]()) {
		if len(tensors) > 0 {
			*(**tensor.Handle)(unsafe.Pointer(&like)) = tensors[0]
		}
		return like
	}
	tree := like
	(&rebuilder{tensors, err}).replace(reflect.ValueOf(&tree).Elem())
	return tree
}

type rebuilder struct {
	tensors []*tensor.Handle
	err     error
}

// replace changes an addressable value in place, after copying whatever it shares with the original.
func (r *rebuilder) replace(v reflect.Value) {
	v = reflect.NewAt(v.Type(), v.Addr().UnsafePointer()).Elem() // so that an unexported field can be set
	switch kind := v.Kind(); {
	case kind == reflect.Struct:
		for i := range v.NumField() {
			r.replace(v.Field(i))
		}
	case kind == reflect.Array || kind == reflect.Slice && !v.IsNil():
		if kind == reflect.Slice {
			v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
		}
		for i := range v.Len() {
			r.replace(v.Index(i))
		}
	case kind == reflect.Map && !v.IsNil():
		m := reflect.MakeMapWithSize(v.Type(), v.Len())
		for _, key := range sortedKeys(v) {
			m.SetMapIndex(r.copy(key), r.copy(v.MapIndex(key)))
		}
		v.Set(m)
	case v.Type() == errorType:
		if v.IsNil() && r.err != nil {
			v.Set(reflect.ValueOf(r.err))
		}
	case kind == reflect.Interface && !v.IsNil():
		v.Set(r.copy(v.Elem()))
	case isTensor(v.Type()) && !v.IsNil():
		v.Set(reflect.ValueOf(r.tensors[0]).Convert(v.Type()))
		r.tensors = r.tensors[1:]
	}
}

func (r *rebuilder) copy(v reflect.Value) reflect.Value {
	if !v.IsValid() { // the value of a NaN key
		return v
	}
	c := reflect.New(v.Type()).Elem()
	c.Set(v)
	r.replace(c)
	return c
}

// Poisoned returns a copy of a tree in which every tensor and every error holds err.
func Poisoned[T any](tree T, err error) T {
	flat, tooDeep := Flatten(&tree)
	switch {
	case tooDeep != nil:
		return tree
	case isTensor(reflect.TypeFor[T]()):
		return Rebuild(tree, []*tensor.Handle{tensor.Failed(dense.Invalid, err)}, err)
	}
	return Rebuild(tree, tensor.FailAll(flat.Tensors, err), err)
}
