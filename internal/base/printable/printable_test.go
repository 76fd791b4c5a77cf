package printable

import "testing"

func TestOnlyControlsAreEscaped(t *testing.T) {
	const scripts = "größe 名前 می\u200cخواهم 👩\u200d💻 a\\b \"c\" \ufffd"
	for s, want := range map[string]string{
		scripts:                          scripts,
		"a\x1b[2J\r\x7f\u009b\u202e\x9b": `a\u001b[2J\u000d\u007f\u009b\u202e\x9b`,
	} {
		if Name(s) != want || Text(s) != want {
			t.Errorf("%q gave %s and %s, want %s", s, Name(s), Text(s), want)
		}
	}
	if s := "a\tb\n"; Text(s) != s || Name(s) != `a\u0009b\u000a` {
		t.Errorf("%q gave %q and %q", s, Text(s), Name(s))
	}
}
