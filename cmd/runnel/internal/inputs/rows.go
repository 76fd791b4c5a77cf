package inputs

import (
	"cmp"
	"encoding/csv"
	"math"
	"slices"
	"strings"
	"unicode"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/team"
)

// row is a record of a CSV file. It only marks its cells in the text: strings for them would outweigh a file of
// numbers, and so would the copies that encoding/csv makes.
type row struct {
	line    int
	text    string
	starts  []uint32 // of each cell, and of one more
	numeric bool
}

func (r *row) len() int { return len(r.starts) - 1 }

// cut keeps the cells in [from, to).
func (r *row) cut(from, to int) { r.starts = r.starts[from : to+1] }

// cell returns a value. What is in quotes keeps its spaces if it is text.
func (r *row) cell(i int) string {
	c := r.text[r.starts[i] : r.starts[i+1]-1]
	if plain := func(b byte) bool { return '"' < b && b <= '~' }; c != "" && plain(c[0]) && plain(c[len(c)-1]) {
		return c
	}
	if c = strings.TrimSpace(c); c == "" || c[0] != '"' {
		return c
	}
	if c = strings.ReplaceAll(c[1:len(c)-1], `""`, `"`); r.numeric {
		return strings.TrimSpace(c)
	}
	return c
}

func (r *row) cells() []string {
	cells := make([]string, r.len())
	for i := range cells {
		cells[i] = r.cell(i)
	}
	return cells
}

// span returns the least range that holds every cell that is not empty.
func (r *row) span() (from, to int) {
	for to = r.len(); to > 0 && r.cell(to-1) == ""; {
		to--
	}
	for from < to && r.cell(from) == "" {
		from++
	}
	return from, to
}

// blank reports whether the row has no value. What is in quotes is one, even if it is empty.
func (r *row) blank() bool {
	_, to := r.span()
	return to == 0 && !strings.Contains(r.text, `"`)
}

// splitRows returns the rows that are not blank, and the separator that it found between their cells.
func splitRows(text string, numeric bool) ([]row, byte, error) {
	text = strings.ReplaceAll(strings.ReplaceAll(text, "\r\n", "\n"), "\r", "\n")
	separator := findSeparator(text, numeric)
	if first, _, _ := strings.Cut(text, "\n"); len(first) == len("sep=;") && strings.HasPrefix(first, "sep=") {
		separator, text = first[4], text[len(first):] // Excel's hint
	}
	if separator == '"' {
		return nil, 0, status.Invalidf("a quote cannot separate its cells")
	}
	rows := findRows(text, numeric)
	err := inTiles(len(rows), len(text), func(lo, hi int) (err error) {
		most := 0
		for _, r := range rows[lo:hi] {
			most += strings.Count(r.text, string([]byte{separator})) + 2
		}
		room := make([]uint32, 0, most)
		for i := lo; i < hi && err == nil; i++ {
			err = rows[i].split(room, separator)
			room = rows[i].starts[len(rows[i].starts):]
		}
		return err
	})
	if err != nil {
		return nil, 0, err
	}
	return slices.DeleteFunc(rows, func(r row) bool { return r.blank() }), separator, nil
}

// inTiles spreads n items, which together cost as much as size bytes of text, over the threads. It returns the error
// of the earliest tile that has one.
func inTiles(n, size int, body func(lo, hi int) error) error {
	const tileBytes = 256 << 10
	grain := max(1, n/(1+size/tileBytes))
	errs := make([]error, team.Tiles(n, grain))
	team.Never.For(n, grain, func(lo, hi int) { errs[lo/grain] = body(lo, hi) })
	return cmp.Or(errs...)
}

// findRows cuts text at the ends of lines that are outside quotes.
func findRows(text string, numeric bool) []row {
	rows := make([]row, 0, strings.Count(text, "\n")+1)
	var start, end, number, first, quotes int
	for line := range strings.Lines(text) {
		if number++; quotes%2 == 0 {
			start, first = end, number
		}
		if end += len(line); first == number && (line == "\n" || numeric && isComment(line)) {
			continue
		}
		if quotes += strings.Count(line, `"`); quotes%2 == 0 || end == len(text) {
			rows = append(rows, row{line: first, text: strings.TrimSuffix(text[start:end], "\n"), numeric: numeric})
		}
	}
	return rows
}

// isComment reports whether a line is as numpy.savetxt writes them. A spreadsheet's #N/A is not.
func isComment(line string) bool {
	return line == "#" || line == "#\n" || strings.HasPrefix(line, "# ")
}

// split finds the cells, and appends their starts to room.
func (r *row) split(room []uint32, separator byte) error {
	text := r.text
	if uint64(len(text)) >= math.MaxUint32 {
		return status.Invalidf("line %d is longer than 4 GB", r.line)
	}
	r.starts = append(room, 0)
	quotes := strings.Contains(text, `"`)
	for at := 0; at <= len(text); at++ {
		if separator == ' ' || quotes && separator != '\t' {
			at = len(text) - len(strings.TrimLeftFunc(text[at:], unicode.IsSpace))
		}
		if quotes && strings.HasPrefix(text[at:], `"`) {
			for strings.HasPrefix(text[at:], `"`) { // a doubled quote closes and opens again
				n := strings.IndexByte(text[at+1:], '"')
				if n < 0 {
					return r.malformed(len(text), csv.ErrQuote)
				}
				at += n + 2
			}
			if at < len(text) && text[at] != separator {
				return r.malformed(at-1, csv.ErrQuote)
			}
		} else {
			n := strings.IndexByte(text[at:], separator)
			if n < 0 {
				n = len(text) - at
			}
			if quotes && strings.Contains(text[at:at+n], `"`) {
				return r.malformed(at+strings.IndexByte(text[at:], '"'), csv.ErrBareQuote)
			}
			at += n
		}
		r.starts = append(r.starts, uint32(at+1))
	}
	return nil
}

func (r *row) malformed(at int, err error) error {
	before := r.text[:at]
	return status.Invalidf("%w", &csv.ParseError{
		StartLine: r.line, Line: r.line + strings.Count(before, "\n"), Column: at - strings.LastIndexByte(before, '\n'),
		Err: err,
	})
}

// findSeparator looks at the last line, which unlike the first is never a title or a header.
func findSeparator(text string, numeric bool) byte {
	text = strings.TrimRight(text, " \n")
	first, _, _ := strings.Cut(text, "\n")
	var last string
	for last == "" && text != "" {
		at := strings.LastIndexByte(text, '\n')
		if line := text[at+1:]; !numeric || !isComment(line) {
			last = unquoted(strings.TrimSpace(line))
		}
		text = text[:max(at, 0)]
	}
	for _, c := range "\t;|," {
		if strings.ContainsRune(last, c) && (numeric || strings.ContainsRune(first, c)) {
			return byte(c)
		}
	}
	if numeric && strings.Contains(last, " ") {
		return ' '
	}
	return ','
}

// unquoted returns line with the text between each pair of quotes replaced by a letter.
func unquoted(line string) string {
	parts := strings.Split(line, `"`)
	for i := 1; i < len(parts); i += 2 {
		parts[i] = "q"
	}
	return strings.Join(parts, "")
}
