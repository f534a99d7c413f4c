package disk

import (
	"errors"
	"io/fs"
)

// Cause is a file's error without the file's path, for callers to see. The
// path may name another tenant's object. Any other error is returned as it is.
func Cause(err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return failed.Err
	}
	return err
}
