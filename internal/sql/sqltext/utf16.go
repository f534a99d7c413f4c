package sqltext

import "strings"

// ResemblesUTF16 reports whether text begins with a NUL in every other byte. It
// lets a message tell UTF-16 with no byte order mark from a stray NUL.
func ResemblesUTF16(text string) bool {
	start := text[:min(len(text), 16)]
	return len(start) >= 4 && strings.Count(start, "\x00") >= len(start)/2 && !strings.Contains(start, "\x00\x00")
}
