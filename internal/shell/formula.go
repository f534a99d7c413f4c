package shell

import "regexp"

var (
	// Spreadsheets pass over leading space, and some take the full-width signs too.
	formula      = regexp.MustCompile(`^[\t\r]|^[\s\pZ]*[=+\-@＝＋－＠]`)
	signedNumber = regexp.MustCompile(`^[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$`)
	// Where semicolons or tabs separate fields, a spreadsheet begins a cell after each, quoted or not.
	innerFormula = regexp.MustCompile(`([;\t])((?:[ \r\n"]|\pZ)*[=+\-@＝＋－＠])`)
)

// inert puts a quote wherever a spreadsheet would begin a formula. The console's save.js does the same.
func inert(text string) string {
	inner := innerFormula.ReplaceAllString(text, "$1'$2")
	if formula.MatchString(text) && !signedNumber.MatchString(text) {
		return "'" + inner
	}
	return inner
}
