package sqlitevm

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"reflect"

	"github.com/ncruces/go-sqlite3"
)

const cutShort = "... (cut short)"

// CutMessage shortens SQLite's words in an error, which can quote megabytes. Each call of its Error would copy them.
func CutMessage(err error, maxBytes int) {
	if e, ok := errors.AsType[*sqlite3.Error](err); ok {
		if message := privateField[string](e, "msg"); len(*message) > maxBytes {
			*message = (*message)[:maxBytes] + cutShort
		}
	}
}

// Stepper runs a statement as its Step does, but never copies more than the start of an error's text. A short
// statement can make that many megabytes long, and Go cannot preempt the copy, so the whole node would wait for it.
type Stepper struct {
	vm     *VM
	stmt   *sqlite3.Stmt
	handle int32
}

// Stepper returns that of one of the connection's statements.
func (vm *VM) Stepper(stmt *sqlite3.Stmt) Stepper {
	return Stepper{vm, stmt, int32(reflect.ValueOf(stmt).Elem().FieldByName("handle").Uint())}
}

// Step reports whether there is another row. After an error of SQLite's, the statement has been reset.
func (s Stepper) Step(maxMessageBytes int) (more bool, err error) {
	const row, done = 100, 101
	if s.stmt.Conn().GetInterrupt().Err() != nil {
		return false, sqlite3.INTERRUPT
	}
	env := s.vm.env
	result := env.Xsqlite3_step(s.handle)
	if result == row || result == done {
		return result == row, nil
	}
	code, text := sqlite3.ExtendedErrorCode(result), uint32(env.Xsqlite3_errmsg(s.vm.connection))
	start := env.Buf[text:min(int(text)+maxMessageBytes, len(env.Buf))]
	if bytes.IndexByte(start, 0) >= 0 {
		return false, cmp.Or(s.stmt.Reset(), error(code))
	}
	err = fmt.Errorf("%w: %s%s", code, start, cutShort)
	env.Xsqlite3_reset(s.handle)
	return false, err
}
