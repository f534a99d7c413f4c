package client_test

import (
	"os"
	"slices"
	"testing"

	"github.com/coveydb/covey/internal/api/mux"
	"github.com/coveydb/covey/internal/api/mux/muxtest"
	"github.com/coveydb/covey/internal/sql/engine/enginetest"
)

// wholeRun stands in for a test, for what lasts as long as all of them.
type wholeRun struct {
	testing.TB
	cleanups []func()
}

func (r *wholeRun) Cleanup(f func()) { r.cleanups = append(r.cleanups, f) }

// TempDir needs no cleaning up, since the engine's files have no names.
func (*wholeRun) TempDir() string { return os.TempDir() }

// TestMain starts the node that the examples find in COVEY_URL.
func TestMain(m *testing.M) {
	run := new(wholeRun)
	node := muxtest.Start(run, mux.Options{Caller: enginetest.NewCaller(run)})
	os.Setenv("COVEY_URL", node.URL)
	m.Run()
	for _, cleanup := range slices.Backward(run.cleanups) {
		cleanup()
	}
}
