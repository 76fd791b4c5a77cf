package raise

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/runnel-ml/runnel/internal/base/dense"
	"github.com/runnel-ml/runnel/internal/base/xslices"
	"github.com/runnel-ml/runnel/internal/compiler/stablehlo/bytecode"
	"github.com/runnel-ml/runnel/internal/op"
)

// specialFunctions holds our ops for what StableHLO lacks, and JAX writes as custom calls or composites.
var specialFunctions = map[string]string{
	"erf": "Erf", "erfc": "Erfc", "tan": "Tan", "sinh": "Sinh", "cosh": "Cosh", "asin": "Asin", "acos": "Acos",
	"atan": "Atan", "asinh": "Asinh", "acosh": "Acosh", "atanh": "Atanh",
}

// extension raises an op of the dialects that surround StableHLO, or returns nil.
func (s *site) extension(name string, attrs any) []*value {
	dialect, name, _ := strings.Cut(name, ".")
	dict, _ := attrs.(bytecode.Dict)
	switch k, hasK := dict["k"].(int); {
	case dialect != "mhlo" && dialect != "chlo":
	case (name == "topk" || name == "top_k") && hasK && dict["largest"] != false:
		return s.topK(s.arg(0), s.int(k))
	case specialFunctions[name] != "" && s.dtype().IsFloat():
		return []*value{s.pointwise(func(s *site, x ...edge) edge { return s.op(specialFunctions[name], x...) })}
	}
	return nil
}

func (s *site) composite() []*value {
	if results := s.extension(attr[string](s, "name"), s.Attr("composite_attributes")); results != nil {
		return results
	}
	return s.region(scope{}, s.function(attr[string](s, "decomposition")), s.in)
}

func (s *site) customCall() []*value {
	target := attr[string](s, "call_target_name")
	switch target {
	case "Sharding", "LayoutConstraint", "annotate_device_placement", "xla.sdy.FuncResultSharding":
		return s.in
	case "shape_assertion":
		s.assert()
		return nil
	case "stablehlo.dynamic_reduce_window":
		return xslices.Map(s.dynamicWindows(), whole)
	case "ApproxTopK", "stablehlo.dynamic_approx_top_k":
		return s.approximateTopK()
	case "stablehlo.dynamic_top_k":
		return s.topK(s.arg(0), s.arg(1))
	}
	if results := s.extension(target, s.Attr("mhlo.attributes")); results != nil {
		return results
	}
	panic(unsupported("@" + target))
}

// assert checks a constraint on symbolic sizes. Its message names further operands as {0}, {1} and so on.
func (s *site) assert() {
	if !s.assertions || always(s.arg(0), 1) {
		return
	}
	const placeholder = "\x00"
	var sizes []edge
	fields := regexp.MustCompile(`\{\d+\}`)
	template := fields.ReplaceAllStringFunc(attr[string](s, "error_message"), func(field string) string {
		i, err := strconv.Atoi(strings.Trim(field, "{}"))
		if err != nil || i >= len(s.in)-1 {
			return field
		}
		sizes = append(sizes, s.arg(i+1))
		return placeholder
	})
	message := s.Const(dense.Scalar(template))
	if len(sizes) > 0 {
		message = s.with("StringFormat", op.Attrs{"template": template, "placeholder": placeholder}, sizes...)
	}
	s.emit("Assert", nil, s.arg(0), message)
}

// approximateTopK is exact, as it is in XLA on a CPU.
func (s *site) approximateTopK() []*value {
	n := len(s.Results)
	axis, _ := attr[bytecode.Dict](s, "mhlo.backend_config")["reduction_dim"].(int)
	sorted := s.sort(s.called(), s.edges(s.in[:n]), axis)
	sizes := s.sizes(sorted[0])
	if sizes[axis] = s.int(s.dims()[axis]); s.dims()[axis] < 0 {
		sizes[axis] = s.index(2 * n)
	}
	return xslices.Map(sorted, func(x edge) *value { return whole(s.cut(x, []int{axis}, sizes)) })
}
