package background

import (
	"fmt"
	"runtime/debug"

	"github.com/coveydb/covey/internal/call"
)

// Contain runs work that has no caller to recover for it, and makes of a panic an INTERNAL failure, which is logged and counted.
func (f *Failures) Contain(step, object string, work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			f.CountPanic()
			f.log.Error("background work panicked", "step", step, "object", object, "panic", fmt.Sprint(cause), "stack", string(debug.Stack()))
			err = call.Fail(call.CodeInternal, "an internal error kept the node from its work (%s); its log has the cause", step)
		}
	}()
	return work()
}
