package serving

import (
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/runnel-ml/runnel/internal/model/modeltest"
)

func (f fixture) write(name, text string) {
	f.change(func() { f.files[name] = &fstest.MapFile{Data: []byte(text), ModTime: time.Now()} })
}

func TestAVersionWhoseFilesChangeIsLoadedAgain(t *testing.T) {
	f := newFixture(t, Options{}, "counter")
	poll := func(total string) {
		t.Helper()
		if err := f.poll("counter"); err != nil {
			t.Error(err)
		}
		f.states("counter", "1:AVAILABLE")
		f.expect(counterPredict, readCounter, 200, total)
	}
	f.expect(counterPredict, `{"signature_name":"add","inputs":1}`, 200, "12.0")
	f.write("counter/1/notes.txt", "not a part of the model")
	poll("24.0")
	record := warmupRecord(t)
	f.write("counter/1/"+warmupFile, record[:20])
	poll("24.0") // it does not load, so what was loaded stays
	f.write("counter/1/"+warmupFile, record+record)
	poll("28.0")
	f.expect(counterPredict, `{"signature_name":"add","inputs":1}`, 200, "16.0")
	poll("32.0")
}

func TestNamesReachTheLogEscaped(t *testing.T) {
	var log strings.Builder
	f := newFixture(t, Options{Logger: slog.New(slog.NewJSONHandler(&log, nil))}, "counter")
	f.putFiles("counter/2", modeltest.RenameOps(t, "counter", map[string]string{"ReadVariableOp": "Odd\u009b\x7f"}))
	if err := f.poll("counter"); err != nil || !strings.Contains(log.String(), "Odd") ||
		strings.ContainsAny(log.String(), "\u009b\x7f") {
		t.Errorf("got %v, and the log %q", err, log.String())
	}
}

func TestASlowCopyServesOnlyOnceItIsWhole(t *testing.T) {
	record, files := warmupRecord(t), modeltest.Files(t, "counter")
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Options{PollInterval: time.Second}, "counter")
		f.putFiles("counter/2", files)
		for n := range 10 { // each part would load
			f.write("counter/2/"+warmupFile, strings.Repeat(record, n+1))
			time.Sleep(700 * time.Millisecond)
			f.expect(counterPredict, readCounter, 200, "20.0")
		}
		time.Sleep(3 * time.Second)
		f.expect(counterPredict, readCounter, 200, "60.0")

		time.Sleep(time.Hour)
		var looks atomic.Int64
		f.change(func() {
			f.opened = func(name string) {
				if name == "counter/2" {
					looks.Add(1)
				}
			}
		})
		if time.Sleep(100 * time.Second); looks.Load() != 10 {
			t.Errorf("100 polls looked at an old version's files %d times", looks.Load())
		}
		f.write("counter/2/"+warmupFile, record)
		time.Sleep(13 * time.Second)
		f.expect(counterPredict, readCounter, 200, "24.0")
	})
}

func TestTheProgramHearsOfAReloadOnceTheOldVersionHasLeft(t *testing.T) {
	var f fixture
	var heard []*version
	serving := func() *version { return (*f.models.Load())["counter"].routes.Load().latest }
	f = newFixture(t, Options{OnUnload: func() { heard = append(heard, serving()) }}, "counter")
	old := serving()
	f.write("counter/1/"+warmupFile, warmupRecord(t))
	if err := f.poll("counter"); err != nil || len(heard) != 1 || heard[0] == old {
		t.Errorf("got %v and calls while %v served, want one after %p had left", err, heard, old)
	}
}
