package rows

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/compiler/graph"
)

// elements returns the value of a new list whose elements have the given shape.
func (p *Proof) elements(shape graph.Edge) Value {
	sizes, _ := p.sizesOf(shape)
	switch {
	case p.Of(shape).Kind != Shared:
		return p.filled(shape)
	case slices.Contains(sizes, open):
		return Value{Kind: blank}
	}
	return Value{}
}

// read returns the value of a list's elements, when they are asked for in a shape.
func (p *Proof) read(list, shape graph.Edge) Value {
	v, asked := p.Of(list), p.elements(shape)
	if v.Kind == blank {
		v = Value{}
	}
	sizes, _ := p.sizesOf(shape)
	if v.Kind == Apart && asked.Kind == blank && v.Axis < len(sizes) && sizes[v.Axis] != open {
		asked = Value{}
	}
	return p.either(v, asked)
}

func listFromTensor(p *Proof, n *graph.Node) Value {
	v := p.Of(n.In[0])
	if v.Axis--; v.Kind != Apart || v.Axis < 0 {
		return mixed
	}
	return v
}

func listSetItem(p *Proof, n *graph.Node) Value {
	if item := p.Of(n.In[2]); p.Of(n.In[1]).Kind == Shared && (item.Kind == Shared || item.Kind == Apart) {
		return p.either(p.Of(n.In[0]), item)
	}
	return mixed
}

func listGetItem(p *Proof, n *graph.Node) Value {
	if p.Of(n.In[1]).Kind != Shared {
		return mixed
	}
	return p.read(n.In[0], n.In[2])
}

func listStack(p *Proof, n *graph.Node) Value {
	v := p.read(n.In[0], n.In[1])
	if v.Kind == Apart {
		v.Axis++
	}
	return v
}
