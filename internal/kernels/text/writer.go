package text

import (
	"sync"
	"unsafe"

	"github.com/runnel-ml/runnel/internal/base/limit"
	"github.com/runnel-ml/runnel/internal/base/team"
	"github.com/runnel-ml/runnel/internal/kernels/internal/short"
	"github.com/runnel-ml/runnel/internal/op"
)

// blockBytes is how much text is gathered for one allocation. A string that outlives its tensor keeps no more than
// twice that alive, besides itself.
const blockBytes = 8 << 10

// writer fills a list of strings in order. Its user appends one to text, and calls end.
type writer struct {
	text []byte
	ends []int
	out  []string
	stop team.Stop
	edit func(text []byte) // if set, changes the text of several strings at once

	parts []string // working memory for its user
	runes []rune
}

var writers = sync.Pool{New: func() any { return new(writer) }}

// write fills out, whose elements each cost so much in the units of team.Grain. Body must end strings lo to hi.
func write(c *op.Call, out []string, cost int, body func(w *writer, lo, hi int) error) error {
	return spread(c, len(out), cost, func(lo, hi int) error {
		w := newWriter(c, out[lo:hi])
		if err := body(w, lo, hi); err != nil {
			return err
		}
		w.close()
		return nil
	})
}

// rewrite returns the kernel that makes a string of each element of its first input, which f appends to w.text.
func rewrite(f func(w *writer, s string) error) op.Kernel {
	return func(c *op.Call) error {
		in := strs(c.In[0])
		return write(c, strs(c.Output(0)), costOf(in), func(w *writer, lo, hi int) error {
			for _, s := range in[lo:hi] {
				checkLong(c, s)
				if err := f(w, s); err != nil {
					return err
				}
				w.end()
			}
			return nil
		})
	}
}

func newWriter(c *op.Call, out []string) *writer {
	w := writers.Get().(*writer)
	w.out, w.stop = out, c.Stop()
	return w
}

// close stores the strings that are left, and ends the use of w.
func (w *writer) close() {
	w.flush()
	clear(w.parts)
	w.out, w.stop, w.edit, w.parts = nil, team.Never, nil, w.parts[:0]
	writers.Put(w)
}

// grow makes room for n more bytes, within the limits.
func (w *writer) grow(n int) {
	if n > cap(w.text)-len(w.text) {
		w.text = limit.Grow(w.text, n)
	}
}

func (w *writer) end() {
	if w.ends = append(w.ends, len(w.text)); len(w.text) >= blockBytes {
		w.flush()
	}
}

func (w *writer) flush() {
	w.stop.Check()
	limit.Block(len(w.text), 1)
	if w.edit != nil {
		w.edit(w.text)
	}
	text, ends, out := w.text, w.ends, w.out[:len(w.ends)]
	w.text, w.ends, w.out = text[:0], ends[:0], w.out[len(ends):]
	if last := len(ends) - 1; len(text) > 2*blockBytes { // the last string is long, and gets memory of its own
		start := 0
		if last > 0 {
			start = ends[last-1]
		}
		if long := text[start:]; len(long) > 8*blockBytes && len(long) > cap(text)/2 {
			out[last], w.text = unsafe.String(&long[0], len(long)), nil
		} else {
			out[last] = string(long)
		}
		text, ends = text[:start], ends[:last]
	}
	block, start := string(text), 0
	for i, end := range ends {
		out[i], start = block[start:end], end
	}
}

// join writes one string, as strings.Join would make it.
func (w *writer) join(parts []string, separator string) {
	size := len(parts) * len(separator)
	for _, part := range parts {
		size += len(part)
	}
	w.grow(size + short.Slack)
	text, n := w.text[:cap(w.text)], len(w.text)
	for _, part := range parts {
		n += short.Copy(text[n:], part)
		n += short.Copy(text[n:], separator)
	}
	w.text = w.text[:n-min(size, len(separator))]
	w.end()
}

// someParts returns room for n strings.
func (w *writer) someParts(n int) []string {
	if n > len(w.parts) {
		w.parts = limit.Grow(w.parts[:0], n)[:n]
	}
	return w.parts[:n]
}
