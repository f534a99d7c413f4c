package call

import "strings"

// MaxNameLength is the length of the longest object name.
const MaxNameLength = 128

// ObjectName checks a name as a user typed it, and folds it to lower case.
func ObjectName(name string) (string, error) {
	return foldName(name, "an object's name", "object name")
}

// NamePrefix is ObjectName for the beginning of names.
func NamePrefix(prefix string) (string, error) { return foldName(prefix, "a prefix", "prefix") }

func foldName(name, general, particular string) (string, error) {
	if name == "" || len(name) > MaxNameLength {
		return "", Fail(CodeInvalidName, "%s has 1 to %d characters, not %d", general, MaxNameLength, len(name))
	}
	for i, c := range name {
		switch {
		case 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z', '0' <= c && c <= '9':
		case c != '.' && c != '_' && c != '-':
			return "", Fail(CodeInvalidName, "%s %q has %q: use only a-z, 0-9, '.', '_' and '-'", particular, name, c)
		case i == 0:
			return "", Fail(CodeInvalidName, "%s %q must start with a letter or a digit", particular, name)
		}
	}
	return strings.ToLower(name), nil
}

// IsObjectName reports whether a name is valid, and folded already.
func IsObjectName(name string) bool {
	folded, err := ObjectName(name)
	return err == nil && folded == name
}
