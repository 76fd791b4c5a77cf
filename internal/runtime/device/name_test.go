package device

import "testing"

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"":                      "",
		"CPU":                   "/device:CPU:*",
		"/gpu:01":               "/device:GPU:1",
		"/job:ps/task:1":        "/job:ps/task:1",
		"/job:*/device:XLA_2:*": "/device:XLA_2:*",
		Host.String():           "/job:localhost/replica:0/task:0/device:CPU:0",
	} {
		if n, err := Parse(text); err != nil || n.String() != want {
			t.Errorf("Parse(%q) = %q, %v; want %q", text, n, err, want)
		}
	}
	for _, text := range []string{"CPU:x", "/job:", "/task:-1", "/job:1a", "CPU:0:0", "/device:", "C PU"} {
		if n, err := Parse(text); err == nil {
			t.Errorf("Parse(%q) = %q, want an error", text, n)
		}
	}
}

func TestMatches(t *testing.T) {
	for text, want := range map[string]bool{"": true, "CPU": true, "/task:0/cpu:0": true, "CPU:1": false,
		"/job:a": false} {
		if n, _ := Parse(text); n.Matches(Host) != want {
			t.Errorf("%q matches the host: got %v", text, !want)
		}
	}
}
