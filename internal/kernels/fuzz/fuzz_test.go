package fuzz

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/scratch/guardtest"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	_ "github.com/runnel-ml/runnel/internal/kernels"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/op/grant"
)

var (
	duration = flag.Duration("ops.time", 0, "fuzz for this long, instead of for one round")
	seed     = flag.Uint64("ops.seed", 1, "the seed of the random choices")
	only     = flag.String("ops.run", "", "fuzz only the ops that match this regular expression")
	seedFile = flag.String("ops.seeds", "testdata/seeds.txt", "the calls to start from")
	update   = flag.Bool("ops.update", false, "append a valid call to the seeds for each op that has none")
	patience = flag.Duration("ops.patience", 2*time.Minute, "how long a call may take before it counts as a hang")
)

const (
	callsPerRound = 20 // for each op
	tensorBytes   = 256 << 10
	maxAllocated  = 128 << 20 // by one call, in large blocks; more means that something escapes the limits
	smallBlock    = 4 << 10
	maxKept       = 48
)

// target is what has been learnt about one op.
type target struct {
	sig       *op.Signature
	seeds     []*call
	valid     pool // by ranks and dtypes
	refused   pool // by the words of the error
	example   *call
	succeeded int
}

// pool keeps the latest call of each kind.
type pool []entry

type entry struct {
	kind, complaint string
	call            *call
}

func (p *pool) add(g *generator, e entry) {
	if i := slices.IndexFunc(*p, func(old entry) bool { return old.kind == e.kind }); i >= 0 {
		(*p)[i] = e
	} else if len(*p) < maxKept {
		*p = append(*p, e)
	} else {
		(*p)[g.IntN(maxKept)] = e
	}
}

type fuzzer struct {
	*testing.T
	generator
	checker  checker
	running  atomic.Pointer[call]
	hang     *time.Timer
	reported map[string]bool
	calls    int
}

// particulars matches what differs between two errors of one kind.
var particulars = regexp.MustCompile(
	`\[[^\]]*\]|"(?:[^"\\]|\\.)*"|\b(u?int|float|complex|q|bfloat|bool|string)\w*|-?\d+`)

func TestOps(t *testing.T) {
	limit.TensorBytes.Set(tensorBytes)
	defer limit.TensorBytes.Set(0)
	defer debug.SetGCPercent(debug.SetGCPercent(800))
	defer func(old *os.File) { os.Stderr = old }(os.Stderr)
	os.Stderr = op.Must(os.OpenFile(os.DevNull, os.O_WRONLY, 0)) // where the printing ops write
	defer func() { _ = os.Stderr.Close() }()
	r := rand.New(rand.NewPCG(*seed, 0))
	f := &fuzzer{T: t, generator: generator{Rand: r, producers: map[dense.DType][]*input{}}}
	f.reported = map[string]bool{}
	f.checker = checker{Rand: r, files: grant.Folder(t.TempDir())}
	f.hang = time.AfterFunc(*patience, func() {
		debug.SetTraceback("all")
		panic(fmt.Sprint("this call hangs: ", f.running.Load()))
	})
	defer f.hang.Stop()

	var targets []*target
	guardtest.EachEdge(t, func(t *testing.T, m *guardtest.Memory) {
		debug.SetPanicOnFault(true)
		if f.T, f.checker.guarded = t, m; targets == nil {
			targets = f.targets()
		}
		for start, more := time.Now(), true; more; more = time.Since(start) < *duration/2 {
			for _, target := range targets {
				for range callsPerRound {
					_ = f.try(target, f.next(target)) // most errors are refusals, and try reports the rest
				}
			}
		}
	})
	f.T = t
	f.report(targets)
}

// targets returns every op that has a kernel, after running the seeds.
func (f *fuzzer) targets() (targets []*target) {
	byName, wanted := map[string]*target{}, regexp.MustCompile(*only)
	for _, name := range op.Names() {
		if op.Lookup(name).Kernel != nil {
			byName[name] = &target{sig: op.Must(op.SignatureOf(name))}
			if wanted.MatchString(name) {
				targets = append(targets, byName[name])
			}
		}
	}
	for line := range strings.Lines(string(op.Must(os.ReadFile(*seedFile)))) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		text, mayFail := strings.CutPrefix(line, "!")
		c, err := parse(text)
		if err != nil {
			f.Errorf("%s: %v", line, err)
			continue
		}
		target := byName[c.sig.Name]
		if err := f.try(target, c); err == nil {
			target.seeds = append(target.seeds, c)
		} else if !mayFail {
			f.Errorf("the seed %s gives the error %v", line, err)
		}
	}
	return targets
}

