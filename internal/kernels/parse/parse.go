// Package parse defines the ops that read tf.Example records, and those that serialize tensors.
//
// Records are scanned in the wire format: no message is built, features that are not asked for are skipped, and
// strings share the record's memory.
package parse

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/format/tfpb/fieldnum"
	"github.com/runnel-ml/runnel/internal/op"
)

func init() {
	for name, rank := range map[string]int{
		"ParseExample": 1, "ParseExampleV2": op.Unknown, "ParseSingleExample": 0,
		"ParseSequenceExample": 1, "ParseSequenceExampleV2": op.Unknown, "ParseSingleSequenceExample": 0,
	} {
		op.Define(name, op.Def{
			Shape:        func(s *op.Infer) error { return parseShape(s, rank) },
			Kernel:       func(n *op.Node) (op.Kernel, error) { return parseKernel(n, rank) },
			SelfChecking: true,
		})
	}
}

func checkBatch(batch []int, rank int) error {
	if len(batch) > 1 || !op.CompatibleDims(len(batch), rank) {
		want := map[int]string{0: "a scalar", 1: "a vector", op.Unknown: "a scalar or a vector"}[rank]
		return status.Invalidf("serialized must be %s, but has shape %s", want, dense.FormatShape(batch))
	}
	return nil
}

func parseShape(s *op.Infer, rank int) error {
	var batch []int
	if rank == op.Unknown {
		batch = s.Dims(0)
	} else {
		batch = s.WithRank(0, rank)
	}
	for _, f := range op.Must(schemaOf(s.Node)).specs {
		f.infer(s, batch)
	}
	return checkBatch(batch, rank)
}

func parseKernel(n *op.Node, rank int) (op.Kernel, error) {
	schema, err := schemaOf(n)
	var parsers sync.Pool
	parsers.New = func() any { return &parser{schema: schema, pool: &parsers} }
	return func(c *op.Call) error {
		if err := checkBatch(c.In[0].Shape(), rank); err != nil {
			return err
		}
		p := parsers.Get().(*parser)
		defer parsers.Put(p)
		return p.run(c)
	}, err
}

// parser is the working memory of one call, which later calls reuse.
type parser struct {
	*schema
	pool           *sync.Pool // of the parsers of its node
	keys, given    []string   // those that the columns were made for, and those of this call
	columns        []column
	context, lists keySet
	found          [2][][]byte // by slot, for the context and for the feature lists
}

func (p *parser) run(c *op.Call) error {
	if err := p.prepare(c); err != nil {
		return err
	}
	defer p.forget()
	if err := p.addAll(c); err != nil {
		return err
	}
	for i := range p.columns {
		p.columns[i].emit(c, c.In[0].Shape())
	}
	return nil
}

// shareBytes is the least text that repays a parser of its own, and joining its columns to the first one's.
const shareBytes = 32 << 10

func (p *parser) addAll(c *op.Call) error {
	n, shares := c.In[0].Len(), 1
	if n > 1 {
		shares = min(n, n*len(dense.Data[string](c.In[0])[0])/shareBytes)
	}
	if shares > 1 {
		shares = min(shares, team.Size())
	}
	if shares <= 1 {
		return p.addRecords(c, 0, n)
	}
	parsers, errs := append(make([]*parser, 0, shares), p), make([]error, shares)
	for range shares - 1 {
		other := p.pool.Get().(*parser)
		defer p.pool.Put(other)
		defer other.forget()
		if err := other.prepare(c); err != nil {
			return err
		}
		parsers = append(parsers, other)
	}
	c.For(shares, 1, func(i, _ int) { errs[i] = parsers[i].addRecords(c, i*n/shares, (i+1)*n/shares) })
	if err := cmp.Or(errs...); err != nil {
		return err
	}
	for _, other := range parsers[1:] {
		for i := range p.columns {
			p.columns[i].extend(&other.columns[i])
		}
	}
	return nil
}

