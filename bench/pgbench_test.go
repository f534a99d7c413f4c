package main

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestPgbenchsWarmUpDoesNotCount(t *testing.T) {
	prefix := filepath.Join(t.TempDir(), "pgbench")
	const log = "0 1 900000 0 100 900000\n0 2 2000 0 101 500000\n0 3 2000 0 102 0\n0 4 2000 0 103 0\n"
	if err := os.WriteFile(prefix+".1", []byte(log), 0o600); err != nil {
		t.Fatal(err)
	}
	s := sample{count: 20}
	if err := readPgbenchLog(prefix, 2*time.Second, &s); err != nil || s.rate != 7.5 || s.p99 != 2*time.Millisecond {
		t.Fatalf("got %+v and %v", s, err)
	}
}
