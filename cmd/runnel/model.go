package main

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/cmd/runnel/internal/inputs"
	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/models"
	"github.com/runnel-ml/runnel/savedmodel"
)

// modelFlags say which part of a model to use.
type modelFlags struct {
	tags      []string
	signature string

	fetch, feed, init []string

	fallback fallbackFlags
	options  []runnel.Option // of the runtime
}

func (f *modelFlags) register(flags *pflag.FlagSet) {
	flags.StringVarP(&f.signature, "signature", "s", "", "use the signature with this `NAME` (default: serving_default, "+
		"or the only one)")
	f.fallback.register(flags)
	flags.StringSliceVar(&f.tags, "tags", nil,
		"use the meta graph with exactly these `TAGS` (default: found automatically)")
	flags.StringSliceVar(&f.fetch, "fetch", nil, "compute these `TENSORS` of a GraphDef, or of a SavedModel instead of "+
		"a signature")
	flags.StringSliceVar(&f.feed, "feed", nil, "treat these `TENSORS` as inputs, though they are not placeholders")
	flags.StringSliceVar(&f.init, "init", nil, "first run these `NODES` of the graph, such as init_all_tables")
}

// entry is the part of a loaded model that a command calls.
type entry struct {
	runtime  *runnel.Runtime
	inputs   []inputs.Spec
	call     func(*runnel.Scope, runnel.Named) (runnel.Named, error)
	function func() (*runnel.Function, error) // takes the inputs in order
}

func (f *modelFlags) newRuntime() *runnel.Runtime {
	return runnel.New(append(f.fallback.options(), f.options...)...)
}

func (f *modelFlags) load(ctx context.Context, path string) (*entry, error) {
	if err := f.fallback.open(); err != nil {
		return nil, err
	}
	if named, err := f.byTensors(path); err != nil {
		return nil, err
	} else if named {
		return f.loadGraph(ctx, path)
	}
	e := &entry{runtime: f.newRuntime()}
	options := []models.Option{models.WithRuntime(e.runtime)}
	if f.tags != nil {
		options = append(options, savedmodel.WithTags(f.tags...))
	}
	if f.signature != "" {
		options = append(options, models.WithSignatures(f.signature))
	}
	loaded, err := models.Open(ctx, path, options...)
	if err != nil {
		return nil, err
	}
	signature := loaded.Signature(f.signature)
	for _, p := range signature.Inputs() {
		e.inputs = append(e.inputs, inputs.Spec{
			Name: p.Name, DType: dense.DType(p.DType), Shape: op.Shape{Ranked: p.Shape != nil, Dims: p.Shape},
			Optional: p.Optional,
		})
	}
	e.call, e.function = signature.Call, signature.Function
	return e, signature.Err()
}

// inputFlags say which files to feed, and how to read them.
type inputFlags struct {
	files   []string
	header  string
	options inputs.Options
}

const inputHelp = `Each --input is NAME=FILE, where FILE is .npy, .npz, JSON, CSV, PNG or JPEG.
NAME may be left out if the signature has one input, or if the file names its arrays, keys or columns
after the inputs. Numbers are converted to the input's dtype, and one example becomes a batch of one.
A picture gives RGB or grey values from 0 to 255.`

func (f *inputFlags) register(flags *pflag.FlagSet) {
	flags.StringArrayVarP(&f.files, "input", "i", nil, "feed `[NAME=]FILE`; repeat it for each input")
	flags.StringVar(&f.header, "header", "auto", "whether a CSV file's first row names its columns: `yes|no|auto`")
	flags.BoolVar(&f.options.Resize, "resize", false, "scale pictures to the size that the model takes")
	flags.Float64SliceVar(&f.options.Pixels, "pixels", nil,
		"map a picture's 0 and 255 to `BLACK,WHITE`, such as 0,1 or -1,1")
	flags.Lookup("pixels").DefValue = ""
}

// check reports mistakes of usage, before any file is read.
func (f *inputFlags) check() error {
	var known bool
	f.options.Header, known = map[string]inputs.Header{
		"auto": inputs.HeaderAuto, "yes": inputs.HeaderYes, "no": inputs.HeaderNo,
	}[f.header]
	if !known {
		return usagef("--header is %q, but must be yes, no or auto", f.header)
	}
	if f.options.Pixels != nil && len(f.options.Pixels) != 2 {
		return usagef("--pixels is %v, but must be two numbers such as 0,1", f.options.Pixels)
	}
	return nil
}
