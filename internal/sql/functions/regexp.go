package functions

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/ncruces/go-sqlite3"
)

// regexpOperator is what REGEXP calls.
var regexpOperator = pure("regexp", matcher(0, 1), 2)

var regexpFamily = []definition{
	pure("regexp_like", matcher(1, 0), 2),
	pure("regexp_substr", capture, 2),
	pure("regexp_capture", capture, 2, 3),
	scalar("regexp_replace", sqlite3.DETERMINISTIC, replaceMatches, 3),
}

// matcher returns a function that has its pattern and its text at the given positions.
func matcher(pattern, text int) func(*call) {
	return func(c *call) {
		c.withPattern(pattern, func(re *regexp.Regexp) { c.ResultBool(re.MatchString(c.text(text))) })
	}
}

// capture gives NULL for a group that the pattern lacks, or that took no part in the match.
func capture(c *call) {
	c.withPattern(1, func(re *regexp.Regexp) {
		text, group := c.text(0), 0
		if len(c.args) > 2 {
			group = c.integer(2, "group")
		}
		if ends := re.FindStringSubmatchIndex(text); group >= 0 && 2*group < len(ends) && ends[2*group] >= 0 {
			c.returnText(text[ends[2*group]:ends[2*group+1]])
		}
	})
}

func replaceMatches(c *call) {
	if isNull(c.args[0]) || isNull(c.args[1]) {
		return
	}
	if isNull(c.args[2]) {
		c.ResultValue(c.args[0])
		return
	}
	c.withPattern(1, func(re *regexp.Regexp) {
		text, template, done := c.text(0), c.text(2), 0
		matches := c.findAll(re, text)
		if len(matches) == 0 {
			c.ResultValue(c.args[0])
			return
		}
		for _, ends := range matches {
			if !c.write(text[done:ends[0]]) || !c.expand(template, re, text, ends) {
				return
			}
			done = ends[1]
		}
		c.write(text[done:])
		c.returnWritten()
	})
}

// findAll starts again whenever there are more matches than it has charged for:
// package regexp cannot go on from the middle of a text.
func (c *call) findAll(re *regexp.Regexp, text string) [][]int {
	const firstMatches, growth, matchBytes, groupBytes = 64, 4, 80, 32
	each := int64(matchBytes + groupBytes*re.NumSubexp())
	for paid, most := 0, firstMatches; c.step(paid) && c.hold(int64(most-paid)*each); paid, most = most, min(growth*most, len(text)+2) {
		if matches := re.FindAllStringSubmatchIndex(text, most); len(matches) < most {
			return matches
		}
	}
	return nil
}

// expand writes the replacement for one match. The template has PCRE2's syntax, in which $1st is group 1 and "st".
func (c *call) expand(template string, re *regexp.Regexp, text string, ends []int) bool {
	for c.step(1 + re.NumSubexp()) {
		at := strings.IndexAny(template, `$\`)
		if at < 0 {
			return c.write(template)
		}
		c.write(template[:at])
		if template = template[at:]; template[0] == '\\' || strings.HasPrefix(template, "$$") {
			c.writeEscaped(template)
			template = template[min(2, len(template)):]
			continue
		}
		var name string
		name, template = cutGroupName(template[1:])
		if group := groupOf(re, name); group < 0 {
			c.fail("the replacement names no group of the pattern: $%.40s", name)
		} else if ends[2*group] >= 0 {
			c.write(text[ends[2*group]:ends[2*group+1]])
		}
	}
	return false
}

// writeEscaped writes what the first two bytes of a template stand for.
func (c *call) writeEscaped(template string) {
	const letters, meanings = "nrtfae", "\n\r\t\f\a\x1b"
	if len(template) < 2 {
		c.fail("the replacement ends in a backslash")
	} else if i := strings.IndexByte(letters, template[1]); i >= 0 {
		c.write(meanings[i : i+1])
	} else if b := template[1]; b == '_' || !isWordByte(b) {
		c.write(template[1:2])
	} else {
		c.fail("the replacement has the unknown escape %s: a group is written as $1", template[:2])
	}
}

// cutGroupName takes 1, {1}, name or {name} from a template. The name is empty if there is none.
func cutGroupName(template string) (name, rest string) {
	if braced, ok := strings.CutPrefix(template, "{"); ok {
		if name, rest, ok = strings.Cut(braced, "}"); ok {
			return name, rest
		}
	}
	belongs, end := isWordByte, 0
	if template != "" && isDigit(template[0]) {
		belongs = isDigit
	}
	for end < len(template) && belongs(template[end]) {
		end++
	}
	return template[:end], template[end:]
}

// groupOf returns -1 for a group that the pattern lacks.
func groupOf(re *regexp.Regexp, name string) int {
	if name == "" || len(name) > maxPatternBytes {
		return -1
	}
	if !isDigit(name[0]) {
		return re.SubexpIndex(name)
	}
	if n, err := strconv.Atoi(name); err == nil && n <= re.NumSubexp() {
		return n
	}
	return -1
}
