package inputs

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/runnel-ml/runnel/internal/base/status"
	"github.com/runnel-ml/runnel/internal/base/xslices"
)

// table is the contents of a CSV file. Every row has the same number of cells.
type table struct {
	header []string // nil if there is none
	rows   []row
	commas bool // may be decimal marks: the file has some, and they do not separate its cells
}

// maxPreamble bounds the rows of titles and notes above a header.
const maxPreamble = 10

// parseCSV reads a table. names are the inputs of the signature; numeric says that every cell should be a number.
func parseCSV(text string, names []string, numeric bool, header Header) (*table, error) {
	rows, separator, err := splitRows(text, numeric)
	if err != nil {
		return nil, err
	}
	if header != HeaderNo {
		rows = withoutTitles(rows, names, numeric)
	}
	if len(rows) == 0 {
		return nil, status.Invalidf("it has no rows")
	}
	if err := square(rows); err != nil {
		return nil, err
	}
	t := &table{rows: rows, commas: separator != ',' && strings.Contains(text, ",")}
	if header == HeaderAuto {
		if header, err = findHeader(rows, names, numeric); err != nil {
			return nil, err
		}
	}
	if header == HeaderYes {
		if len(rows) == 1 {
			return nil, status.Invalidf("it has a header, %q, and no rows below it", rows[0].cells())
		}
		if rows[0].len() > 1 && rows[0].cell(0) == "" { // the row labels that pandas and R write
			for i := range rows {
				rows[i].cut(1, rows[i].len())
			}
		}
		t.header, t.rows = xslices.Map(rows[0].cells(), strings.TrimSpace), rows[1:]
	}
	return t, nil
}

// withoutTitles drops the titles and notes above a table. They start with a word, and do not fill the table's width.
func withoutTitles(rows []row, names []string, numeric bool) []row {
	at := slices.IndexFunc(rows[:min(len(rows), maxPreamble)], func(r row) bool {
		return namesInput(r, names) && (numeric || filled(r) > 1)
	})
	if at > 0 && !slices.ContainsFunc(rows[:at], func(r row) bool { return !isNote(r, max(filled(rows[at])-1, 1)) }) {
		return rows[at:]
	}
	for numeric && len(rows) > 1 && filled(rows[len(rows)-1]) > 1 && isNote(rows[0], 1) {
		rows = rows[1:]
	}
	return rows
}

func isNote(r row, mostCells int) bool {
	from, to := r.span()
	return from < to && isWord(r.cell(from)) && filled(r) <= mostCells
}

// isWord reports whether a cell can only be text: it is no number, however decorated, nor the mark of a missing one.
func isWord(cell string) bool {
	first := strings.IndexFunc(cell, func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) })
	if _, err := parseNumber(cell); err == nil || first < 0 || first == strings.IndexFunc(cell, unicode.IsDigit) {
		return false
	}
	spreadsheetError := cell[0] == '#' && cell == strings.ToUpper(cell)
	return !spreadsheetError && !slices.Contains(missingMarks, strings.ToLower(cell))
}

var missingMarks = []string{
	"na", "n/a", "n.a.", "<na>", "-nan", "null", "(null)", `\n`, "none", "nil", "missing", "unknown", "undefined",
}

func filled(r row) (n int) {
	for _, c := range r.cells() {
		if c != "" {
			n++
		}
	}
	return n
}

func anyNumber(r row) bool {
	return slices.ContainsFunc(r.cells(), func(c string) bool {
		_, err := parseNumber(strings.Replace(c, ",", ".", 1))
		return err == nil
	})
}

// square drops the columns at either side that are empty throughout, and checks that the rows are of one length.
func square(rows []row) error {
	left, right := math.MaxInt, 0
	for _, r := range rows {
		if from, to := r.span(); from < to {
			left, right = min(left, from), max(right, to)
		}
	}
	if right == 0 { // every value is empty
		left, right = 0, rows[0].len()
	}
	for _, r := range rows {
		if r.len() < right {
			widest := slices.MaxFunc(rows, func(a, b row) int { return filled(a) - filled(b) })
			return status.Invalidf("line %d has %d cells, but line %d has %d", r.line, r.len(), widest.line, right)
		}
	}
	for i := range rows {
		rows[i].cut(left, right)
	}
	return nil
}

