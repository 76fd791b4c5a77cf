package graph

import (
	"strings"

	"github.com/runnel-ml/runnel/internal/op"
)

var composites = map[string]func(*op.Node) (*Graph, error){}

// DefineComposite says that an op's attributes spell out a whole function, which expand returns with its bodies linked.
// An importer takes a node of that op as a call of the function, or as it is if expand fails. Call it from init.
func DefineComposite(name string, expand func(*op.Node) (*Graph, error)) { composites[name] = expand }

// Composite returns the function that expands an op, or nil if it is not a composite.
func Composite(name string) func(*op.Node) (*Graph, error) { return composites[name] }

// Unsupported lists the parts of a composite op that cannot be run.
type Unsupported []string

func (u Unsupported) Error() string { return "uses what has no kernel here: " + strings.Join(u, "; ") }
