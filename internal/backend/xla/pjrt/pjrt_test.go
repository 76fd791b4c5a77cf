//go:build linux || darwin

package pjrt

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/ebitengine/purego"

	"github.com/runnel-ml/runnel/internal/backend/xla"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
)

// compile builds C source against the header that RUNNEL_PJRT_HEADER names, as a shared library.
func compile(t *testing.T, source string) string {
	t.Helper()
	header := os.Getenv("RUNNEL_PJRT_HEADER")
	if _, err := exec.LookPath("cc"); err != nil || header == "" {
		t.Skip("this needs a C compiler, and RUNNEL_PJRT_HEADER set to the path of pjrt_c_api.h")
	}
	library := filepath.Join(t.TempDir(), "plugin.so")
	cmd := exec.Command("cc", "-shared", "-fPIC", "-I", filepath.Dir(header), "-o", library, "-x", "c", "-")
	cmd.Stdin = strings.NewReader(source)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return library
}

func TestLayoutsMatchTheHeader(t *testing.T) {
	source := "#include \"pjrt_c_api.h\"\n"
	assert := func(expression string, want any) {
		source += fmt.Sprintf("_Static_assert(%s == %d, %[1]q);\n", expression, want)
	}
	for name, c := range map[string]struct {
		mirror any
		fields string // one for each of the mirror's after its header
	}{
		"Plugin_Initialize_Args":        {struct{ header }{}, ""},
		"Error_Destroy_Args":            {objectArgs{}, "error"},
		"Event_Destroy_Args":            {objectArgs{}, "event"},
		"Event_Await_Args":              {objectArgs{}, "event"},
		"Buffer_Destroy_Args":           {objectArgs{}, "buffer"},
		"LoadedExecutable_Destroy_Args": {objectArgs{}, "executable"},
		"Error_Message_Args":            {textArgs{}, "error message message_size"},
		"DeviceDescription_Kind_Args":   {textArgs{}, "device_description device_kind device_kind_size"},
		"Error_GetCode_Args":            {numberArgs{}, "error code"},
		"DeviceDescription_Id_Args":     {numberArgs{}, "device_description id"},
		"Device_GetDescription_Args":    {childArgs{}, "device device_description"},
		"NamedValue":                    {namedValue{}, "name name_size type float_value value_size"},
		"Client_Create_Args": {clientCreateArgs{},
			"create_options num_options kv_get_callback client kv_try_get_callback"},
		"Client_AddressableDevices_Args": {devicesArgs{}, "client addressable_devices num_addressable_devices"},
		"Program":                        {program{}, "code code_size format format_size"},
		"Client_Compile_Args": {compileArgs{},
			"client program compile_options compile_options_size executable"},
		"ExecuteOptions":           {executeOptions{}, "send_callbacks context"},
		"Buffer_ToHostBuffer_Args": {toHostArgs{}, "src host_layout dst dst_size event"},
		"Buffer_MemoryLayout": {layout{},
			"tiled tiled.minor_to_major tiled.minor_to_major_size tiled.tile_dims type"},
		"Client_BufferFromHostBuffer_Args": {fromHostArgs{},
			"client data type dims num_dims byte_strides host_buffer_semantics device memory done_with_host_buffer buffer"},
		"LoadedExecutable_Execute_Args": {executeArgs{},
			"executable options argument_lists num_devices num_args output_lists device_complete_events execute_device"},
	} {
		mirror, fields := reflect.TypeOf(c.mirror), strings.Fields(c.fields)
		if assert("sizeof(PJRT_"+name+")", mirror.Size()); len(fields)+1 != mirror.NumField() {
			t.Fatalf("%s has %d fields, but %q are listed", mirror, mirror.NumField(), fields)
		}
		for i, field := range fields {
			assert(fmt.Sprintf("offsetof(PJRT_%s, %s)", name, field), mirror.Field(i+1).Offset)
		}
	}
	for i, name := range strings.Fields("INVALID PRED S8 S16 S32 S64 U8 U16 U32 U64 F16 F32 F64 BF16 C64 C128") {
		assert("PJRT_Buffer_Type_"+name, i)
	}
	assert("offsetof(PJRT_Api, pjrt_api_version.minor_version)", unsafe.Offsetof(table{}.minor))
	assert("offsetof(PJRT_Api, PJRT_Error_Destroy)", unsafe.Offsetof(table{}.functions))
	assert("PJRT_API_MAJOR", majorVersion)
	compile(t, source) // the plugin of the next test shows that each function is where it is looked for
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func wantError(t *testing.T, err error, code status.Code, text string) {
	t.Helper()
	if status.CodeOf(err) != code || !strings.Contains(fmt.Sprint(err), text) {
		t.Errorf("got %v, want %v with %q", err, code, text)
	}
}

func TestOwnershipAndErrors(t *testing.T) {
	path := compile(t, string(must(os.ReadFile("testdata/plugin.c"))))
	devices := must(Open(path, 0.5))
	if len(devices) != 2 || devices[1].Description() != "Pretender" || devices[1].(*device).id != 1 {
		t.Fatalf("the devices are %v", devices)
	}
	_, err := Open(path, 1)
	wantError(t, err, status.FailedPrecondition, "0.5")
	var live func() int
	purego.RegisterLibFunc(&live, must(purego.Dlopen(path, purego.RTLD_LAZY)), "LiveObjects")

	exercise(t, devices[1])
	for range 500 { // until the cleanups of what was only forgotten have run
		if runtime.GC(); live() == 0 {
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
	t.Errorf("%d objects of the plugin were never destroyed", live())
}

func exercise(t *testing.T, d xla.Device) {
	tensors := []dense.Tensor{
		dense.Of([]float32{1, 2, 3, 4, 5, 6}, 2, 3), dense.Scalar(int64(-7)), dense.New(dense.Float32, 0, 2),
		dense.Of([]bool{true, false}), dense.Scalar(2i), dense.Scalar(dense.ToBF16(3)),
	}
	var types []xla.Type
	var args []xla.Buffer
	for _, x := range tensors {
		types, args = append(types, xla.Type{DType: x.DType(), Dims: x.Shape()}), append(args, must(d.Upload(x)))
	}
	results := must(must(d.Compile("plain", types)).Execute(t.Context(), args))
	if !slices.EqualFunc(results, tensors, func(b xla.Buffer, want dense.Tensor) bool {
		defer b.Free()
		return dense.Equal(must(b.Download(t.Context())), want)
	}) {
		t.Error("tensors changed on their way through the device")
	}

	_, err := d.Compile("malformed", nil)
	wantError(t, err, status.InvalidArgument, "the module is malformed")
	_, err = must(d.Compile("faulty", types[:1])).Execute(t.Context(), args[:1])
	wantError(t, err, status.Internal, "the pretended kernel failed")
	_, err = d.Upload(dense.Scalar("text"))
	wantError(t, err, status.InvalidArgument, "string")

	large := dense.New(dense.Float32, 100_000) // two exceed the cap
	first := must(d.Upload(large))
	_, err = d.Upload(large)
	wantError(t, err, status.ResourceExhausted, "out of pretended memory")
	first.Free()
	must(d.Upload(large))
}

func TestNVRTCIsLoadedBeforeThePlugin(t *testing.T) {
	packages := t.TempDir()
	install := func(name, source string) string {
		path := filepath.Join(packages, name)
		must(0, os.MkdirAll(filepath.Dir(path), 0o755))
		return must(path, os.Rename(compile(t, source), path))
	}
	nvrtc := install("nvidia/cuda_nvrtc/lib/libnvrtc.so.12", "int answer;")
	_, err := Open(install("jax_plugins/xla_cuda12/xla_cuda_plugin.so", fmt.Sprintf(`#include <dlfcn.h>
		static long table[8] = {64};
		void* GetPjrtApi(void) { return table; }
		int found;
		__attribute__((constructor)) static void look(void) { found = !!dlopen(%q, RTLD_LAZY | RTLD_NOLOAD); }
		int Found(void) { return found; }`, nvrtc)), 1)
	wantError(t, err, status.FailedPrecondition, "version")
	var found func() int32
	plugin := must(purego.Dlopen(filepath.Join(packages, "jax_plugins/xla_cuda12/xla_cuda_plugin.so"), purego.RTLD_LAZY))
	if purego.RegisterLibFunc(&found, plugin, "Found"); found() == 0 {
		t.Error("the plugin did not find NVRTC loaded")
	}
}

func TestOpenRefusesOtherFiles(t *testing.T) {
	_, err := Open(filepath.Join(t.TempDir(), "absent.so"), 1)
	wantError(t, err, status.NotFound, "absent.so")
	_, err = Open(compile(t, "int answer;"), 1)
	wantError(t, err, status.InvalidArgument, "GetPjrtApi")
	_, err = Open(compile(t, "static long table[8] = {64}; void* GetPjrtApi(void) { return table; }"), 1)
	wantError(t, err, status.FailedPrecondition, "version")
}
