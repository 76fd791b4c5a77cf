package re2

import (
	"context"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/op"
)

func matcher(pattern string) *Matcher { return op.Must(Compile(pattern)).Matcher(team.Never) }

// TensorFlow gives these results.
func TestReplace(t *testing.T) {
	for _, c := range []struct{ pattern, text, rewrite, all, first string }{
		{`[^\w\s]`, "Caf\xe9 é!", "_", "Caf\xe9 __", "Caf\xe9 _!"},
		{`.+`, "a\xffb\xe2\x84", "_", "_\xff_\xe2\x84", "_\xffb\xe2\x84"},
		{`\x{fffd}`, "\xff\ufffd", "_", "\xff_", "\xff_"},
		{`.`, "\xe0\x80\x80\xf4\x90\x80\x80\xc0\x80", "_", "__\xc0\x80", "_\xf4\x90\x80\x80\xc0\x80"},
		{`[^é]`, "\xe0\x80\x80\xed\xa0\x80", "_", "\xe0\x80\x80_", "\xe0\x80\x80_"},
		{`(\C)\C(b)`, "éb\xffab", `\2\1`, "b\xc3b\xff", "b\xc3\xffab"},
		{`\Q\C\E|\\C`, `a\C`, "_", "a_", "a_"},
		{`(?P<_>a)\C`, "ab", `\1`, "a", "a"},
		{`\B`, "aéa", "_", "a\xc3_\xa9a", "a\xc3_\xa9a"},
		{`a*`, "aé\xe2\x84", "_", "_é_\xe2_\x84_", "_é\xe2\x84"},
		{``, "\xed\xa0\x80", "_", "_\xed\xa0\x80_", "_\xed\xa0\x80"},
		{`(?i)k`, "\u212aK", "_", "__", "_K"},
		{`(a)|b`, "ab", `<\0\1\\$1>`, `<aa\$1><b\$1>`, `<aa\$1>b`},
		{`a`, "ab", `\1`, "ab", "ab"},
		{`a`, "ab", `x\y`, "xb", "ab"},
		{`a`, "ab", `x\y\1`, "ab", "ab"},
	} {
		m, with := matcher(c.pattern), ParseRewrite(c.rewrite)
		if all, first := m.Replace(c.text, with, true), m.Replace(c.text, with, false); all != c.all || first != c.first {
			t.Errorf("%s in %q: got %q and %q, want %q and %q", c.pattern, c.text, all, first, c.all, c.first)
		}
	}
}

func TestBadPatternsAreRefused(t *testing.T) {
	for _, pattern := range []string{`[\C]`, `(\C`, `a\`, "\xe9"} {
		if _, err := Compile(pattern); err == nil {
			t.Errorf("%q was accepted", pattern)
		}
	}
}

func randomPattern(r *rand.Rand, depth int) string {
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	if depth == 0 {
		return pick("a", "b", "é", ".", `\w`, `[^a]`, `\pL`, `\b`, "^", "$", "(?m:$)", "(?m:^)", "(?i:A)", "")
	}
	left := randomPattern(r, depth-1)
	if r.IntN(2) == 0 {
		return "(" + left + ")" + pick("", "*", "+", "?", "*?", "+?", "{0,2}")
	}
	return left + pick("", "", "|") + randomPattern(r, r.IntN(depth))
}

func TestValidTextIsMatchedAsByRegexp(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		pattern := "(" + randomPattern(r, r.IntN(5)) + ")()"
		m, search, whole := matcher(pattern), regexp.MustCompile(pattern), regexp.MustCompile(`\A`+pattern+`\z`)
		for range 4 {
			var text string
			for range r.IntN(8) {
				text += []string{"a", "a", "b", "é", " ", "\n"}[r.IntN(6)]
			}
			got, want := m.Replace(text, ParseRewrite(`<\1,\2>`), true), search.ReplaceAllString(text, "<$1,$2>")
			if got != want || m.FullMatch(text) != whole.MatchString(text) {
				t.Fatalf("%s in %q: got %q, want %q; the full match is %v", pattern, text, got, want, m.FullMatch(text))
			}
		}
	}
}

func TestWorkIsLinear(t *testing.T) {
	text := strings.Repeat("a", 100_000)
	for pattern, want := range map[string]string{`(a*)*b`: text, `(a|aa)+b`: text, `a*b|a`: "", `.*`: ""} {
		m := matcher(pattern)
		if m.Replace(text, Rewrite{}, true) != want || m.steps > 20*len(text) {
			t.Errorf("%s took %d steps, or gave the wrong text", pattern, m.steps)
		}
	}
}

func TestAMatchCanBeStopped(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	m := op.Must(Compile(`a*b`)).Matcher(team.StopWith(ctx))
	m.reset(strings.Repeat("a", 100_000), 0)
	cancel()
	err := func() (err error) {
		defer status.Catch(&err)
		m.find(0)
		return nil
	}()
	if status.CodeOf(err) != status.Cancelled {
		t.Errorf("got %v", err)
	}
}

func TestSievesChangeNoAnswer(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	pieces := []string{"a", "a", "b", "A", "é", "日", " ", "\n", "\xff", "\xc3", "\xa9"}
	for range 3000 {
		pattern := "(" + randomPattern(r, r.IntN(5)) + ")" + []string{"", "b ", `\C`, "é"}[r.IntN(4)]
		sifting, plain := matcher(pattern), matcher(pattern)
		plain.anywhere.full, plain.whole.full = true, true
		for range 8 {
			var text string
			for range r.IntN(1 << r.IntN(7)) {
				text += pieces[r.IntN(len(pieces))]
			}
			with := ParseRewrite(`<\1>`)
			if sifting.Replace(text, with, true) != plain.Replace(text, with, true) ||
				sifting.FullMatch(text) != plain.FullMatch(text) {
				t.Fatalf("%s in %q", pattern, text)
			}
		}
	}
}

func TestAFullSieveGivesWay(t *testing.T) {
	const pattern = `[ab]{20}a[ab]*c|b[ab]{18}aaa` // which has a state for each run of 20 letters
	r, letters := rand.New(rand.NewPCG(5, 6)), make([]byte, 100_000)
	for i := range letters {
		letters[i] = "ab"[r.IntN(2)]
	}
	m, text := matcher(pattern), strings.Repeat("b.", 10)+string(letters)+"c."+string(letters[:1000])
	if m.Replace(text, Rewrite{}, true) != regexp.MustCompile(pattern).ReplaceAllString(text, "") || !m.anywhere.full {
		t.Errorf("the text is wrong, or the sieve is not full: %v", m.anywhere.full)
	}
	if !m.FullMatch(strings.Repeat("a", 21)+string(letters)+"c") || !m.whole.full {
		t.Errorf("there is no full match, or the sieve is not full: %v", m.whole.full)
	}
}
