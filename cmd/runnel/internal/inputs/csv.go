package inputs

import (
	"encoding/csv"
	"errors"
	"io"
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
	commas bool // separate the cells, and so are not decimal marks
}

type row struct {
	line  int
	cells []string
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
	t := &table{rows: rows, commas: separator == ','}
	if header == HeaderAuto {
		if header, err = findHeader(rows, names, numeric); err != nil {
			return nil, err
		}
	}
	if header == HeaderYes {
		if len(rows) == 1 {
			return nil, status.Invalidf("it has a header, %q, and no rows below it", rows[0].cells)
		}
		if len(rows[0].cells) > 1 && rows[0].cells[0] == "" { // the row labels that pandas and R write
			for i := range rows {
				rows[i].cells = rows[i].cells[1:]
			}
		}
		t.header, t.rows = xslices.Map(rows[0].cells, strings.TrimSpace), rows[1:]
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
	first := slices.IndexFunc(r.cells, func(c string) bool { return c != "" })
	return first >= 0 && isWord(r.cells[first]) && filled(r) <= mostCells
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

// splitRows returns the rows that are not blank, and the separator that it found between their cells. What is in quotes
// is a value, even if it is empty, and as text it keeps its spaces.
func splitRows(text string, numeric bool) ([]row, rune, error) {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	if numeric { // numpy.savetxt writes comments; a spreadsheet's #N/A is not one
		text = regexp.MustCompile(`(?m)^#( .*)?$`).ReplaceAllString(text, "")
	}
	separator := findSeparator(text, numeric)
	if first, _, _ := strings.Cut(text, "\n"); len(first) == len("sep=;") && strings.HasPrefix(first, "sep=") {
		separator, text = rune(first[4]), text[len(first):] // Excel's hint
	}
	r := csv.NewReader(strings.NewReader(text))
	r.Comma, r.FieldsPerRecord, r.TrimLeadingSpace = separator, -1, separator != '\t'
	var rows []row
	lines := strings.Split(text, "\n")
	for {
		cells, err := r.Read()
		if errors.Is(err, io.EOF) {
			return rows, separator, nil
		}
		if err != nil {
			return nil, 0, status.Invalidf("%w", err)
		}
		blank := true
		for i := range cells {
			line, column := r.FieldPos(i)
			start := lines[line-1]
			quoted := column <= len(start) && start[column-1] == '"'
			if numeric || !quoted {
				cells[i] = strings.TrimSpace(cells[i])
			}
			blank = blank && !quoted && cells[i] == ""
		}
		if line, _ := r.FieldPos(0); !blank {
			rows = append(rows, row{line, cells})
		}
	}
}

// findSeparator looks at the last line, which unlike the first is never a title or a header.
func findSeparator(text string, numeric bool) rune {
	text = strings.TrimRight(text, " \n")
	first, _, _ := strings.Cut(text, "\n")
	for _, line := range slices.Backward(strings.Split(text, "\n")) {
		if line = unquoted(strings.TrimSpace(line)); line == "" {
			continue
		}
		for _, c := range "\t;|," {
			if strings.ContainsRune(line, c) && (numeric || strings.ContainsRune(first, c)) {
				return c
			}
		}
		if numeric && strings.Contains(line, " ") {
			return ' '
		}
		break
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

func filled(r row) (n int) {
	for _, c := range r.cells {
		if c != "" {
			n++
		}
	}
	return n
}

func anyNumber(r row) bool {
	return slices.ContainsFunc(r.cells, func(c string) bool {
		_, err := parseNumber(strings.Replace(c, ",", ".", 1))
		return err == nil
	})
}

// square drops the columns at either side that are empty throughout, and checks that the rows are of one length.
func square(rows []row) error {
	left, right := math.MaxInt, 0
	for _, r := range rows {
		for i, c := range r.cells {
			if c != "" {
				left, right = min(left, i), max(right, i+1)
			}
		}
	}
	if right == 0 { // every value is empty
		left, right = 0, len(rows[0].cells)
	}
	for i, r := range rows {
		if len(r.cells) < right {
			widest := slices.MaxFunc(rows, func(a, b row) int { return filled(a) - filled(b) })
			return status.Invalidf("line %d has %d cells, but line %d has %d", r.line, len(r.cells), widest.line, right)
		}
		rows[i].cells = r.cells[:right]
	}
	for i := range rows {
		rows[i].cells = rows[i].cells[left:]
	}
	return nil
}

// findHeader decides whether the first row names the columns.
func findHeader(rows []row, names []string, numeric bool) (Header, error) {
	first := rows[0].cells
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
	case len(rows) > 1 && countsUp(first) && strings.ContainsAny(strings.Join(rows[1].cells, ""), ".,"):
		return 0, status.Invalidf("line %d counts up from 0, so it may be the header that pandas writes or a row of "+
			"data: say which with --header=yes or --header=no", rows[0].line)
	}
	return HeaderNo, nil
}

func namesInput(r row, names []string) bool {
	return slices.ContainsFunc(r.cells, func(c string) bool { return inputNamed(strings.TrimSpace(c), names) != "" })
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

// readDecimalCommas rewrites numbers such as 1,5 as 1.5, provided that the commas cannot be marking thousands.
func readDecimalCommas(cells []string, where func(i int) string) error {
	var (
		withComma = regexp.MustCompile(`^[-+]?\d*,\d+([eE][-+]?\d+)?$`)
		grouped   = regexp.MustCompile(`^[-+]?[1-9]\d{0,2},\d{3}$`)
		doubt     error
		certain   bool // some comma can only be a decimal mark
		points    bool
	)
	for i, c := range cells {
		if points = points || strings.Contains(c, "."); !withComma.MatchString(c) {
			continue
		}
		if certain = certain || !grouped.MatchString(c); doubt == nil {
			doubt = status.Invalidf("%s: the comma in %q may mark decimals or thousands: "+
				"save the numbers with a decimal point and no grouping", where(i), c)
		}
		cells[i] = strings.Replace(c, ",", ".", 1)
	}
	if certain && !points {
		return nil
	}
	return doubt
}
