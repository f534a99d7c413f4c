package spill

import (
	"bytes"
	"context"
	"math"
	"os"
	"testing"
	"time"
)

func create(t *testing.T, dir, object string) *File {
	t.Helper()
	f, err := Create(dir, object)
	if err != nil {
		t.Fatal(err)
	}
	return f
}

// fill writes from the start of a file, and counts its flushes.
func fill(t *testing.T, f *File, size int64, shared bool) (flushes int) {
	t.Helper()
	if sharedUntil.Store(0); shared {
		sharedUntil.Store(math.MaxInt64)
	}
	page := bytes.Repeat([]byte{7}, 4096)
	for offset := int64(0); offset < size; offset += int64(len(page)) {
		_, err := f.WriteAt(page, offset)
		if err == nil && f.Due() {
			err = f.Flush(t.Context())
			flushes++
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if _, err := f.ReadAt(page[:1], size-1); err != nil || page[0] != 7 {
		t.Fatal(page[0], err)
	}
	return flushes
}

func TestStepsAreSmallOnlyForALargeFileOnASharedDisk(t *testing.T) {
	for _, c := range []struct {
		size    int64
		shared  bool
		flushes int
	}{
		{largeStepBytes - smallStepBytes, true, 0},
		{largeStepBytes + 4*smallStepBytes, true, 5},
		{2*largeStepBytes + 4*smallStepBytes, false, 2},
	} {
		dir := t.TempDir()
		f := create(t, dir, "a")
		if flushes := fill(t, f, c.size, c.shared); flushes != c.flushes {
			t.Errorf("%+v: %d flushes", c, flushes)
		}
		if names, _ := os.ReadDir(dir); len(names) > 0 || f.Close() != nil {
			t.Errorf("the file has a name, or does not close: %v", names)
		}
	}
}

func TestAnObjectsSmallFilesShareOneAllowance(t *testing.T) {
	const size = 4 * smallStepBytes
	dir := t.TempDir()
	var files []*File
	for range allowanceBytes / size {
		f := create(t, dir, "a")
		if files = append(files, f); fill(t, f, size, true) != 0 {
			t.Fatal("a file within the allowance was flushed")
		}
	}
	late, later, foreign := create(t, dir, "a"), create(t, dir, "a"), create(t, dir, "b")
	if flushes := fill(t, late, size, true); flushes != 4 {
		t.Fatalf("past the allowance, %d flushes", flushes)
	}
	if fill(t, foreign, size, true) != 0 {
		t.Fatal("another object's file was flushed")
	}
	if err := files[0].Truncate(0); err != nil || fill(t, later, size, true) != 0 {
		t.Fatalf("a file that was emptied kept its part: %v", err)
	}
	for _, f := range append(files, late, later, foreign) {
		f.Close()
	}
	if len(unflushed.bytes) != 0 {
		t.Fatalf("still counted: %v", unflushed.bytes)
	}
}

func TestAWaitForTheTurnCanBeEnded(t *testing.T) {
	f := create(t, t.TempDir(), "a")
	defer f.Close()
	disk.Enter(t.Context(), "b", false)
	defer disk.Leave("b", 0, 0)
	if _, err := f.WriteAt(make([]byte, largeStepBytes), 0); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	if err := f.Flush(ctx); err != nil || !f.Due() {
		t.Fatalf("it flushed out of turn, or failed: %v", err)
	}
}
