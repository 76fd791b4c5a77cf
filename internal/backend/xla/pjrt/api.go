//go:build linux || darwin

//nolint:unused // C reads the fields that Go does not
package pjrt

import "unsafe"

// This file mirrors the parts of pjrt_c_api.h that are used. A test checks every offset against the header.

// The version of the header that was followed.
const majorVersion, minorVersion = 0, 67

// function is the place of a function in the table that follows table.
type function int

const (
	errorDestroy               function = 0
	errorMessage               function = 1
	errorGetCode               function = 2
	pluginInitialize           function = 3
	eventDestroy               function = 5
	eventAwait                 function = 8
	clientCreate               function = 10
	clientAddressableDevices   function = 16
	clientCompile              function = 20
	clientBufferFromHostBuffer function = 22
	deviceDescriptionID        function = 23
	deviceDescriptionKind      function = 26
	deviceGetDescription       function = 29
	loadedExecutableDestroy    function = 50
	loadedExecutableExecute    function = 55
	bufferDestroy              function = 58
	bufferToHostBuffer         function = 70

	functionCount = 71
)

// object is a pointer to something of the plugin's.
type object = uintptr

// header starts every struct, and says how much of it the caller knows.
type header struct {
	structSize     uintptr
	extensionStart uintptr
}

// table is PJRT_Api.
type table struct {
	header
	version      header
	major, minor int32
	functions    [functionCount]uintptr
}

// objectArgs serves every function that takes one object and returns nothing but an error.
type objectArgs struct {
	header
	object object
}

// textArgs serves every function that takes one object and returns a string that the object owns.
type textArgs struct {
	header
	object object
	text   *byte
	size   int
}

// numberArgs serves every function that takes one object and returns an int.
type numberArgs struct {
	header
	object object
	number int32
}

// childArgs serves every function that takes one object and returns another, which the first owns.
type childArgs struct {
	header
	object, child object
}

// The kinds of namedValue.
const kindFloat, kindBool = 3, 4

type namedValue struct {
	header
	name      *byte
	nameSize  int
	kind      int32
	value     uint64 // a union, of which a float or a bool fills the low bytes
	valueSize int
}

type clientCreateArgs struct {
	header
	options    *namedValue
	numOptions int
	_          [4]uintptr // callbacks for clusters
	client     object
	_          [2]uintptr
}

type devicesArgs struct {
	header
	client     object
	devices    *object
	numDevices int
}

type program struct {
	header
	code       *byte
	codeSize   int
	format     *byte
	formatSize int
}

type compileArgs struct {
	header
	client      object
	program     *program
	options     *byte
	optionsSize int
	executable  object
}

// immutableOnlyDuringCall lets the plugin read host memory only until the call returns.
const immutableOnlyDuringCall = 0

type fromHostArgs struct {
	header
	client    object
	data      unsafe.Pointer
	dtype     int32
	dims      *int
	numDims   int
	_         [2]uintptr // strides; none means row-major
	semantics int32
	device    object
	_         [2]uintptr // memory and layout; none means the device's defaults
	done      object
	buffer    object
}

type executeOptions struct {
	header
	_       [7]uintptr // callbacks, a launch's number, and arguments that may not be consumed
	context object
}

type executeArgs struct {
	header
	executable object
	options    *executeOptions
	arguments  **object
	numDevices int
	numArgs    int
	outputs    **object
	completed  *object // an event for each device
	device     object
}

// layout is PJRT_Buffer_MemoryLayout of the tiled kind, without tiles.
type layout struct {
	header
	tiled        header
	minorToMajor *int
	rank         int
	_            [3]uintptr
	kind         int32
}

type toHostArgs struct {
	header
	buffer object
	layout *layout
	dst    unsafe.Pointer
	size   int
	event  object
}
