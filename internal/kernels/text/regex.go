package text

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/runnel-ml/runnel/internal/op"
	"github.com/runnel-ml/runnel/internal/status"
)

func init() {
	define("StaticRegexFullMatch", op.LikeInput(0), func(n *op.Node) (op.Kernel, error) {
		return fullMatch(n.Str("pattern"))
	})
	define("StaticRegexReplace", op.LikeInput(0), func(n *op.Node) (op.Kernel, error) {
		return replace(n.Str("pattern"), n.Str("rewrite"), n.Bool("replace_global"))
	})
	define("RegexFullMatch", regexShape, func(*op.Node) (op.Kernel, error) {
		return compiledAtRunTime(func(pattern, _ string) (op.Kernel, error) { return fullMatch(pattern) })
	})
	define("RegexReplace", regexShape, func(n *op.Node) (op.Kernel, error) {
		global := n.Bool("replace_global")
		return compiledAtRunTime(func(pattern, rewrite string) (op.Kernel, error) {
			return replace(pattern, rewrite, global)
		})
	})
}

func regexShape(s *op.Infer) error {
	s.Scalars(1, s.NumInputs()-1)
	s.SetShape(0, s.Input(0))
	return nil
}

const cachedPatterns = 8 // for each node

// compiledAtRunTime returns the kernel of an op whose pattern, and rewrite if it has one, are its last inputs.
func compiledAtRunTime(compile func(pattern, rewrite string) (op.Kernel, error)) (op.Kernel, error) {
	cache, err := lru.New[[2]string, op.Kernel](cachedPatterns)
	return func(c *op.Call) error {
		key := [2]string{strs(c.In[1])[0], strs(c.In[len(c.In)-1])[0]}
		kernel, ok := cache.Get(key)
		if !ok {
			kernel = op.Must(compile(key[0], key[1]))
			cache.Add(key, kernel)
		}
		return kernel(c)
	}, err
}

func compile(pattern string) (*regexp.Regexp, error) {
	re, err := regexp.Compile(pattern)
	if err != nil {
		return nil, status.Invalidf("pattern %s: %w", excerpt(pattern), err)
	}
	return re, nil
}

func fullMatch(pattern string) (op.Kernel, error) {
	// Anchoring the parsed form is right even where the text is not self-contained, as after an open \Q.
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if err == nil {
		pattern = `\A(?:` + tree.String() + `)\z`
	}
	re, err := compile(pattern)
	if err != nil {
		return nil, err
	}
	return each(re.MatchString), nil
}

func replace(pattern, rewrite string, global bool) (op.Kernel, error) {
	re, err := compile(pattern)
	if err != nil {
		return nil, err
	}
	if set, runs, ok := asciiClass(pattern); ok && global && !strings.Contains(rewrite, `\`) {
		return growing(rewrite, func(s string) string { return replaceBytes(s, &set, runs, rewrite) }), nil
	}
	template, groups, wellFormed := translateRewrite(rewrite)
	switch {
	case groups > re.NumSubexp() || (!wellFormed && !global): // RE2 refuses these, and TensorFlow ignores the refusal
		return each(func(s string) string { return s }), nil
	case global:
		return growing(rewrite, func(s string) string { return re.ReplaceAllString(s, template) }), nil
	}
	return each(func(s string) string {
		checkSize(len(s), 1+len(rewrite)/2) // the most, if the rewrite is all groups
		match := re.FindStringSubmatchIndex(s)
		if match == nil {
			return s
		}
		return string(re.ExpandString([]byte(s[:match[0]]), template, s, match)) + s[match[1]:]
	}), nil
}

// growing is each for a function that replaces every match. The longest result, from a match at each byte, must fit.
func growing(rewrite string, f func(string) string) op.Kernel {
	return each(func(s string) string {
		checkSize(len(s)+1, len(rewrite)+1)
		return f(s)
	})
}

// translateRewrite turns RE2's \1 into Go's ${1}, and returns the highest group named. The template ends at an unknown
// escape.
func translateRewrite(rewrite string) (template string, groups int, wellFormed bool) {
	rest := strings.ReplaceAll(rewrite, "$", "$$")
	for {
		literal, escape, found := strings.Cut(rest, `\`)
		template += literal
		switch {
		case !found:
			return template, groups, true
		case escape != "" && escape[0] == '\\':
			template += `\`
		case escape != "" && escape[0]-'0' < 10:
			template, groups = template+"${"+escape[:1]+"}", max(groups, int(escape[0]-'0'))
		default:
			return template, groups, false
		}
		rest = escape[1:]
	}
}

// asciiClass recognises a pattern that is one class of ASCII characters, or runs of them. Stripping punctuation and
// squeezing white space, which most text models do to every input, then need no regular expression engine.
func asciiClass(pattern string) (set byteSet, runs, ok bool) {
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return set, false, false
	}
	if runs = tree.Op == syntax.OpPlus && tree.Flags&syntax.NonGreedy == 0; runs {
		tree = tree.Sub[0]
	}
	if tree.Op != syntax.OpCharClass || len(tree.Rune) == 0 || slices.Max(tree.Rune) >= utf8.RuneSelf {
		return set, false, false
	}
	for span := range slices.Chunk(tree.Rune, 2) {
		for r := span[0]; r <= span[1]; r++ {
			set[r] = true
		}
	}
	return set, runs, true
}

func replaceBytes(s string, set *byteSet, runs bool, with string) string {
	var out strings.Builder
	copied := 0
	for i := range len(s) {
		if !set[s[i]] {
			continue
		}
		if copied == 0 {
			out.Grow(len(s))
		}
		if !runs || i == 0 || copied < i {
			out.WriteString(s[copied:i])
			out.WriteString(with)
		}
		copied = i + 1
	}
	if copied == 0 {
		return s
	}
	out.WriteString(s[copied:])
	return out.String()
}
