package runnel

import (
	"context"
	"fmt"

	"github.com/runnel-ml/runnel/internal/format/tensorjson"
	"github.com/runnel-ml/runnel/internal/runtime/eager"
	"github.com/runnel-ml/runnel/internal/runtime/tensor"
)

// String waits for the values and prints them as Go prints nested slices, without the middle of long axes.
func (t *Tensor) String() string {
	h := t.handle()
	switch {
	case h.Symbolic():
		return "<symbolic " + h.Type() + ">"
	case eager.Components(h) != nil:
		return fmt.Sprintf("<packed %v>", t.Unpack())
	}
	value, err := h.Host(context.Background())
	if err != nil {
		return "<error: " + err.Error() + ">"
	}
	defer tensor.Drop(value)
	return value.String()
}

// GoString is [Tensor.String] with the dtype and shape in front, for the %#v verb.
func (t *Tensor) GoString() string {
	values := t.String()
	if values[0] == '<' {
		return values
	}
	return t.handle().Type() + " " + values
}

// Format prints [Tensor.String] for %v and %s, and [Tensor.GoString] for %#v. Any other verb, such as %.2f, applies to
// each element, and none is left out.
func (t *Tensor) Format(f fmt.State, verb rune) {
	var printed any
	switch {
	case verb == 'v' && f.Flag('#'):
		verb, printed = 's', t.GoString()
	case verb == 'v' || verb == 's':
		printed = t.String()
	default:
		var err error
		if printed, err = t.value(true); err != nil {
			_, _ = fmt.Fprint(f, t.String())
			return
		}
	}
	_, _ = fmt.Fprintf(f, fmt.FormatString(f, verb), printed)
}

// MarshalJSON waits for the values and returns them as nested arrays, without the dtype. A number that JSON cannot hold
// is "NaN", "Infinity" or "-Infinity", a complex number is a pair, and a string that is not UTF-8 is {"b64": "..."}.
func (t *Tensor) MarshalJSON() ([]byte, error) {
	value, err := t.handle().Host(context.Background())
	if err != nil {
		return nil, err
	}
	defer tensor.Drop(value)
	return tensorjson.Marshal(value)
}
