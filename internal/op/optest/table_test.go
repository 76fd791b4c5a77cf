package optest

import "testing"

// verdict notes a failure instead of reporting it.
type verdict struct {
	testing.TB
	failed bool
}

func (v *verdict) Errorf(string, ...any) { v.failed = true }

func TestACaseNeedsItsValuesOrItsCause(t *testing.T) {
	good, bad := Call("Div", nil, Int(4), Int(2)), Call("Div", nil, Int(4), Int(0))
	for name, c := range map[string]struct {
		Case
		passes bool
	}{
		"the right value": {good.Gives("2"), true},
		"the right cause": {bad.Fails("division by zero"), true},
		"another value":   {good.Gives("3"), false},
		"another cause":   {bad.Fails("overflow"), false},
		"no error":        {good.Fails("division by zero"), false},
		"neither":         {bad, false},
		"an empty cause":  {bad.Fails(""), false},
		"both":            {bad.Gives("2").Fails("division by zero"), false},
	} {
		v := &verdict{TB: t}
		c.check(v)
		if v.failed == c.passes {
			t.Errorf("%s: passed is %t, want %t", name, !v.failed, c.passes)
		}
	}
}
