package functions

import (
	"strings"
	"unicode"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/sql/sqlitevm"
)

// libSQL also replaces soundex. Here it stays SQLite's.
var fuzzyFamily = []definition{
	pure("fuzzy_leven levenshtein", func(c *call) { editDistance(c, false) }, 2),
	pure("fuzzy_osadist osa_distance", func(c *call) { editDistance(c, true) }, 2),
	pure("fuzzy_damlev dlevenshtein", damerau, 2),
	pure("fuzzy_hamming hamming", hamming, 2),
	pure("fuzzy_jarowin jaro_winkler", jaroWinkler, 2),
	pure("fuzzy_soundex", soundex, 1),
	pure("fuzzy_rsoundex rsoundex", refinedSoundex, 1),
	spellfix("fuzzy_editdist edit_distance", "spellfix1_editdist"),
	spellfix("fuzzy_phonetic phonetic_hash", "spellfix1_phonehash"),
	spellfix("fuzzy_script script_code", "spellfix1_scriptcode"),
	spellfix("fuzzy_translit translit", "spellfix1_translit"),
}

// spellfix defines a function of SQLite's spellfix1, which is where libSQL has it from too.
// It is charged and halted like the rest of SQLite.
func spellfix(names, original string) definition {
	return definition{names, func(c *sqlite3.Conn, name string, _ Account) error {
		return sqlitevm.BorrowFromSpellfix(c, original, name)
	}}
}

const distanceBytes = 4

// editDistance is Levenshtein's. With swaps, two neighbours that are not otherwise edited may also change places.
func editDistance(c *call, swaps bool) {
	a, b := c.runes(0), c.runes(1)
	if len(b) > len(a) {
		a, b = b, a
	}
	width := len(b) + 1
	if !c.hold(3 * distanceBytes * int64(width)) {
		return
	}
	rows := make([]int32, 3*width)
	older, above, row := rows[:width], rows[width:2*width], rows[2*width:]
	for j := range row {
		row[j] = int32(j)
	}
	for i, x := range a {
		older, above, row = above, row, older
		row[0] = int32(i + 1)
		for j, y := range b {
			if j%pieceBytes == 0 && !c.step(min(width, pieceBytes)) {
				return
			}
			best := min(above[j]+differ(x, y), above[j+1]+1, row[j]+1)
			if swaps && i > 0 && j > 0 && x == b[j-1] && y == a[i-1] {
				best = min(best, older[j-1]+1)
			}
			row[j+1] = best
		}
	}
	c.ResultInt(int(row[len(b)]))
}

func differ(x, y rune) int32 {
	if x == y {
		return 0
	}
	return 1
}

// damerau lets characters change places across other edits, by Lowrance and Wagner's method.
func damerau(c *call) {
	a, b := c.runes(0), c.runes(1)
	if len(b) > len(a) {
		a, b = b, a
	}
	// seen is where a character last was in a, and the row from before that.
	type seen struct {
		at     int
		before []int32
	}
	const seenBytes = 128
	width, last := len(b)+1, map[rune]seen{}
	if !c.hold(2 * distanceBytes * int64(width)) {
		return
	}
	above, row := make([]int32, width), make([]int32, width)
	for j := range above {
		above[j] = int32(j)
	}
	for i, x := range a {
		row[0] = int32(i + 1)
		matched := -1
		for j, y := range b {
			if !c.step(1) {
				return
			}
			row[j+1] = min(above[j]+differ(x, y), above[j+1]+1, row[j]+1)
			if x == y {
				matched = j
			} else if s := last[y]; matched >= 0 && s.before != nil {
				row[j+1] = min(row[j+1], s.before[matched]+int32(i-s.at+j-matched-1))
			}
		}
		spare := last[x].before
		if !c.step(1) || spare == nil && !c.hold(seenBytes+distanceBytes*int64(width)) {
			return
		}
		if spare == nil {
			spare = make([]int32, width)
		}
		last[x] = seen{i, above}
		above, row = row, spare
	}
	c.ResultInt(int(above[len(b)]))
}

