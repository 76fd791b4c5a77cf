package main

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"math"
	"os"
	"os/signal"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/runnel-ml/runnel/internal/model/saved/savedfs"
	"github.com/runnel-ml/runnel/savedmodel"
	"github.com/runnel-ml/runnel/serving"
)

// serveFlags are tensorflow_model_server's, and a few more.
type serveFlags struct {
	listenFlags
	options                       serving.Options
	name, basePath, configFile    string
	batching, independentRows     bool
	batchingFile                  string
	warmup, jsonLog               bool
	tags                          []string
	pollSeconds, configSeconds    float64
	retryMicros, restMilliseconds int64
}

// ignoredFlags are those of tensorflow_model_server that tune what Runnel does not have.
var ignoredFlags = []string{
	"tensorflow_intra_op_parallelism", "tensorflow_inter_op_parallelism", "tensorflow_session_parallelism",
	"per_process_gpu_memory_fraction", "flush_filesystem_caches", "num_load_threads", "num_unload_threads",
	"grpc_max_threads", "grpc_channel_arguments", "remove_unused_fields_from_bundle_metagraph",
}

func serveCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve [MODEL]",
		Short: "Serve models with TensorFlow Serving's REST and gRPC APIs",
		Long: `Serve models with TensorFlow Serving's REST and gRPC APIs, flags and configuration files.

MODEL is a SavedModel, or a folder whose numbered children are its versions. It is served under the name of its
folder, with REST on port 8501 and gRPC on 8500. Only this machine can connect, unless --host says otherwise.`,
		Example: `  runnel serve models/ranker
  curl -d '{"instances": [[1.0, 2.0]]}' localhost:8501/v1/models/ranker:predict
  runnel serve --host=0.0.0.0 --rest_api_port=8501 --model_config_file=models.config`,
		Args: cobra.MaximumNArgs(1),
		RunE: action(func(cmd *cobra.Command, args []string) error {
			if err := f.resolve(cmd, args); err != nil {
				return err
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGTERM)
			defer stop()
			if os.Getenv("GOGC") == "" {
				paceCollector()
			}
			return f.serve(ctx)
		}),
	}
	f.register(cmd.Flags())
	return cmd
}

func (f *serveFlags) register(flags *pflag.FlagSet) {
	o := &f.options
	flags.SortFlags = false
	flags.StringVar(&f.name, "model_name", "", "serve the model as `NAME` (default: MODEL's folder, or \"default\")")
	flags.StringVar(&f.basePath, "model_base_path", "",
		"serve the versions in `PATH` (default: $MODEL_BASE_PATH/$MODEL_NAME)")
	flags.StringVar(&f.configFile, "model_config_file", "", "serve the models listed in `FILE` instead")
	flags.Float64Var(&f.configSeconds, "model_config_file_poll_wait_seconds", 0, "read that file again this often")
	flags.Float64Var(&f.pollSeconds, "file_system_poll_wait_seconds", 1, "look for new versions this often; 0 for never")
	flags.IntVar(&o.LoadRetries, "max_num_load_retries", 5, "retries of a failed version whose files stay the same")
	flags.Int64Var(&f.retryMicros, "load_retry_interval_micros", 60e6, "time between those retries")
	flags.StringSliceVar(&f.tags, "saved_model_tags", nil, "use the meta graph with exactly these `TAGS` (default: serve)")
	flags.BoolVar(&f.warmup, "enable_model_warmup", true, "replay a version's recorded requests before it takes traffic")
	flags.BoolVar(&o.EarlyLabels, "allow_version_labels_for_unavailable_models", false,
		"let a new label name a version that is not available")
	flags.BoolVar(&o.AllowReload, "enable_config_reload", false, "let gRPC clients replace the list of models")
	flags.BoolVar(&f.batching, "enable_batching", false, "join concurrent requests into batches")
	flags.StringVar(&f.batchingFile, "batching_parameters_file", "", "read the sizes of batches from `FILE`")
	flags.BoolVar(&f.independentRows, "assume_independent_rows", false,
		"also batch signatures that are not proved to keep rows apart")
	f.listenFlags.register(flags)
	flags.Int64Var(&f.restMilliseconds, "rest_api_timeout_in_ms", 30000, "time limit of a REST request")
	flags.IntVar(&o.MaxConcurrent, "rest_api_num_threads", 0, "requests that a version runs at once (default: 4 per CPU)")
	flags.IntVar(&o.MaxQueued, "max_queued_requests", 1024, "requests that may wait for a version")
	flags.Int64Var(&o.MaxRequestBytes, "max_request_bytes", 256<<20,
		"size of a REST body, and of what a request expands to")
	flags.IntVar(&o.MaxMessageBytes, "grpc_max_message_bytes", math.MaxInt32, "size of a gRPC message")
	flags.BoolVar(&o.CORS, "rest_api_enable_cors_support", false, "let pages from any origin call the REST API")
	flags.BoolVar(&o.TensorContent, "enable_serialization_as_tensor_content", false, "answer gRPC calls in tensor_content")
	flags.BoolVar(&f.jsonLog, "log_json", false, "log in JSON")
	for _, name := range ignoredFlags {
		flags.String(name, "", "")
		flags.Lookup(name).Deprecated, flags.Lookup(name).Hidden = "it has no effect in Runnel", true
	}
}

