// Command interfacebench times the command, the C library, sessions, and loading and saving, beside TensorFlow.
//
//	go run ./internal/dev/interfacebench -python PYTHON -tensorflow PREFIX -dir SCRATCH
//
// It runs in the repository's root. A ratio is TensorFlow's time over Runnel's. What it builds and writes stays in the
// scratch folder, and is made again only if it is missing.
package main

import (
	"bufio"
	_ "embed"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

//go:embed twins.py
var twins string

var (
	python     = flag.String("python", "python3", "a Python that has TensorFlow")
	tensorflow = flag.String("tensorflow", "/usr/local", "holds include/ and lib/ of TensorFlow's C library")
	dir        = flag.String("dir", filepath.Join(os.TempDir(), "interfacebench"), "the scratch folder")
	only       = flag.String("only", "", "a regular expression that is searched for in the names")
	rows       = flag.Int("rows", 1_000_000, "of the large CSV and JSON files")
	alone      = flag.Bool("alone", false, "leave TensorFlow out, as for a profile")
)

// comparison is one row of the report. Each side returns seconds.
type comparison struct {
	name         string
	ours, theirs func() float64
}

func main() {
	flag.Parse()
	wanted := must(regexp.Compile(*only))
	prepare()
	for _, c := range comparisons() {
		if !wanted.MatchString(c.name) {
			continue
		}
		ours := c.ours()
		line := fmt.Sprintf("%-28s%14.2f µs", c.name, ours*1e6)
		if !*alone {
			theirs := c.theirs()
			line += fmt.Sprintf("   tensorflow%14.2f µs%9.2fx", theirs*1e6, theirs/ours)
		}
		fmt.Println(line)
	}
}

// prepare fills the scratch folder, and moves there.
func prepare() {
	*dir, *tensorflow = must(filepath.Abs(*dir)), must(filepath.Abs(*tensorflow))
	check(os.MkdirAll(*dir, 0o777))
	missing := func(name string) bool {
		_, err := os.Stat(filepath.Join(*dir, name))
		return err != nil
	}
	if missing("runnel") {
		check(command("go", "build", "-o", *dir, "./cmd/runnel").Run())
	}
	if missing("lib") {
		check(command("cmd/libtensorflow/build", *dir+"/lib").Run())
	}
	if missing("speed") {
		check(command("cc", "-O2", "-o", *dir+"/speed", "internal/dev/interfacebench/testdata/speed.c",
			"-I", *tensorflow+"/include", "-L", *dir+"/lib", "-ltensorflow").Run())
	}
	if check(os.Chdir(*dir)); missing("large.json") {
		twin("write_files", strconv.Itoa(*rows))()
	}
}

func command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Stderr, cmd.Env = os.Stderr, append(os.Environ(), "TF_CPP_MIN_LOG_LEVEL=3")
	return cmd
}

// peer is twins.py, which starts on first use and ends with its input.
var peer struct {
	in  io.Writer
	out *bufio.Reader
}

func twin(words ...string) func() float64 {
	return func() (seconds float64) {
		if peer.in == nil {
			cmd := command(*python, "-c", twins)
			peer.in, peer.out = must(cmd.StdinPipe()), bufio.NewReader(must(cmd.StdoutPipe()))
			check(cmd.Start())
		}
		must(fmt.Fprintln(peer.in, strings.Join(words, " ")))
		must(fmt.Fscanln(peer.out, &seconds))
		return seconds
	}
}

// inC runs speed.c on the library in a folder.
func inC(lib string, args []string) func() float64 {
	return func() float64 {
		cmd := command("./speed", args...)
		cmd.Env = append(cmd.Env, "LD_LIBRARY_PATH="+lib)
		return must(strconv.ParseFloat(strings.TrimSpace(string(must(cmd.Output()))), 64))
	}
}

// median times the work that setup returns, by the rule of its namesake in twins.py.
func median(setup func() func()) func() float64 {
	return func() float64 {
		work := setup()
		seconds := func() float64 {
			begin := time.Now()
			work()
			return time.Since(begin).Seconds()
		}
		if first := seconds(); first > 2 {
			return first
		}
		var times []float64
		for end := time.Now().Add(300 * time.Millisecond); len(times) < 3 || time.Now().Before(end); {
			times = append(times, seconds())
		}
		slices.Sort(times)
		return times[len(times)/2]
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}
