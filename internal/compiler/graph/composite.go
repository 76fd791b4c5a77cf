package graph

import (
	"errors"
	"strings"

	"github.com/runnel-ml/runnel/internal/op"
)

var composites = map[string]func(*op.Node) (*Graph, error){}

// DefineComposite says that an op's attributes spell out a whole function, which expand returns with its bodies linked.
// A Source imports a node of that op as a call of the function, or as it is if expand fails. Call it from init.
func DefineComposite(name string, expand func(*op.Node) (*Graph, error)) { composites[name] = expand }

// Unsupported lists the parts of a composite op that cannot be run.
type Unsupported []string

func (u Unsupported) Error() string { return "uses what has no kernel here: " + strings.Join(u, "; ") }

// expand turns n into a call, if it is a composite.
func expand(n *Node) {
	if composites[n.Op] == nil {
		return
	}
	if body, err := composites[n.Op](n.Node); err == nil {
		attrs := op.Attrs{"f": op.Func{Name: body.Name}, "Tout": n.OutTypes}
		n.Node, n.Bodies = op.Must(op.Bind("StatefulPartitionedCall", attrs, n.InTypes)), []*Graph{body}
	}
}

// unsupported returns the parts of d that cannot be run, if it is a composite.
func (s *Source) unsupported(d *NodeDef) (parts Unsupported) {
	if composites[d.Op] == nil {
		return nil
	}
	attrs, _ := s.decodeAttrs(d.raw, nodeAttrField, nil) // Import reports the error
	if n, err := s.newBuilder("", nil).bind(d, attrs.Types("Tin")); err == nil {
		_, err = composites[d.Op](n)
		errors.As(err, &parts)
	}
	return parts
}
