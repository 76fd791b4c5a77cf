package serving

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"
	"weak"

	"google.golang.org/protobuf/proto"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/model/modeltest"
	pb "github.com/runnel-ml/runnel/serving/servingpb"
)

const (
	counterPredict = "POST /v1/models/counter:predict"
	readCounter    = `{"signature_name":"read","inputs":{}}`
)

// states checks a model's versions against a list such as "2:END 1:AVAILABLE".
func (f fixture) states(name, want string) {
	f.t.Helper()
	response, _ := f.status(target{model: name})
	var got []string
	for _, s := range response.GetModelVersionStatus() {
		got = append(got, fmt.Sprint(s.GetVersion(), ":", s.GetState()))
	}
	if strings.Join(got, " ") != want {
		f.t.Errorf("the versions of %s are %q, want %s", name, got, want)
	}
}

func TestLayouts(t *testing.T) {
	f := newFixture(t, Options{})
	for _, folder := range []string{"bare", "named/v0.1", "padded/007", "padded/x", "root/m/1"} {
		f.put(t, folder, "counter")
	}
	f.put(t, "broken/1", "counter", modeltest.Shard)
	f.put(t, "fallback/1", "counter")
	f.put(t, "fallback/2", "counter", modeltest.Index)
	f.change(func() { f.files["empty/readme"] = new(fstest.MapFile) })
	for path, want := range map[string]string{
		"bare": "1:AVAILABLE", "padded": "7:AVAILABLE", "fallback": "2:END 1:AVAILABLE", "empty": "",
	} {
		f.set(Model{Name: "m", Path: path})
		if f.states("m", want); f.Ready() != (want != "") {
			t.Errorf("%s: Ready is %v", path, f.Ready())
		}
	}
	for path, want := range map[string]string{
		"named": "rename v0.1, or serve named/v0.1", "root": "serve root/m",
		"broken": "version 1 of broken", "no": "listing no",
	} {
		if err := f.SetModels(t.Context(), Model{Name: "m", Path: path}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", path, err, want)
		}
	}
}

func TestPoliciesAndLabels(t *testing.T) {
	f := newFixture(t, Options{}, "counter")
	f.put(t, "counter/2", "counter")
	f.put(t, "counter/10", "counter")
	f.expect(counterPredict, `{"signature_name":"add","inputs":1}`, 200, "12.0")
	for _, c := range []struct {
		model Model
		fails bool
		want  string
	}{
		{Model{Latest: AllVersions, Labels: map[string]int64{"old": 1}}, false, "10:AVAILABLE 2:AVAILABLE 1:AVAILABLE"},
		{Model{Latest: 2, Labels: map[string]int64{"new": 3}}, true, "10:AVAILABLE 2:AVAILABLE 1:AVAILABLE"},
		{Model{Versions: []int64{3}}, true, "10:AVAILABLE 2:AVAILABLE 1:AVAILABLE"},
		{Model{Versions: []int64{1, 2}, Labels: map[string]int64{"old": 1}}, false, "10:END 2:AVAILABLE 1:AVAILABLE"},
	} {
		c.model.Name, c.model.Path = "counter", "counter"
		if err := f.SetModels(t.Context(), c.model); (err != nil) != c.fails {
			t.Errorf("%+v: %v", c.model, err)
		}
		f.states("counter", c.want)
	}
	f.expect("POST /v1/models/counter/labels/old:predict", readCounter, 200, "24.0") // never loaded again
	f.expect(counterPredict, readCounter, 200, "20.0")

	early := newFixture(t, Options{EarlyLabels: true}, "counter")
	early.set(Model{Name: "counter", Path: "counter", Labels: map[string]int64{"next": 2}})
	early.expect("POST /v1/models/counter/labels/next:predict", readCounter, 404, "Specific(counter, 2)")
}

func TestSwapsFailNoRequest(t *testing.T) {
	f := newFixture(t, Options{}, "counter")
	first, _ := f.find(target{model: "counter"})
	unloaded := weak.Make(first)
	var callers sync.WaitGroup
	var done atomic.Bool
	for range 2 {
		callers.Go(func() {
			for ; !done.Load() && !t.Failed(); runtime.Gosched() {
				f.expect(counterPredict, readCounter, 200, "20.0")
			}
		})
	}
	step := func(fails bool, want string) {
		t.Helper()
		if err := f.poll("counter"); (err != nil) != fails {
			t.Errorf("polling: %v", err)
		}
		f.states("counter", want)
	}
	f.put(t, "counter/2", "counter", modeltest.Index, modeltest.Shard)
	step(false, "2:END 1:AVAILABLE")
	f.expect("GET /v1/models/counter/versions/2", "", 200, "variables.index")
	f.put(t, "counter/2", "counter")
	step(false, "2:AVAILABLE 1:END")
	f.put(t, "counter/3", "counter")
	f.change(func() { f.broken = true })
	step(true, "2:AVAILABLE 1:END")
	f.change(func() { f.broken = false })
	step(false, "3:AVAILABLE 2:END 1:END")
	f.change(func() { f.files = fstest.MapFS{"counter/readme": {}} })
	step(false, "3:AVAILABLE 2:END 1:END")
	done.Store(true)
	callers.Wait()
	if runtime.GC(); unloaded.Value() != nil {
		t.Error("the first version is still in memory")
	}
}

