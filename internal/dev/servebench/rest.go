package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strconv"
)

// compareREST has wrk send the subject's input to the command, and to an empty handler in this process.
func compareREST(ctx context.Context, s subject) error {
	address, stop, err := s.serve(ctx, "--rest_api_port")
	if err != nil {
		return err
	}
	defer stop()
	rows, err := s.x.Value()
	if err != nil {
		return err
	}
	body, err := json.Marshal(map[string]any{"instances": rows})
	if err != nil {
		return err
	}
	script, err := os.CreateTemp("", "*.lua")
	if err != nil {
		return err
	}
	defer os.Remove(script.Name())
	_, err = fmt.Fprintf(script, "wrk.method = 'POST'\nwrk.body = '%s'\n", body)
	if err := errors.Join(err, script.Close()); err != nil {
		return err
	}
	rate, trouble := regexp.MustCompile(`Requests/sec: +(\S+)`), regexp.MustCompile("Non-2xx|errors")
	load := func(url string) func() (float64, error) {
		return func() (float64, error) {
			report, err := exec.CommandContext(ctx, *wrk, "-t1", "-c32", "-d1s", "-s", script.Name(), url).CombinedOutput()
			if found := rate.FindSubmatch(report); found != nil && !trouble.Match(report) {
				return strconv.ParseFloat(string(found[1]), 64)
			}
			return 0, errors.Join(err, fmt.Errorf("wrk said: %s", report))
		}
	}
	empty := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer empty.Close()
	const route = "/v1/models/m:predict"
	m, err := alternate(*rounds, load(empty.URL+route), load("http://"+address+route))
	if err == nil {
		fmt.Printf("REST: %.0f requests/s, an empty handler %.0f: ratio %.2f\n", m[1].value, m[0].value, m[1].ratio)
	}
	return err
}
