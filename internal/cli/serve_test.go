package cli

import (
	"os"
	"syscall"
	"testing"
)

// A moment in which SIGTERM has its default effect kills the test's process.
func TestNoSIGTERMAfterTheFirstKills(t *testing.T) {
	for range 50 {
		ctx := untilSignal(t.Context())
		for after := 0; after < 20; {
			if err := syscall.Kill(os.Getpid(), syscall.SIGTERM); err != nil {
				t.Fatal(err)
			}
			if ctx.Err() != nil {
				after++
			}
		}
	}
}