func TestPollsAndRetriesWhileOthersServe(t *testing.T) {
	f := newFixture(t, Options{PollInterval: time.Millisecond, RetryInterval: 1, LoadRetries: 2}, "counter", "plain")
	attempts := make(chan struct{})
	var polled atomic.Bool // a load opens a file more than once
	f.change(func() {
		f.opened = func(name string) {
			if name == "counter" {
				polled.Store(true)
			} else if name == "counter/2/"+warmupFile && polled.Swap(false) {
				attempts <- struct{}{}
				attempts <- struct{}{}
			}
		}
	})
	eventually(polled.Load)
	damaged := modeltest.Files(t, "counter")
	damaged[warmupFile] = &fstest.MapFile{Data: []byte("not a record")}
	f.putFiles("counter/2", damaged)
	for range 3 {
		<-attempts // the load is stuck until the next receive
		f.states("counter", "2:LOADING 1:AVAILABLE")
		f.expect(counterPredict, readCounter, 200, "20.0")
		f.expect(plainPredict, `{"signature_name":"any","inputs":1}`, 200, "1.0")
		<-attempts
	}
	if err := f.poll("counter"); err != nil { // a fourth attempt would hang
		t.Error(err)
	}
}

// warmupRecord returns a request that adds one to the counter, as a TFRecord.
func warmupRecord(t *testing.T) string {
	request := predictRequest(t, "another name", "add", runnel.Scalar[float32](1))
	data, err := proto.Marshal(&pb.PredictionLog{
		LogType: &pb.PredictionLog_PredictLog_{PredictLog: &pb.PredictionLog_PredictLog{Request: request}},
	})
	if err != nil {
		t.Fatal(err)
	}
	record := binary.LittleEndian.AppendUint64(nil, uint64(len(data)))
	record = binary.LittleEndian.AppendUint32(record, checksum(record))
	return string(binary.LittleEndian.AppendUint32(append(record, data...), checksum(data)))
}

func TestWarmup(t *testing.T) {
	one := warmupRecord(t)
	for _, c := range []struct {
		file         string
		skip         bool
		state, total string
	}{
		{one + one, false, "AVAILABLE", "28.0"},
		{one, true, "AVAILABLE", "20.0"},
		{one + one[:20], false, "DATA_LOSS", "20.0"},
		{strings.Repeat(one, 1001), false, "more than 1000", "20.0"},
	} {
		f := newFixture(t, Options{SkipWarmup: c.skip}, "counter")
		f.put(t, "counter/2", "counter")
		f.change(func() { f.files["counter/2/"+warmupFile] = &fstest.MapFile{Data: []byte(c.file)} })
		if err := f.poll("counter"); err != nil {
			t.Error(err)
		}
		f.expect("GET /v1/models/counter/versions/2", "", 200, c.state)
		f.expect(counterPredict, readCounter, 200, c.total)
	}
}

func TestConfigFiles(t *testing.T) {
	models, err := ParseModels([]byte(`model_config_list {
		config { name: "a" base_path: "/a" model_platform: "tensorflow" version_labels { key: "stable" value: 3 }
			model_version_policy { specific { versions: 3 versions: 4 } } }
		config: { name: 'b', base_path: "/b", model_version_policy: { all: {} } }, # a comment
		config { name: "c" base_path: "/c" model_version_policy { latest { num_versions: 2 } } } }`))
	if want := []Model{
		{Name: "a", Path: "/a", Versions: []int64{3, 4}, Labels: map[string]int64{"stable": 3}},
		{Name: "b", Path: "/b", Latest: AllVersions}, {Name: "c", Path: "/c", Latest: 2},
	}; err != nil || !reflect.DeepEqual(models, want) {
		t.Errorf("got %+v and %v", models, err)
	}
	const a = `config { name: "a" base_path: "/a" }`
	for _, text := range []string{"", "model_config_list {" + a + a + "}", `model_config_list { config { nam: "a" } }`} {
		if _, err := ParseModels([]byte(text)); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}

	batching, err := ParseBatching([]byte(`max_batch_size { value: 32 } batch_timeout_micros { value: 500 }
		enable_large_batch_splitting { value: true } max_execution_batch_size { value: 8 } allowed_batch_sizes: [4, 8]`))
	want := &Batching{MaxRows: 32, SplitRows: 8, Wait: 500 * time.Microsecond, Sizes: []int{4, 8}}
	if err != nil || !reflect.DeepEqual(batching, want) {
		t.Errorf("got %+v and %v", batching, err)
	}
	for _, text := range []string{"allowed_batch_sizes: 8", "max_batch_size: 8", "max_batch_size { value: -1 }"} {
		if _, err := ParseBatching([]byte(text)); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestTheProgramHearsOfEachUnload(t *testing.T) {
	unloads := 0
	f := newFixture(t, Options{OnUnload: func() { unloads++ }}, "counter")
	f.put(t, "counter/2", "counter")
	if err := f.poll("counter"); err != nil || unloads != 1 {
		t.Errorf("a swap gave %d calls, and %v", unloads, err)
	}
	if f.set(); unloads != 2 {
		t.Errorf("a swap and a removal gave %d calls", unloads)
	}
}
