package main

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/runnel-ml/runnel/internal/dev/project/apitest"
	"github.com/runnel-ml/runnel/serving"
)

// usage lists a command, its flags and its subcommands.
func usage(c *cobra.Command) []string {
	lines := []string{c.CommandPath()}
	c.LocalFlags().VisitAll(func(f *pflag.Flag) {
		lines = append(lines, fmt.Sprintf("%s --%s (%s, default %q)", c.CommandPath(), f.Name, f.Value.Type(), f.DefValue))
		if f.Shorthand != "" {
			lines = append(lines, fmt.Sprintf("%s -%s is --%s", c.CommandPath(), f.Shorthand, f.Name))
		}
	})
	for _, sub := range c.Commands() {
		lines = append(lines, usage(sub)...)
	}
	return lines
}

func commandLines() []string {
	root := rootCommand()
	root.InitDefaultVersionFlag()
	return append(usage(root), fmt.Sprintf("exit codes: failure %d, usage %d, mismatch %d, interrupted %d",
		exitFailure, exitUsage, exitMismatch, exitInterrupted))
}

func TestCommandIsOnRecord(t *testing.T) {
	apitest.Check(t, "command.txt", apitest.Without(commandLines(), apitest.Recorded(t, "command-dlopen.txt")))
}

// routes returns TensorFlow Serving's routes, and ours.
func routes() []string {
	list := []string{"GET /healthz", "GET /readyz", "GET /monitoring/prometheus/metrics"}
	for _, version := range []string{"", "/versions/1", "/labels/LABEL"} {
		for _, form := range []string{"GET %s", "GET %s/metadata", "POST %s:predict", "POST %s:classify", "POST %s:regress"} {
			list = append(list, fmt.Sprintf(form, "/v1/models/NAME"+version))
		}
	}
	return list
}

func TestServersRoutesAreOnRecord(t *testing.T) {
	flags := listenFlags{monitoringFile: filepath.Join(t.TempDir(), "monitoring"), grpcHealth: true}
	must(0, os.WriteFile(flags.monitoringFile, []byte("prometheus_config { enable: true }"), 0o666))
	options := serving.Options{Logger: slog.New(slog.DiscardHandler)}
	front := must(flags.newFront(&options))
	server := serving.New(options)
	defer server.Close()

	var lines []string
	for _, route := range routes() {
		method, path, _ := strings.Cut(route, " ")
		reply := httptest.NewRecorder()
		front.restServer(server).Handler.ServeHTTP(reply, httptest.NewRequest(method, path, nil))
		// With no model loaded, a route that exists gets as far as to say that this one is absent.
		absent := reply.Code == http.StatusNotFound && strings.Contains(reply.Body.String(), "NAME")
		if absent || reply.Code == http.StatusOK || reply.Code == http.StatusServiceUnavailable {
			lines = append(lines, route)
		}
	}
	rpc := front.grpcServer(t.Context(), server)
	defer rpc.Stop()
	for service, info := range rpc.GetServiceInfo() {
		for _, method := range info.Methods {
			if strings.HasPrefix(service, "tensorflow.") || method.Name == "Check" { // the rest of Health is gRPC's own
				lines = append(lines, "gRPC /"+service+"/"+method.Name)
			}
		}
	}
	apitest.Check(t, "serving.txt", lines)
}
