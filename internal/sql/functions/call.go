package functions

import (
	"fmt"
	"math"
	"unicode/utf8"
	"unsafe"

	"github.com/ncruces/go-sqlite3"
)

const (
	// freeBytes spares an ordinary call the charge. A connection makes one call at a time.
	freeBytes = 16 << 10
	// stepsBetweenPolls is under a millisecond, at about a step for each byte.
	stepsBetweenPolls = 1 << 16
	// pieceBytes is as much of a long value as is worked on at once, without a charge.
	pieceBytes = 4 << 10
)

// call is one call of a function. Its first error is its result, and from then on its methods report false.
type call struct {
	sqlite3.Context
	args    []sqlite3.Value
	account Account

	err           error
	held, charged int64
	steps         int
	// out is the result so far.
	out []byte
}

// end releases the call's charge. It must not run SQLite, which may have been halted.
func (c *call) end() {
	if c.charged > 0 {
		c.account.Unreserve(c.charged)
	}
	*c = call{}
}

func (c *call) fail(format string, args ...any) {
	if c.err == nil {
		c.err = fmt.Errorf(format, args...)
	}
}

// step counts work, and reports whether to go on.
func (c *call) step(n int) bool {
	if c.steps += n; c.steps >= stepsBetweenPolls && c.err == nil {
		if c.steps = 0; c.Conn().GetInterrupt().Err() != nil {
			c.err = sqlite3.INTERRUPT
		}
	}
	return c.err == nil
}

// hold charges for memory until the call ends, and reports whether it may be allocated.
func (c *call) hold(bytes int64) bool {
	if c.held += bytes; c.held > freeBytes && c.err == nil {
		if c.err = c.account.Reserve(c.held - c.charged); c.err == nil {
			c.charged = c.held
		}
	}
	return c.err == nil
}

// text is an argument in place, in SQLite's memory. Nothing may keep it beyond the call.
func (c *call) text(i int) string { return asString(c.args[i].RawText()) }

func (c *call) textOr(i int, otherwise string) string {
	if i < len(c.args) {
		return c.text(i)
	}
	return otherwise
}

// bytes is like text, but leaves a blob alone in a UTF-16 database.
func (c *call) bytes(i int) []byte {
	if c.args[i].Type() == sqlite3.BLOB {
		return c.args[i].RawBlob()
	}
	return c.args[i].RawText()
}

// integer takes any whole number, since JavaScript's clients send 2 as 2.0. It is
// clamped to beyond the length of any value, so that sums and products cannot overflow.
func (c *call) integer(i int, name string) int {
	if isNumber(c.args[i]) {
		if n := c.args[i].Float(); n == math.Trunc(n) {
			return int(max(-math.MaxInt32, min(n, math.MaxInt32)))
		}
	}
	c.fail("%s parameter should be integer", name)
	return 0
}

// grow makes room for so many more bytes of the result.
func (c *call) grow(bytes int) bool {
	size := len(c.out) + bytes
	if size <= cap(c.out) || c.err != nil {
		return c.err == nil
	}
	limit := c.Conn().Limit(sqlite3.LIMIT_LENGTH, -1)
	if size > limit {
		c.err = sqlite3.TOOBIG
		return false
	}
	size = min(max(size, 2*cap(c.out)), limit)
	if c.hold(int64(size - cap(c.out))) {
		c.out = append(make([]byte, 0, size), c.out...)
	}
	return c.err == nil
}

func (c *call) write(text string) bool {
	if c.step(1+len(text)) && c.grow(len(text)) {
		c.out = append(c.out, text...)
	}
	return c.err == nil
}

func (c *call) writeRune(r rune) bool {
	var encoded [utf8.UTFMax]byte
	return c.write(asString(utf8.AppendRune(encoded[:0], r)))
}

// returnWritten makes a text of what has been written.
func (c *call) returnWritten() { c.returnText(asString(c.out)) }

func (c *call) returnText(text string) {
	if c.err == nil {
		c.ResultText(text)
	}
}

func (c *call) returnBlob(blob []byte) {
	if c.err == nil && len(blob) == 0 {
		c.ResultZeroBlob(0) // nil would be NULL
	} else if c.err == nil {
		c.ResultBlob(blob)
	}
}

func asString(bytes []byte) string { return unsafe.String(unsafe.SliceData(bytes), len(bytes)) }