func (f *fuzzer) next(t *target) *call {
	f.tame, f.hints = len(t.seeds) == 0 && (*update || len(t.valid) == 0) || f.oneIn(4), nil
	var valid *call
	if len(t.seeds) > 0 && f.oneIn(2) {
		valid = pick(&f.generator, t.seeds)
	} else if len(t.valid) > 0 {
		valid = pick(&f.generator, t.valid).call
	}
	switch choice := f.IntN(16); {
	case choice < 2 && valid != nil && !f.tame:
		return f.hollow(valid)
	case choice < 6 && valid != nil && !f.tame:
		return f.spike(valid)
	case choice < 14 && valid != nil:
		return f.mutate(valid, "")
	case choice < 15 && len(t.refused) > 0: // later complaints tend to come from deeper checks
		e := t.refused[max(f.IntN(len(t.refused)), f.IntN(len(t.refused)))]
		return f.mutate(e.call, e.complaint)
	}
	return f.call(t.sig)
}

func allocated() (bytes, blocks uint64) {
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/allocs:objects"}}
	metrics.Read(samples)
	return samples[0].Value.Uint64(), samples[1].Value.Uint64()
}

// try checks a call, and learns from the result.
func (f *fuzzer) try(t *target, c *call) error {
	f.calls++
	f.running.Store(c)
	f.hang.Reset(*patience)
	oldBytes, oldBlocks := allocated()
	outputs, err := f.checker.check(c)
	if bytes, blocks := allocated(); bytes-oldBytes > maxAllocated+(blocks-oldBlocks)*smallBlock {
		err = findingf("it allocates %d MiB", (bytes-oldBytes)>>20)
	}
	if err == nil {
		f.learn(t, c, outputs)
		return nil
	}
	kind := particulars.ReplaceAllString(err.Error(), "")
	if !isFinding(err) {
		t.refused.add(&f.generator, entry{kind, err.Error(), c})
	} else if kind = c.sig.Name + kind[:min(len(kind), 32)]; !f.reported[kind] {
		f.reported[kind] = true
		f.Errorf("%v\n%s", err, c)
	}
	return err
}

func (f *fuzzer) learn(t *target, c *call, outputs []dense.Tensor) {
	t.succeeded++
	empty := len(outputs) > 0 && outputs[0].Len() == 0
	kind := fmt.Sprint(empty, xslices.Map(c.inputs(), func(in *input) int { return len(in.shape)<<8 | int(in.dtype) }))
	t.valid.add(&f.generator, entry{kind: kind, call: c})
	wanted := *update && len(t.seeds) == 0 && !empty && len(c.String()) < 400
	if wanted && (t.example == nil || merit(c) > merit(t.example)) {
		t.example = c
	}
	if len(c.tree()) > 3 {
		return
	}
	for i, out := range outputs {
		if out.DType().IsBoxed() {
			f.offer(&input{dtype: out.DType(), from: c, output: i})
		}
	}
	if inputs := c.inputs(); len(inputs) > 0 && inputs[0].dtype == dense.Resource {
		f.offer(&input{dtype: dense.Resource, from: c, output: firstInput})
	}
}

// offer keeps the latest result of each op as an input for others.
func (f *fuzzer) offer(in *input) {
	made := slices.DeleteFunc(f.producers[in.dtype], func(old *input) bool {
		return old.from.sig == in.from.sig && old.output == in.output
	})
	f.producers[in.dtype] = append(made, in)
}

// merit prefers as a seed a call that is short, in float32, and whose inputs are small but not trivial.
func merit(c *call) int {
	score := -len(c.String())
	for _, part := range c.tree() {
		for _, in := range part.inputs() {
			if n := dense.Count(in.shape); in.from == nil && n > 0 && n < 500 {
				score += 30 + 4*min(n, 6) + 6*min(len(in.shape), 2)
			}
			if in.dtype == dense.Float32 {
				score += 5
			}
		}
	}
	return score
}

func (f *fuzzer) report(targets []*target) {
	var unreached, examples []string
	succeeded := 0
	for _, t := range targets {
		if succeeded += t.succeeded; t.succeeded == 0 {
			unreached = append(unreached, t.sig.Name)
		}
		if t.example != nil {
			examples = append(examples, t.example.String()+"\n")
		}
	}
	f.Logf("seed %d: %d calls, of which %d ran; %d of %d ops ran, all but %v",
		*seed, f.calls, succeeded, len(targets)-len(unreached), len(targets), unreached)
	if *update {
		text := string(op.Must(os.ReadFile(*seedFile))) + strings.Join(examples, "")
		if err := os.WriteFile(*seedFile, []byte(text), 0o644); err != nil {
			f.Error(err)
		}
	}
}
