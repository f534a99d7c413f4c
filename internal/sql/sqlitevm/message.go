package sqlitevm

import (
	"errors"

	"github.com/ncruces/go-sqlite3"
)

// CutMessage shortens SQLite's words in an error, which can quote megabytes. Each call of its Error would copy them.
func CutMessage(err error, maxBytes int) {
	if e, ok := errors.AsType[*sqlite3.Error](err); ok {
		if message := privateField[string](e, "msg"); len(*message) > maxBytes {
			*message = (*message)[:maxBytes] + "... (cut short)"
		}
	}
}