func (p *parser) addRecords(c *op.Call, lo, hi int) error {
	records, stop := dense.Data[string](c.In[0]), c.Stop()
	for i := lo; i < hi; i++ {
		stop.Check()
		if err := p.add(c, unsafe.Slice(unsafe.StringData(records[i]), len(records[i]))); err != nil {
			if p.names >= 0 && c.In[p.names].Len() > i {
				return status.Invalidf("record %s: %w", c.In[p.names].FormatElement(i), err)
			}
			return status.Invalidf("record %d: %w", i, err)
		}
	}
	return nil
}

func (p *parser) add(c *op.Call, record []byte) error {
	err := p.context.find(p.found[0], record, fieldnum.SequenceExample_Context) // or Example_Features
	if err == nil && len(p.lists.slots) > 0 {
		err = p.lists.find(p.found[1], record, fieldnum.SequenceExample_FeatureLists)
	}
	if err != nil {
		return err
	}
	for i := range p.columns {
		col, found := &p.columns[i], p.found[0]
		if col.sequence {
			found = p.found[1]
		}
		if err := col.add(c, found[col.slot]); err != nil {
			return fmt.Errorf("feature %q: %w", p.keys[i], err)
		}
	}
	return nil
}

// forget empties the columns, so that an idle parser keeps no record alive.
func (p *parser) forget() {
	for i := range p.columns {
		p.columns[i].reset()
	}
	clear(p.found[0])
	clear(p.found[1])
}

// prepare checks the inputs, and makes the columns unless the keys are those of the previous call.
func (p *parser) prepare(c *op.Call) error {
	if p.names >= 0 && c.In[p.names].Len() > 0 && c.In[p.names].Len() != c.In[0].Len() {
		return status.Invalidf("there are %d names for %d records", c.In[p.names].Len(), c.In[0].Len())
	}
	p.given = p.given[:0]
	for i := range p.sources {
		keys, before := &p.sources[i], len(p.given)
		if p.given = keys.appendTo(p.given, c); len(p.given)-before != keys.count {
			return status.Invalidf("there are %d %s for %d features", len(p.given)-before, keys.name, keys.count)
		}
	}
	if !slices.Equal(p.keys, p.given) {
		p.makeColumns()
	}
	for i := range p.columns {
		if col := &p.columns[i]; col.layout == asDense && !col.sequence {
			if err := col.checkDefault(c.In[col.fallback]); err != nil {
				return status.Invalidf("feature %q: %w", p.keys[i], err)
			}
		}
	}
	return p.markOptional(c)
}

func (p *parser) makeColumns() {
	p.keys, p.columns, p.context, p.lists = slices.Clone(p.given), make([]column, len(p.given)), keySet{}, keySet{}
	for i, key := range p.keys {
		f, keys := &p.specs[i], &p.context
		if f.sequence {
			keys = &p.lists
		}
		list := values{dtype: f.dtype, list: slices.Index(listTypes[:], f.dtype)}
		p.columns[i] = column{spec: f, values: list, slot: keys.slot(key)}
		p.columns[i].reset()
	}
	p.found = [2][][]byte{make([][]byte, len(p.context.slots)), make([][]byte, len(p.lists.slots))}
}

// markOptional finds the dense feature lists that may be missing, which an op gives by key or with a flag for each.
func (p *parser) markOptional(c *op.Call) error {
	var keys []string
	var flags []bool
	byFlag := p.optional.start >= 0 && c.In[p.optional.start].DType() == dense.Bool
	if byFlag {
		flags = dense.Data[bool](c.In[p.optional.start])
	} else {
		keys = p.optional.appendTo(nil, c)
	}
	lists := 0
	for i := range p.columns {
		if col := &p.columns[i]; col.sequence && col.layout == asDense {
			col.optional = slices.Contains(keys, p.keys[i]) || (lists < len(flags) && flags[lists])
			lists++
		}
	}
	if byFlag && len(flags) != lists {
		return status.Invalidf("%s has %d elements for %d feature lists", optionalLists, len(flags), lists)
	}
	return nil
}
