package spill

import (
	"bytes"
	"context"
	"errors"
	"os"
	"testing"
)

func create(t *testing.T, dir string) *File {
	t.Helper()
	f, err := Create(dir, "a")
	if err != nil {
		t.Fatal(err)
	}
	return f
}

// fill writes from the start of a file, and counts its flushes.
func fill(t *testing.T, f *File, size int64, shared bool) (flushes int) {
	t.Helper()
	page := bytes.Repeat([]byte{7}, 4096)
	for offset := int64(0); offset < size; offset += int64(len(page)) {
		_, err := f.WriteAt(page, offset)
		if err == nil && f.Due(shared) {
			err = f.Flush(t.Context(), shared)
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
		f := create(t, dir)
		if flushes := fill(t, f, c.size, c.shared); flushes != c.flushes {
			t.Errorf("%+v: %d flushes", c, flushes)
		}
		if names, _ := os.ReadDir(dir); len(names) > 0 || f.Close() != nil {
			t.Errorf("the file has a name, or does not close: %v", names)
		}
	}
}

func TestManySmallFilesShareOneAllowance(t *testing.T) {
	const size = 4 * smallStepBytes
	dir := t.TempDir()
	var files []*File
	for range allowanceBytes / size {
		f := create(t, dir)
		if files = append(files, f); fill(t, f, size, true) != 0 {
			t.Fatal("a file within the allowance was flushed")
		}
	}
	late, later := create(t, dir), create(t, dir)
	if flushes := fill(t, late, size, true); flushes != 4 {
		t.Fatalf("past the allowance, %d flushes", flushes)
	}
	if err := files[0].Truncate(0); err != nil || fill(t, later, size, true) != 0 {
		t.Fatalf("a file that was emptied kept its part: %v", err)
	}
	for _, f := range append(files, late, later) {
		f.Close()
	}
	if left := allUnflushedBytes.Load(); left != 0 {
		t.Fatalf("%d bytes are still counted", left)
	}
}

func TestAWaitForTheTurnCanBeEnded(t *testing.T) {
	f := create(t, t.TempDir())
	defer f.Close()
	disk.Enter(t.Context(), "b", false)
	defer disk.Leave("b", 0, 0)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := f.Flush(ctx, true); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
}
