package op

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/status"
)

// Node is an op bound to its attributes, which fixes the number and dtypes of its inputs and outputs. It is immutable
// and safe for concurrent use.
type Node struct {
	Attrs // complete: defaults and inferred values are filled in
	Op    string
	Sig   *Signature
	Def   *Def // nil for an op of TensorFlow's that has no definition here

	InTypes, OutTypes []dense.DType // one for each tensor, with list arguments flattened

	once   sync.Once
	kernel Kernel
	err    error

	inferred inferences
}

// IsTransient reports whether the kernel can keep no reference to its outputs or temporaries. They may then be made in
// a Cell that is used again once the outputs have been copied from it.
func (n *Node) IsTransient() bool {
	if slices.ContainsFunc(n.OutTypes, dense.DType.IsBoxed) || n.Calls() { // a callee may store its arguments
		return false
	}
	return !n.IsEffect() || n.Def != nil && n.Def.KeepsNothing
}

// maxListLength bounds what a count attribute may ask for, before any slice of that length is made.
const maxListLength = 1 << 20

// Bind checks attributes and input dtypes against an op's signature. Type and count attributes that follow from the
// inputs may be left out, except the counts of an op that has several lists of different lengths.
func Bind(name string, attrs Attrs, inputs []dense.DType) (*Node, error) {
	sig, err := SignatureOf(name)
	if err != nil {
		return nil, err
	}
	return BindSignature(sig, attrs, inputs)
}

// BindSignature is Bind for a signature that the caller supplies.
func BindSignature(sig *Signature, attrs Attrs, inputs []dense.DType) (*Node, error) {
	n := &Node{Op: sig.Name, Sig: sig, Def: Lookup(sig.Name), Attrs: make(Attrs, len(sig.Attrs))}
	for name, value := range attrs {
		if def := sig.Attr(name); def != nil {
			if err := n.set(def, value); err != nil {
				return nil, err
			}
		} else if strings.HasPrefix(name, "_") {
			n.Attrs[name] = value
		} else {
			return nil, status.Invalidf("there is no attribute %q", name)
		}
	}
	if err := n.inferAttrs(inputs); err != nil {
		return nil, err
	}
	for _, def := range sig.Attrs {
		if n.has(def.Name) {
			continue
		}
		if def.Default == nil {
			return nil, status.Invalidf("attribute %s is required", def.Name)
		}
		n.Attrs[def.Name] = def.Default
	}
	for _, arg := range sig.Outputs {
		if length := n.Length(arg); length < 0 || length > maxListLength {
			return nil, status.Invalidf("output %s cannot have %d tensors", arg.Name, length)
		}
	}
	n.InTypes, n.OutTypes = n.flatten(sig.Inputs), n.flatten(sig.Outputs)
	return n, nil
}

// Twin returns a node with the same binding and a kernel of its own, for much less than binding again costs.
func (n *Node) Twin() *Node {
	return &Node{Attrs: n.Attrs, Op: n.Op, Sig: n.Sig, Def: n.Def, InTypes: n.InTypes, OutTypes: n.OutTypes}
}

func (n *Node) has(name string) bool {
	_, ok := n.Attrs[name]
	return ok
}

func (n *Node) set(def *AttrDef, value any) (err error) {
	n.Attrs[def.Name], err = def.check(value)
	return err
}

// infer sets an attribute unless it was given.
func (n *Node) infer(name string, value any) error {
	if name == "" || n.has(name) {
		return nil
	}
	return n.set(n.Sig.Attr(name), value)
}

func (n *Node) inferAttrs(inputs []dense.DType) error {
	// The tensors that the arguments of known length leave over are shared by the lists of unknown length.
	spare, open, openAttr := len(inputs), 0, ""
	for _, arg := range n.Sig.Inputs {
		attr := arg.NumberAttr + arg.TypeListAttr
		switch {
		case !arg.IsList() || n.has(attr):
			if length := n.Length(arg); length < 0 || length > maxListLength {
				return status.Invalidf("input %s cannot have %d tensors", arg.Name, length)
			}
			spare -= n.Length(arg)
		case open > 0 && attr != openAttr:
			return status.Invalidf("attribute %s or %s is needed to tell the lists of inputs apart", openAttr, attr)
		default:
			open, openAttr = open+1, attr
		}
	}
	if spare < 0 || (open == 0 && spare > 0) {
		return status.Invalidf("got %d inputs, want %d", len(inputs), len(inputs)-spare)
	}
	if open > 0 && spare%open != 0 {
		return status.Invalidf("%d inputs cannot be split into %d lists of one length", spare, open)
	}
	for _, arg := range n.Sig.Inputs {
		length := n.Length(arg)
		if open > 0 && arg.NumberAttr+arg.TypeListAttr == openAttr {
			length = spare / open
		}
		if err := n.bindArg(arg, inputs[:length]); err != nil {
			return err
		}
		inputs = inputs[length:]
	}
	return nil
}