// hamming gives -1 for texts of different lengths.
func hamming(c *call) {
	a, b, distance := c.text(0), c.text(1), 0
	for a != "" && b != "" && c.step(1) {
		var x, y string
		x, a = cutCharacter(a)
		if y, b = cutCharacter(b); x != y {
			distance++
		}
	}
	if a != "" || b != "" {
		distance = -1
	}
	c.ResultInt(distance)
}

// jaroWinkler rewards a common prefix of up to three characters, as libSQL does, where Winkler has four.
func jaroWinkler(c *call) {
	const maxPrefix, prefixWeight = 3, 0.1
	a, b := c.runes(0), c.runes(1)
	prefix := 0
	for prefix < min(maxPrefix, len(a), len(b)) && a[prefix] == b[prefix] {
		prefix++
	}
	similarity := jaro(c, a, b)
	c.ResultFloat(similarity + float64(float64(prefix)*prefixWeight*(1-similarity)))
}

// jaro overwrites a.
func jaro(c *call, a, b []rune) float64 {
	if len(a)+len(b) == 0 || !c.hold(int64(len(b))) {
		return 1
	}
	reach := max(0, len(b)/2-1)
	if len(a) > len(b) {
		reach = len(a) // Jaro has half of that. Thresholds that were tuned on libSQL need its scores.
	}
	taken, matches := make([]bool, len(b)), a[:0]
	for i, x := range a {
		for j := max(0, i-reach); j <= i+reach && j < len(b); j++ {
			if !c.step(1) {
				return 0
			}
			if !taken[j] && b[j] == x {
				taken[j], matches = true, append(matches, x)
				break
			}
		}
	}
	if len(matches) == 0 {
		return 0
	}
	n, misplaced := float64(len(matches)), 0.0
	for j, y := range b {
		if taken[j] {
			misplaced, matches = misplaced+float64(differ(matches[0], y)), matches[1:]
		}
	}
	return (n/float64(len(a)) + n/float64(len(b)) + (n-misplaced/2)/n) / 3
}

// The digit of each letter, from a to z.
const (
	soundexDigits        = "01230120022455012623010202"
	refinedSoundexDigits = "01360240043788015936020505"
)

func digitOf(digits string, letter byte) string {
	if i := (letter | ('a' - 'A')) - 'a'; int(i) < len(digits) {
		return digits[i : i+1]
	}
	return "0"
}

// beginCode writes the initial with which a phonetic code begins, and returns the whole word.
func (c *call) beginCode() string {
	word := c.text(0)
	if strings.ContainsFunc(word, func(r rune) bool { return r > unicode.MaxASCII }) {
		c.fail("argument should be ASCII string")
	}
	c.write(strings.ToUpper(take(word, 1)))
	return word
}

func soundex(c *call) {
	const length = 4
	word := c.beginCode()
	for i := 1; i < len(word) && len(c.out) < length && c.step(1); i++ {
		digit := digitOf(soundexDigits, word[i])
		// An h or a w does not part two letters of one sound. In libSQL, a capital one does.
		bridged := i > 1 && (word[i-1] == 'h' || word[i-1] == 'w') && digit == digitOf(soundexDigits, word[i-2])
		if digit != "0" && digit != digitOf(soundexDigits, word[i-1]) && !bridged {
			c.write(digit)
		}
	}
	if word != "" {
		c.writeRepeated("0", length-len(c.out))
	}
	c.returnWritten()
}

func refinedSoundex(c *call) {
	word, last := c.beginCode(), ""
	for i := 0; i < len(word) && c.step(1); i++ {
		if digit := digitOf(refinedSoundexDigits, word[i]); digit != last {
			c.write(digit)
			last = digit
		}
	}
	c.returnWritten()
}
