// Package device parses and matches TensorFlow's device names.
package device

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/status"
)

// Name is a full or partial device name, such as /job:worker/replica:0/task:1/device:CPU:0. An empty part matches
// anything, so the zero Name matches every device.
type Name struct {
	Job, Replica, Task, Type, Index string
}

// Host is the name of the first CPU of a process that is not in a cluster.
var Host = Name{Job: "localhost", Replica: "0", Task: "0", Type: "CPU", Index: "0"}

// Parse reads a name in any of TensorFlow's spellings: "/job:ps/task:1", "/device:GPU:0", "/gpu:0", "CPU:1" or "CPU".
func Parse(text string) (Name, error) {
	var n Name
	for part := range strings.SplitSeq(text, "/") {
		if part != "" && !n.parsePart(part) {
			return Name{}, status.Invalidf("%q is not a device name: cannot read %q; a full name looks like %s",
				text, part, Host)
		}
	}
	return n, nil
}

func (n *Name) parsePart(part string) bool {
	key, value, hasValue := strings.Cut(part, ":")
	switch key {
	case "job":
		return setWord(&n.Job, value)
	case "replica":
		return setNumber(&n.Replica, value)
	case "task":
		return setNumber(&n.Task, value)
	case "device":
		key, value, hasValue = strings.Cut(value, ":")
	}
	if key == "cpu" || key == "gpu" {
		key = strings.ToUpper(key)
	}
	return setWord(&n.Type, key) && (!hasValue || setNumber(&n.Index, value))
}

func setWord(field *string, word string) bool {
	if word == "*" {
		return true
	}
	for i, c := range word {
		letter := c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z'
		if later := c == '_' || c >= '0' && c <= '9'; !letter && (i == 0 || !later) {
			return false
		}
	}
	*field = word
	return word != ""
}

func setNumber(field *string, digits string) bool {
	if digits == "*" {
		return true
	}
	number, err := strconv.ParseUint(digits, 10, 31)
	*field = strconv.FormatUint(number, 10)
	return err == nil
}

// String returns the canonical spelling, which is empty for the zero Name.
func (n Name) String() string {
	var b strings.Builder
	for _, part := range [][2]string{{"/job:", n.Job}, {"/replica:", n.Replica}, {"/task:", n.Task}} {
		if part[1] != "" {
			b.WriteString(part[0] + part[1])
		}
	}
	if n.Type != "" || n.Index != "" {
		b.WriteString("/device:" + cmp.Or(n.Type, "*") + ":" + cmp.Or(n.Index, "*"))
	}
	return b.String()
}

// Over returns n, with the parts that it leaves open taken from base.
func (n Name) Over(base Name) Name {
	return Name{
		cmp.Or(n.Job, base.Job), cmp.Or(n.Replica, base.Replica), cmp.Or(n.Task, base.Task),
		cmp.Or(n.Type, base.Type), cmp.Or(n.Index, base.Index),
	}
}

// Matches reports whether the device with the given full name agrees with every part that n sets.
func (n Name) Matches(full Name) bool { return n.Over(full) == full }