// findHeader decides whether the first row names the columns.
func findHeader(rows []row, names []string, numeric bool) (Header, error) {
	first := rows[0].cells()
	switch {
	case namesInput(rows[0], names):
		return HeaderYes, nil
	case !numeric:
		return HeaderNo, nil
	case !anyNumber(rows[0]) && slices.ContainsFunc(first, isWord),
		len(first) > 1 && first[0] == "" && countsUp(first[1:]):
		return HeaderYes, nil
	case !anyNumber(rows[0]):
		return 0, status.Invalidf("line %d, %.20q, holds neither plain numbers nor names: write numbers such as -1234.5 "+
			"or nan, or say that it is a header with --header=yes", rows[0].line, first[:min(len(first), 5)])
	case len(rows) > 1 && countsUp(first) && strings.ContainsAny(strings.Join(rows[1].cells(), ""), ".,"):
		return 0, status.Invalidf("line %d counts up from 0, so it may be the header that pandas writes or a row of "+
			"data: say which with --header=yes or --header=no", rows[0].line)
	}
	return HeaderNo, nil
}

func namesInput(r row, names []string) bool {
	return slices.ContainsFunc(r.cells(), func(c string) bool { return inputNamed(strings.TrimSpace(c), names) != "" })
}

// inputNamed returns the input that a column's heading names, preferably in the same case, or "".
func inputNamed(heading string, names []string) string {
	found := ""
	for _, name := range names {
		if name == heading || found == "" && strings.EqualFold(name, heading) {
			found = name
		}
	}
	return found
}

func countsUp(cells []string) bool {
	for i, c := range cells {
		if c != strconv.Itoa(i) {
			return false
		}
	}
	return true
}

// withDecimalPoints returns the n cells with numbers such as 1,5 as 1.5, provided that the commas cannot be marking
// thousands.
func withDecimalPoints(n int, cell, where func(i int) string) (func(i int) string, error) {
	var (
		grouped = regexp.MustCompile(`^[-+]?[1-9]\d{0,2},\d{3}$`)
		doubt   error
		certain bool // some comma can only be a decimal mark
		points  bool
	)
	for i := range n {
		c := strings.TrimSpace(cell(i))
		if points = points || strings.Contains(c, "."); certain || !isCommaNumber(c) {
			continue
		}
		if certain = !grouped.MatchString(c); doubt == nil {
			doubt = status.Invalidf("%s: the comma in %q may mark decimals or thousands: "+
				"save the numbers with a decimal point and no grouping", where(i), c)
		}
	}
	if doubt != nil && (points || !certain) {
		return nil, doubt
	}
	return func(i int) string {
		c := strings.TrimSpace(cell(i))
		if isCommaNumber(c) {
			return strings.Replace(c, ",", ".", 1)
		}
		return c
	}, nil
}

// isCommaNumber reports whether a cell is a number with one comma among its digits, such as -1,5 or ,5e-3.
func isCommaNumber(cell string) bool {
	whole, rest, _ := strings.Cut(withoutSign(cell), ",")
	exponent := withoutDigits(rest)
	if withoutDigits(whole) != "" || len(exponent) == len(rest) {
		return false
	} else if exponent == "" {
		return true
	}
	power := withoutSign(exponent[1:])
	return (exponent[0] == 'e' || exponent[0] == 'E') && power != "" && withoutDigits(power) == ""
}

func withoutDigits(s string) string {
	return strings.TrimLeftFunc(s, func(r rune) bool { return '0' <= r && r <= '9' })
}

func withoutSign(s string) string {
	if s != "" && (s[0] == '-' || s[0] == '+') {
		return s[1:]
	}
	return s
}
