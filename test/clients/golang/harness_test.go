// Package golang_test runs other people's Go clients against Covey's faces and a real engine.
package golang_test

import (
	"database/sql"
	"testing"

	"github.com/coveydb/covey/internal/api/mux"
	"github.com/coveydb/covey/internal/api/mux/muxtest"
	"github.com/coveydb/covey/internal/sql/engine/enginetest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, driver, source string) *sql.DB {
	db := must(sql.Open(driver, source))
	t.Cleanup(func() { db.Close() })
	return db
}

// nodeURL starts a node for Covey's own driver.
func nodeURL(t *testing.T) string {
	return muxtest.Start(t, mux.Options{Caller: enginetest.NewCaller(t)}).URL
}
