package main

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/cluster"
)

type workerFlags struct {
	jobs          []string
	job, listen   string
	index, cpus   int
	files         string
	cert, key, ca string
	deadline      time.Duration
}

func workerCommand() *cobra.Command {
	var f workerFlags
	cmd := &cobra.Command{
		Use:   "worker",
		Short: "Serve one task of a TensorFlow cluster",
		Long: `Worker serves one task of a cluster, for clients in Go or in Python, until SIGTERM or an interrupt.
The task comes from --cluster, or else from the variable TF_CONFIG, or else is alone at the address of --listen.
The flags --job and --task come before what TF_CONFIG says.

A worker runs whatever it is sent, by anyone who can reach its address. Keep that private, or use mutual TLS.`,
		Example: `  runnel worker --listen 127.0.0.1:2222
  runnel worker --cluster worker=10.0.0.1:2222,10.0.0.2:2222 --cluster ps=10.0.0.3:2222 --job ps --task 0`,
		Args: cobra.NoArgs,
		RunE: action(f.run),
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&f.jobs, "cluster", nil, "a job and its tasks, as `NAME=HOST:PORT,...`; repeat for each job")
	flags.StringVar(&f.job, "job", "worker", "the `NAME` of this task's job")
	flags.IntVar(&f.index, "task", 0, "this task's `INDEX` in its job")
	flags.StringVar(&f.listen, "listen", "", "the `HOST:PORT` to listen on, if not the task's address in the cluster")
	flags.IntVar(&f.cpus, "cpus", 1, "the `NUMBER` of CPU devices to offer")
	flags.StringVar(&f.files, "files", "", "let ops read and write in this `FOLDER`; by default they reach no file")
	flags.StringVar(&f.cert, "tls-cert", "", "this task's certificate, a PEM `FILE`, for mutual TLS")
	flags.StringVar(&f.key, "tls-key", "", "its private key, a PEM `FILE`")
	flags.StringVar(&f.ca, "tls-ca", "", "the authorities that sign the other tasks and the clients, a PEM `FILE`")
	flags.DurationVar(&f.deadline, "deadline", cluster.DefaultDeadline, "how long another task may be silent")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key", "tls-ca")
	return cmd
}

func (f *workerFlags) run(cmd *cobra.Command, _ []string) error {
	spec, err := f.spec(cmd.Flags().Changed)
	if err != nil {
		return err
	}
	options, err := f.options(cmd.Flags().Changed("tls-cert"))
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGTERM)
	defer stop()
	server, err := cluster.NewServer(spec, options...)
	if err != nil {
		return err
	}
	cmd.PrintErrf("%s listens on %s\n", spec.Task(), server.Address())
	return server.Serve(ctx)
}

func (f *workerFlags) spec(given func(flag string) bool) (spec cluster.Spec, err error) {
	spec = cluster.Spec{Jobs: map[string][]string{}, Job: f.job, Index: f.index}
	for _, job := range f.jobs {
		name, addresses, ok := strings.Cut(job, "=")
		if !ok {
			return spec, usagef("--cluster takes NAME=HOST:PORT,..., not %q", job)
		}
		spec.Jobs[name] = strings.Split(addresses, ",")
	}
	const maxIndex, maxCPUs = 1 << 20, 1 << 10
	switch {
	case f.index < 0 || f.index >= maxIndex || f.cpus < 1 || f.cpus > maxCPUs:
		return spec, usagef("--task %d or --cpus %d is out of range", f.index, f.cpus)
	case len(f.jobs) > 0:
	case os.Getenv("TF_CONFIG") != "":
		if spec, err = cluster.FromEnvironment(); err != nil {
			return spec, err
		}
		if given("job") || spec.Job == "" {
			spec.Job = f.job
		}
		if given("task") {
			spec.Index = f.index
		}
	case f.listen != "":
		spec.Jobs[f.job] = append(make([]string, f.index), f.listen)
	default:
		return spec, usagef("worker needs TF_CONFIG, --cluster or --listen")
	}
	if f.listen != "" && spec.Address() != "" {
		spec.Jobs[spec.Job][spec.Index] = f.listen // a task never calls itself
	}
	return spec, nil
}

// options takes whether TLS was asked for, since a flag that is empty by mistake must not turn it off.
func (f *workerFlags) options(secure bool) ([]cluster.Option, error) {
	options := []cluster.Option{cluster.WithDeadline(f.deadline), cluster.WithRuntimeOptions(runnel.WithCPUs(f.cpus))}
	if f.files != "" {
		options = append(options, cluster.WithFiles(runnel.ReadWrite(f.files)))
	}
	if !secure {
		return options, nil
	}
	certificate, err := tls.LoadX509KeyPair(f.cert, f.key)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	pem, err := os.ReadFile(f.ca)
	if err != nil {
		return nil, err
	}
	authorities := x509.NewCertPool()
	if !authorities.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no certificate", f.ca)
	}
	return append(options, cluster.WithMutualTLS(certificate, authorities)), nil
}