func (n *Node) bindArg(arg Arg, given []dense.DType) error {
	if arg.IsList() {
		if err := n.infer(arg.NumberAttr, len(given)); err != nil {
			return err
		}
		if err := n.infer(arg.TypeListAttr, given); err != nil {
			return err
		}
	}
	for i, dtype := range given {
		if err := n.infer(arg.TypeAttr, dtype); err != nil {
			return err
		}
		if want := n.typeOf(arg, i); dtype != want {
			return status.Invalidf("input %s has dtype %s, want %s", arg.Name, dtype, want)
		}
	}
	return nil
}

// Length returns the number of tensors that an argument stands for.
func (n *Node) Length(arg Arg) int {
	switch {
	case arg.NumberAttr != "":
		return n.Int(arg.NumberAttr)
	case arg.TypeListAttr != "":
		return len(n.Types(arg.TypeListAttr))
	}
	return 1
}

func (n *Node) typeOf(arg Arg, i int) dense.DType {
	switch {
	case arg.TypeAttr != "":
		return n.Type(arg.TypeAttr)
	case arg.TypeListAttr != "":
		return n.Types(arg.TypeListAttr)[i]
	}
	return arg.Type
}

func (n *Node) flatten(args []Arg) []dense.DType {
	types := make([]dense.DType, 0, len(args))
	for _, arg := range args {
		for i := range n.Length(arg) {
			types = append(types, n.typeOf(arg, i))
		}
	}
	return types
}

// InputRange returns the flat indices [start, end) of the named input. Both are -1 if there is none.
func (n *Node) InputRange(name string) (start, end int) { return n.argRange(n.Sig.Inputs, name) }

// OutputRange returns the flat indices [start, end) of the named output. Both are -1 if there is none.
func (n *Node) OutputRange(name string) (start, end int) { return n.argRange(n.Sig.Outputs, name) }

func (n *Node) argRange(args []Arg, name string) (start, end int) {
	for _, arg := range args {
		start, end = end, end+n.Length(arg)
		if arg.Name == name {
			return start, end
		}
	}
	return -1, -1
}

// InputName returns the name of the argument that the input at a flat index belongs to.
func (n *Node) InputName(i int) string {
	for _, arg := range n.Sig.Inputs {
		if i -= n.Length(arg); i < 0 {
			return arg.Name
		}
	}
	return ""
}

// Pick returns the kernel for the value of a type attribute, or the NOT_FOUND error that TensorFlow gives.
func (n *Node) Pick(attr string, kernels Kernels) (Kernel, error) {
	if k := kernels[n.Type(attr)]; k != nil {
		return k, nil
	}
	return nil, n.NoKernel(attr)
}

// NoKernel is the error for a value of a type attribute that the signature allows but no kernel takes.
func (n *Node) NoKernel(attr string) error {
	return status.Errorf(status.NotFound, "no kernel for %s=%s", attr, n.Type(attr))
}

// Kernel returns the node's kernel, which is made on the first call.
func (n *Node) Kernel() (Kernel, error) {
	n.once.Do(func() {
		defer status.Catch(&n.err)
		if n.Def == nil || n.Def.Kernel == nil {
			n.err = status.Errorf(status.NotFound, "op %s has no native kernel", n.Op)
		} else if wide := n.Widened(); wide == nil || n.Def.SelfWidening {
			n.kernel, n.err = n.Def.Kernel(n)
		} else if n.kernel, n.err = n.Def.Kernel(wide); n.err == nil {
			n.kernel = widenKernel(wide, n.kernel)
		}
		if slices.Contains(n.OutTypes, dense.String) {
			n.kernel = boundText(n.kernel)
		}
	})
	if n.err != nil {
		return nil, n.err
	}
	return n.kernel, nil
}

// boundText holds the text of a kernel's outputs to the limits. Elements share their bytes, so a small tensor can stand
// for more text than whatever reads it next has room for.
func boundText(kernel Kernel) Kernel {
	return func(c *Call) error {
		if err := kernel(c); err != nil {
			return err
		}
		for _, t := range c.Out {
			if t.DType() == dense.String && (len(c.In) == 0 || t.Pointer() != c.In[0].Pointer()) {
				limit.Block(t.TextSize(), 1)
			}
		}
		return nil
	}
}

// With returns a node like n, with some attributes changed and the dtypes that follow from them. It checks nothing.
func (n *Node) With(changes Attrs) *Node {
	m := &Node{Op: n.Op, Sig: n.Sig, Def: n.Def, Attrs: maps.Clone(n.Attrs)}
	maps.Copy(m.Attrs, changes)
	m.InTypes, m.OutTypes = m.flatten(m.Sig.Inputs), m.flatten(m.Sig.Outputs)
	return m
}
