package table

import (
	"slices"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/kernels/internal/rows"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	for name, kind := range map[string]kind{
		"HashTableV2": static, "AnonymousHashTable": static,
		"MutableHashTableV2": mutable, "AnonymousMutableHashTable": mutable,
		"MutableHashTableOfTensorsV2": mutable, "AnonymousMutableHashTableOfTensors": mutable,
		"MutableDenseHashTableV2": bucketed, "AnonymousMutableDenseHashTable": bucketed,
	} {
		op.Define(name, op.Def{
			Shape:  op.ScalarOutputs,
			Kernel: func(n *op.Node) (op.Kernel, error) { return create(n, kind) },
			Grad:   op.NoGradient,
		})
	}
	define("LookupTableFindV2", op.Reads, findShape, find)
	define("LookupTableSizeV2", op.Reads, op.ScalarOutputs, size)
	define("LookupTableExportV2", op.Writes, nil, export)
	define("LookupTableImportV2", op.Writes, nil, replace)
	define("LookupTableInsertV2", op.Writes, nil, insert)
	define("LookupTableRemoveV2", op.Writes, nil, remove)
	define("InitializeTableV2", op.Writes, func(s *op.Infer) error {
		s.Same("the numbers of keys and values", s.WithRank(1, 1)[0], s.WithRank(2, 1)[0])
		return nil
	}, initialize)
	define("InitializeTableFromTextFileV2", op.Writes, func(s *op.Infer) error {
		s.Scalars(1)
		return nil
	}, initializeFromFile)
}

// define registers an op whose first input is a table.
func define(name string, effect op.Effect, shape func(*op.Infer) error, kernel func(*op.Call, *table) error) {
	op.Define(name, op.Def{
		Shape:  shape,
		Kernel: op.Always(func(c *op.Call) error { return kernel(c, op.Must(op.Unbox[*table](c.In[0], "table"))) }),
		Grad:   op.NoGradient,
		Saves:  op.SavesNothing,
		Effect: effect,
	})
}

func create(n *op.Node, kind kind) (op.Kernel, error) {
	l := layout{kind: kind, keyType: n.Type("key_dtype"), valueType: n.Type("value_dtype")}
	if l.keyType != dense.Int32 && l.keyType != dense.Int64 && l.keyType != dense.String {
		return nil, n.NoKernel("key_dtype")
	}
	l.valueShape = n.Shape("value_shape").Dims
	if _, err := dense.CheckShape(l.valueType, l.valueShape); err != nil {
		return nil, status.Invalidf("value_shape: %w", err)
	}
	container, name := n.Str("container"), n.Str("shared_name")
	return func(c *op.Call) error {
		l, b := l, buckets{}
		if kind == bucketed {
			b, l.keyShape = op.Must(bucketsOf(c)), slices.Clone(c.In[0].Shape())
		}
		t := op.Must(op.Shared(c.Env.Resources, container, name, func() *table {
			return &table{layout: l, name: name, buckets: b, contents: l.empty()}
		}))
		if t.kind != kind || t.keyType != l.keyType || t.valueType != l.valueType {
			return status.Invalidf("the name is taken by another kind of table: %s", t)
		}
		c.SetOutput(0, dense.Box(dense.Resource, t))
		return nil
	}, nil
}

// findShape needs the table itself, which alone knows the shapes of a key and of a value.
func findShape(s *op.Infer) error {
	t := op.Must(op.Unbox[*table](s.Value(0), "table"))
	keys := s.AtLeastRank(1, len(t.keyShape))
	s.Set(0, append(slices.Clip(keys[:len(keys)-len(t.keyShape)]), t.valueShape...)...)
	return nil
}

func find(c *op.Call, t *table) error {
	keys, fallback, shape := op.Must(t.keysOf(c, c.In[1])), c.In[2], c.OutputDims(0)
	if fallback.DType() != t.valueType ||
		(!slices.Equal(fallback.Shape(), t.valueShape) && !slices.Equal(fallback.Shape(), shape)) {
		return status.Invalidf("default_value is %s, but for %s it must have shape %s or %s",
			fallback.Type(), t, dense.FormatShape(t.valueShape), dense.FormatShape(shape))
	}
	out := c.Output(0)
	rows.Fill(out, fallback)
	return t.read(func() error {
		findLoop.Run(c.Stop(), keys.len(), team.Grain(4+t.valueWidth/4), findArgs{&t.contents, keys, out})
		return t.checkFilled(status.FailedPrecondition)
	})
}

type findArgs struct {
	in   *contents
	keys keyList
	out  dense.Tensor
}

var findLoop = team.Loop[findArgs]{Body: func(a *findArgs, lo, hi int) {
	var found [batch]int
	for width := a.in.valueWidth; lo < hi; lo += batch {
		from := found[:min(batch, hi-lo)]
		a.in.index.find(from, &a.keys, lo)
		rows.Take(a.out.Slice(lo*width, []int{len(from) * width}), a.in.values, from, width)
	}
}}

func size(c *op.Call, t *table) error {
	return t.read(func() error {
		dense.Data[int64](c.Output(0))[0] = int64(t.size)
		return nil
	})
}

func export(c *op.Call, t *table) error {
	if types := c.Node.OutTypes; types[0] != t.keyType || types[1] != t.valueType {
		return status.Invalidf("cannot export %s as %s and %s", t, types[0], types[1])
	}
	return t.read(func() error {
		if t.kind == bucketed {
			t.buckets.export(c, &t.contents)
			return nil
		}
		dense.Copy(c.NewOutput(0, t.size), 0, t.keys, 0, t.size)
		dense.Copy(c.NewOutput(1, append([]int{t.size}, t.valueShape...)...), 0, t.values, 0, t.size*t.valueWidth)
		return t.checkFilled(status.Aborted)
	})
}

func initialize(c *op.Call, t *table) error {
	if t.kind != static {
		return status.Invalidf("%s is mutable, and has no initializer", t)
	}
	return replace(c, t)
}

func replace(c *op.Call, t *table) error {
	keys, values, next := c.In[1], c.In[2], t.empty()
	switch err := t.checkEntries(keys, values); {
	case t.kind == bucketed: // which takes buckets, not entries
		next = op.Must(t.load(c, keys, values))
	case err != nil:
		return err
	case t.kind == static:
		return t.fill(c, keys, values)
	default:
		list := op.Must(t.keysOf(c, keys))
		next.reserve(list.len())
		next.putAll(&list, values)
	}
	return t.write(func() error {
		t.contents = next
		return nil
	})
}

// change runs f on the keys that are the op's second input, if the table can be changed.
func change(c *op.Call, t *table, f func(*keyList)) error {
	if t.kind == static {
		return status.Errorf(status.Unimplemented, "%s cannot be changed", t)
	}
	keys := op.Must(t.keysOf(c, c.In[1]))
	return t.write(func() error {
		f(&keys)
		return nil
	})
}

func insert(c *op.Call, t *table) error {
	if err := t.checkEntries(c.In[1], c.In[2]); err != nil {
		return err
	}
	values := c.In[2]
	if values.DType() == dense.String {
		values = c.Hold(c.Pool.Clone(values))
		detach(dense.Data[string](values))
	}
	return change(c, t, func(keys *keyList) {
		before := t.size
		t.putAll(keys, values)
		t.detach(before)
	})
}

func remove(c *op.Call, t *table) error { return change(c, t, t.removeAll) }
