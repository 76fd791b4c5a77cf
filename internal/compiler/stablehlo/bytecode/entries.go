package bytecode

import (
	"math"

	"github.com/runnel-ml/runnel/internal/base/dense"
)

func (p *parser) readEntries(offsets, data *reader) {
	attrs, types := offsets.count(), offsets.count()
	var all []*entry
	for len(all) < attrs+types {
		dialect := item(offsets, p.dialects, offsets.uint(), "dialect")
		for range offsets.count() {
			size, encoded := offsets.flagged()
			e := &entry{reader: data.split(size)}
			if all = append(all, e); encoded {
				e.dialect = dialect
			}
		}
	}
	p.attrs, p.types = all[:attrs], all[attrs:]
}

// decode returns the value of e. An entry that contains itself fails by its depth or by running out of bytes.
func (p *parser) decode(e *entry, read func(*entry) any) any {
	if e.value == nil {
		p.descend(&e.reader)
		e.value = read(e)
		p.depth--
	}
	return e.value
}

func (p *parser) attr(r *reader) any {
	return p.decode(item(r, p.attrs, r.uint(), "attribute"), p.readAttr)
}

func (p *parser) typeAt(r *reader, i uint64) Type {
	return p.decode(item(r, p.types, i, "type"), p.readType).(Type)
}

// The codes of attributes.
const (
	builtinDict, builtinString = 1, 2

	arrayAttr, boolAttr, directionAttr, comparisonAttr, dictAttr, fftAttr, floatAttr, intAttr = 1, 2, 3, 4, 6, 7, 8, 9
	stringAttr, tensorAttr, transposeAttr                                                     = 14, 15, 16
)

func (p *parser) readAttr(e *entry) any {
	r := &e.reader
	if e.dialect != "vhlo" && e.dialect != "builtin" {
		return Opaque{}
	}
	code := r.uint()
	if e.dialect == "builtin" {
		code = map[uint64]uint64{builtinDict: dictAttr, builtinString: stringAttr}[code]
	}
	switch code {
	case arrayAttr:
		items := []any{}
		for range r.count() {
			items = append(items, p.attr(r))
		}
		return items
	case dictAttr:
		dict := Dict{}
		for range r.count() {
			name, ok := p.attr(r).(string)
			if value := p.attr(r); ok && len(name) <= maxName {
				dict[name] = value
			}
		}
		return dict
	case boolAttr:
		return r.uint() != 0
	case directionAttr, comparisonAttr, fftAttr, transposeAttr:
		return int(r.uint())
	case floatAttr, intAttr:
		return number(r, p.typeAt(r, r.uint()).DType)
	case stringAttr:
		return item(r, p.strings, r.uint(), "string")
	case tensorAttr:
		t := p.typeAt(r, r.uint())
		return Tensor{t, elements(r, t, r.bytes(r.uint()))}
	}
	return Opaque{}
}

func number(r *reader, dtype dense.DType) any {
	switch dtype {
	case dense.Float32:
		return float64(math.Float32frombits(uint32(r.int())))
	case dense.Float64:
		return math.Float64frombits(uint64(r.int()))
	case dense.Int32:
		return int(int32(r.int()))
	case dense.Int64, dense.Uint32, dense.Uint64:
		return int(r.int())
	}
	return Opaque{}
}

func elements(r *reader, t Type, data []byte) dense.Tensor {
	if !t.DType.Valid() {
		return dense.Tensor{}
	}
	dims := t.Dims
	if len(data) == t.DType.Size() && (t.DType != dense.Bool || data[0] == 0 || data[0] == 0xff) {
		dims = nil
	}
	n, err := dense.CheckShape(t.DType, dims)
	packed := t.DType == dense.Bool && len(data) == (n+7)/8
	if t.DType == dense.Bool && len(data) == 1 && n > 8 { // a repeated true that was written as a whole byte
		dims, n, err = nil, 1, nil
	}
	if err != nil || (!packed && len(data) != n*t.DType.Size()) {
		r.fail("a constant of type %s%s has %d bytes", t.DType, dense.FormatShape(t.Dims), len(data))
	}
	tensor := dense.New(t.DType, dims...)
	if t.DType != dense.Bool {
		copy(tensor.Bytes(), data)
		return tensor
	}
	for i, truths := 0, dense.Data[bool](tensor); i < n; i++ {
		if packed {
			truths[i] = data[i/8]>>(i%8)&1 != 0
		} else {
			truths[i] = data[i] != 0
		}
	}
	return tensor
}

// The codes of the types that are made of others.
const complexType, tensorType, encodedTensorType = 1, 20, 21

func (p *parser) readType(e *entry) any {
	r := &e.reader
	if e.dialect != "vhlo" {
		return Type{Name: "a type from outside StableHLO"}
	}
	switch code := r.uint(); code {
	case complexType:
		if p.typeAt(r, r.uint()).DType == dense.Float64 {
			return Type{DType: dense.Complex128}
		}
		return Type{DType: dense.Complex64}
	case tensorType, encodedTensorType:
		if code == encodedTensorType {
			r.uint() // the bounds of dynamic sizes
		}
		rank := r.count()
		if rank > dense.MaxRank {
			r.fail("a tensor has rank %d", rank)
		}
		dims := make([]int, rank)
		for i := range dims {
			dims[i] = int(max(r.int(), -1))
		}
		t := p.typeAt(r, r.uint())
		t.Dims = dims
		return t
	default:
		return simpleType(code)
	}
}

func simpleType(code uint64) Type {
	dtypes := [...]dense.DType{
		0: dense.Bool, 2: dense.BFloat16, 3: dense.Float16, 4: dense.Float32, 5: dense.Float64, 9: dense.Int64,
		11: dense.Int8, 12: dense.Int16, 13: dense.Int32, 14: dense.Int64,
		16: dense.Uint8, 17: dense.Uint16, 18: dense.Uint32, 19: dense.Uint64,
	}
	if code < uint64(len(dtypes)) && dtypes[code].Valid() {
		return Type{DType: dtypes[code]}
	}
	switch code {
	case 6, 7, 27, 28, 29, 35, 36, 37, 38, 39, 40:
		return Type{Name: "floats of 8 bits or fewer"}
	case 10, 15, 31, 32:
		return Type{Name: "integers of 4 bits or fewer"}
	case 22:
		return Type{Name: Token}
	case 23:
		return Type{Name: "tuples"}
	case 24, 30:
		return Type{Name: "quantized types"}
	case 25:
		return Type{Name: "tensors of unknown rank"}
	}
	return Type{Name: "an unknown type"}
}