// resolve settles what the flags, the argument and the environment leave open.
func (f *serveFlags) resolve(cmd *cobra.Command, args []string) error {
	switch name, base := os.Getenv("MODEL_NAME"), os.Getenv("MODEL_BASE_PATH"); {
	case len(args) == 1 && (f.basePath != "" || f.configFile != ""):
		return usagef("give only one of MODEL, --model_base_path and --model_config_file")
	case len(args) == 1:
		folder, err := servedFolder(args[0])
		if err != nil {
			return err
		}
		f.basePath, f.name = folder, cmp.Or(f.name, lastName(folder))
		if !cmd.Flags().Changed("rest_api_port") {
			f.restPort = 8501
		}
	case f.basePath == "" && name != "" && base != "":
		f.basePath, f.name = strings.TrimRight(base, "/")+"/"+name, cmp.Or(f.name, name)
	case f.basePath == "" && f.configFile == "":
		return usagef("serve needs a MODEL, --model_base_path or --model_config_file")
	}
	switch {
	case f.batchingFile != "" && !f.batching:
		return usagef("--batching_parameters_file needs --enable_batching")
	case f.independentRows && !f.batching:
		return usagef("--assume_independent_rows needs --enable_batching")
	case f.port == 0 && f.restPort == 0 && f.socket == "":
		return usagef("there is nothing to listen on: --port and --rest_api_port are both 0")
	}

	const never = -1
	o := &f.options
	o.Open, o.SkipWarmup, o.LoadRetries = openModels, !f.warmup, cmp.Or(o.LoadRetries, never)
	o.PollInterval, o.OnUnload = cmp.Or(seconds(f.pollSeconds), never), freeMemorySoon
	o.RetryInterval = max(time.Duration(f.retryMicros)*time.Microsecond, 1)
	o.Timeout = cmp.Or(time.Duration(f.restMilliseconds)*time.Millisecond, never)
	if f.tags != nil {
		o.Load = append(o.Load, savedmodel.WithTags(f.tags...))
	}
	if o.Logger = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)); f.jsonLog {
		o.Logger = slog.New(slog.NewJSONHandler(cmd.ErrOrStderr(), nil))
	}
	var err error
	if f.batchingFile != "" {
		o.Batching, err = parseFile(f.batchingFile, serving.ParseBatching)
	} else if f.batching {
		o.Batching = new(serving.Batching)
	}
	if o.Batching != nil {
		o.Batching.AssumeIndependentRows = f.independentRows
	}
	return err
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

func isURL(path string) bool { return strings.Contains(path, "://") }

func lastName(folder string) string {
	if isURL(folder) {
		folder, _, _ = strings.Cut(folder, "?")
	}
	return path.Base(filepath.ToSlash(folder))
}

// servedFolder returns the absolute path of a model that is named by its folder, or by its saved_model.pb.
func servedFolder(model string) (string, error) {
	if isURL(model) {
		return model, nil
	}
	return filepath.Abs(savedfs.Folder(model))
}

// openBucket is replaced in a build that has the cloud SDKs.
var openBucket = func(_ context.Context, url string) (fs.FS, error) {
	return nil, fmt.Errorf("%s is in a bucket, which needs a runnel that is built with -tags cloud", url)
}

func openModels(ctx context.Context, path string) (fs.FS, error) {
	if isURL(path) {
		return openBucket(ctx, path)
	}
	return os.DirFS(path), nil
}

func parseFile[T any](name string, parse func([]byte) (T, error)) (value T, err error) {
	text, err := os.ReadFile(name)
	if err != nil {
		return value, err
	}
	if value, err = parse(text); err != nil {
		err = fmt.Errorf("%s: %w", name, err)
	}
	return value, err
}

// serve runs until ctx ends. The ports open once the models are ready, as TensorFlow Serving's do.
func (f *serveFlags) serve(ctx context.Context) error {
	front, err := f.newFront(&f.options)
	if err != nil {
		return err
	}
	server := serving.New(f.options)
	defer briefly(func() { _ = server.Close() }) // always nil
	loaded := make(chan error, 1)
	go func() { loaded <- f.setModels(ctx, server) }()
	select {
	case err = <-loaded:
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return nil // told to stop while loading
	} else if err != nil {
		return err
	}
	if f.configFile != "" && f.configSeconds > 0 {
		go f.pollConfig(ctx, server)
	}
	return front.serve(ctx, server)
}

func (f *serveFlags) setModels(ctx context.Context, server *serving.Server) error {
	if f.configFile == "" {
		return server.SetModels(ctx, serving.Model{Name: cmp.Or(f.name, "default"), Path: f.basePath})
	}
	models, err := parseFile(f.configFile, serving.ParseModels)
	if err != nil {
		return err
	}
	return server.SetModels(ctx, models...)
}

func (f *serveFlags) pollConfig(ctx context.Context, server *serving.Server) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(seconds(f.configSeconds)):
		}
		if err := f.setModels(ctx, server); err != nil && ctx.Err() == nil {
			f.options.Logger.Error("cannot apply the model config file; the models stay as they are", "error", err)
		}
	}
}
