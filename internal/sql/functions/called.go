package functions

import "strings"

const maxNameBytes = 24

// eachCalled visits the functions that a text may call, or reports false if it may need any.
// It looks back from each parenthesis, and does not tell SQL from strings and comments. So it is
// much faster than a lexer, works on raw records, and can only find too many.
func eachCalled(sql string, visit func(*definition)) (sure bool) {
	if listsFunctions(sql) {
		return false
	}
	for at := 0; ; at++ {
		next := strings.IndexByte(sql[at:], '(')
		if next < 0 {
			return true
		}
		at += next
		end := at
		for end > 0 && isSpace(sql[end-1]) {
			end--
		}
		if mayHideName(sql[:end], sql[end:at]) {
			return false
		}
		if d := namedAtEnd(sql[:end]); d != nil {
			visit(d)
		}
	}
}

func isSpace(b byte) bool { return b == ' ' || '\t' <= b && b <= '\r' }

// mayHideName reports whether a text may end in something else that SQLite skips: a comment, or a byte order mark.
func mayHideName(text, spaceAfter string) bool {
	return strings.HasSuffix(text, "*/") || strings.HasSuffix(text, "\ufeff") ||
		strings.Contains(spaceAfter, "\n") && strings.Contains(text[strings.LastIndexByte(text, '\n')+1:], "--")
}

// namedAtEnd finds the function whose name ends a text, perhaps in quotes.
func namedAtEnd(text string) *definition {
	end := len(text)
	if end > 0 && strings.IndexByte("\"`]", text[end-1]) >= 0 {
		end--
	}
	var name [maxNameBytes]byte
	start := len(name)
	for ; end > 0 && start > 0 && isWordByte(text[end-1]); end-- {
		start--
		if name[start] = text[end-1]; 'A' <= name[start] && name[start] <= 'Z' {
			name[start] += 'a' - 'A'
		}
	}
	return byName[string(name[start:])]
}

// listsFunctions looks for PRAGMA function_list, in either of its forms.
func listsFunctions(sql string) bool {
	const before, after = "function", "list"
	for {
		left, right, found := strings.Cut(sql, "_")
		if !found {
			return false
		}
		if len(left) >= len(before) && len(right) >= len(after) &&
			strings.EqualFold(right[:len(after)], after) && strings.EqualFold(left[len(left)-len(before):], before) {
			return true
		}
		sql = right
	}
}
