package faulty

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coveydb/covey/internal/storage/disk"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func writeUnsynced(fs disk.FS, path, data string, offset int64) error {
	f, err := fs.Open(path, os.O_RDWR|os.O_CREATE)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = f.WriteAt([]byte(data), offset)
	return err
}

func wantFiles(t *testing.T, dir, want string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	check(t, err)
	var got []string
	for _, entry := range entries {
		if entry.Name() != "faults" {
			data, _ := os.ReadFile(filepath.Join(dir, entry.Name()))
			got = append(got, entry.Name()+"="+string(data))
		}
	}
	if strings.Join(got, " ") != want {
		t.Fatalf("found %q, want %q", got, want)
	}
}

// TestHelperProcess makes changes of every kind, and waits to be killed.
func TestHelperProcess(t *testing.T) {
	dir := os.Getenv(EnvDir)
	if dir == "" {
		t.Skip("runs only as a child")
	}
	fs, in := FromEnv(), func(name string) string { return filepath.Join(dir, name) }
	for _, name := range []string{"overwritten", "removed", "replaced"} {
		check(t, disk.Replace(fs, in(name), []byte("old")))
	}
	check(t, fs.SyncDir(dir),
		writeUnsynced(fs, in("overwritten"), "new", 1), writeUnsynced(fs, in("overwritten"), "newer", 0),
		fs.Remove(in("removed")), disk.Replace(fs, in("replaced"), []byte("new")),
		disk.WriteSynced(fs, in("unnamed"), []byte("new"), 0), fs.Mkdir(in("directory")))
	fmt.Println("ready")
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func TestAPowerCutUndoesWhatAKilledProcessLeftUnsynced(t *testing.T) {
	dir := t.TempDir()
	child := exec.Command(os.Args[0], "-test.run=TestHelperProcess")
	child.Env = append(os.Environ(), EnvDir+"="+dir)
	_, inErr := child.StdinPipe()
	out, outErr := child.StdoutPipe()
	check(t, inErr, outErr, child.Start())
	line, _ := bufio.NewReader(out).ReadString('\n')
	check(t, child.Process.Kill())
	if _ = child.Wait(); line != "ready\n" {
		t.Fatalf("the child said %q", line)
	}
	wantFiles(t, dir, "directory= overwritten=newer replaced=new unnamed=new")
	before, _ := New(dir).BootID()
	check(t, PowerCut(dir, 0))
	wantFiles(t, dir, "overwritten=old removed=old replaced=old")
	if after, _ := New(dir).BootID(); after == before {
		t.Fatal("the boot id did not change")
	}
}

func TestSomeSeedsTearAWriteAndNoneTouchesWhatWasSynced(t *testing.T) {
	torn := 0
	for seed := range uint64(20) {
		dir := t.TempDir()
		fs, path := New(dir), filepath.Join(dir, "f")
		check(t, disk.Replace(fs, path, []byte("synced")), fs.SyncDir(dir),
			writeUnsynced(fs, path, strings.Repeat("x", 4096), 6), PowerCut(dir, seed))
		data, _ := os.ReadFile(path)
		if !bytes.HasPrefix(data, []byte("synced")) {
			t.Fatalf("seed %d lost synced bytes", seed)
		}
		if kept := bytes.Count(data, []byte("x")); 0 < kept && kept < 4096 {
			torn++
		}
	}
	if torn == 0 {
		t.Fatal("no write was torn")
	}
}

func TestOrderedFaults(t *testing.T) {
	dir := t.TempDir()
	fs, path := New(dir), filepath.Join(dir, "f")
	check(t, disk.Replace(fs, path, []byte("old")), FailNextSync(dir, "f"))
	if err := disk.WriteSynced(fs, path, []byte("new"), 0); !errors.Is(err, syscall.EIO) {
		t.Fatalf("got %v, want EIO", err)
	}
	check(t, disk.WriteSynced(fs, path, nil, 0), SetFull(dir, true))
	wantFiles(t, dir, "f=old")
	if err := writeUnsynced(fs, path, "1234", 3); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("got %v, want ENOSPC", err)
	}
	wantFiles(t, dir, "f=old12")
	check(t, SetFull(dir, false), writeUnsynced(fs, path, "1234", 3))
	fs.CrashAfter(1)
	check(t, fs.SyncDir(dir))
	if err := fs.Remove(path); !errors.Is(err, ErrCrashed) {
		t.Fatalf("got %v, want ErrCrashed", err)
	}
}

func TestEveryOperationWaitsForAHungOrSlowDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		fs, path, sub := New(dir), filepath.Join(dir, "a"), filepath.Join(dir, "sub")
		var f disk.File
		operations := []func() error{
			func() (err error) { f, err = fs.Open(path, os.O_RDWR|os.O_CREATE); return err },
			func() error { _, err := f.WriteAt([]byte("x"), 0); return err },
			func() error { _, err := f.ReadAt(make([]byte, 1), 0); return err },
			func() error { _, err := f.Size(); return err },
			func() error { return f.Sync() },
			func() error { return f.Close() },
			func() (err error) { f, err = fs.Open(path, os.O_RDONLY); return err },
			func() error { return f.Close() },
			func() error { return fs.Rename(path, path+"b") },
			func() error { return fs.Remove(path + "b") },
			func() error { return fs.Mkdir(sub) },
			func() error { _, err := fs.List(sub); return err },
			func() error { return fs.SyncDir(dir) },
		}
		for i, operation := range operations {
			check(t, SetHung(dir, true))
			done := make(chan error)
			go func() { done <- operation() }()
			select {
			case <-done:
				t.Fatalf("operation %d did not hang", i)
			case <-time.After(time.Second):
			}
			check(t, SetHung(dir, false))
			check(t, <-done)
		}
		check(t, os.Remove(sub), SetSlow(dir, time.Second))
		for i, operation := range operations {
			began := time.Now()
			check(t, operation())
			if took := time.Since(began); took < time.Second/10 || took > time.Second {
				t.Errorf("operation %d took %v", i, took)
			}
		}
		check(t, SetSlow(dir, 0))
		began := time.Now()
		if check(t, fs.SyncDir(dir)); time.Since(began) > 0 {
			t.Error("the disk is still slow")
		}
	})
}
