package bucket_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantContent(t *testing.T, b bucket.Bucket, key, want string) {
	t.Helper()
	if data, _, err := b.Get(t.Context(), key); err != nil || string(data) != want {
		t.Fatalf("%s = %q, %v; want %q", key, data, err, want)
	}
}

func TestDirContract(t *testing.T) {
	buckettest.Run(t, func(t *testing.T) bucket.Bucket {
		return must(bucket.Open(t.Context(), bucket.FileURL(filepath.Join(t.TempDir(), "a b#c"))))
	})
}

func TestMemoryContract(t *testing.T) {
	buckettest.Run(t, func(*testing.T) bucket.Bucket { return buckettest.NewMemory() })
}

func TestFrozenWriterNeitherBlocksNorWins(t *testing.T) {
	for _, create := range []bool{true, false} {
		ctx, root := t.Context(), t.TempDir()
		slow, other := must(bucket.OpenDir(root)), must(bucket.OpenDir(root))
		var from bucket.Revision
		if !create {
			from = must(other.Swap(ctx, "k", []byte("first"), ""))
		}
		frozen, wake, outcome := make(chan struct{}), make(chan struct{}), make(chan error)
		slow.BeforeCommit(sync.OnceFunc(func() {
			close(frozen)
			<-wake
		}))
		go func() {
			_, err := slow.Swap(ctx, "k", []byte("stale"), from)
			outcome <- err
		}()
		<-frozen
		must(other.Swap(ctx, "k", []byte("newer"), must(other.Swap(ctx, "k", []byte("new"), from))))
		close(wake)
		if err := <-outcome; !errors.Is(err, bucket.ErrConflict) {
			t.Fatalf("the woken writer got %v", err)
		}
		wantContent(t, other, "k", "newer")
	}
}

func TestSwapHoldsAcrossProcesses(t *testing.T) {
	const variable, processes, rounds = "COVEY_TEST_SHARED_BUCKET", 4, 50
	if root := os.Getenv(variable); root != "" {
		b := must(bucket.OpenDir(root))
		for range rounds {
			check(t, buckettest.Increment(t.Context(), b, "manifests/counter"))
		}
		return
	}
	root := t.TempDir()
	var group errgroup.Group
	for range processes {
		child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), variable+"="+root)
		group.Go(child.Run)
	}
	check(t, group.Wait())
	wantContent(t, must(bucket.OpenDir(root)), "manifests/counter", fmt.Sprint(processes*rounds))
}

func TestPutRacesWithRemovalOfItsDirectory(t *testing.T) {
	b := must(bucket.OpenDir(t.TempDir()))
	var group errgroup.Group
	for writer := range 3 {
		group.Go(func() error {
			key := fmt.Sprint("data/a/b/", writer)
			for range 60 {
				err := b.Put(t.Context(), key, nil)
				_, _, getErr := b.Get(t.Context(), key)
				if err := errors.Join(err, getErr, b.Delete(t.Context(), key)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	check(t, group.Wait())
}

func TestVanishedDirectoryDoesNotLookEmpty(t *testing.T) {
	root := t.TempDir()
	b := must(bucket.OpenDir(root))
	check(t, os.RemoveAll(root))
	if _, _, err := b.Get(t.Context(), "manifests/a"); err == nil || errors.Is(err, bucket.ErrNotFound) {
		t.Fatal(err)
	}
	if b.Put(t.Context(), "data/a", nil) == nil {
		t.Fatal("Put succeeded")
	}
}

func fillManifests(t testing.TB, root string, count int) {
	check(t, os.MkdirAll(filepath.Join(root, "manifests"), 0o700))
	for i := range count {
		check(t, os.WriteFile(fmt.Sprintf("%s/manifests/t%07d", root, i), nil, 0o600))
	}
}

func TestIndexedListingSeesOtherProcessesWrites(t *testing.T) {
	ctx, root := t.Context(), t.TempDir()
	reader, writer := must(bucket.OpenDir(root)), must(bucket.OpenDir(root))
	fillManifests(t, root, bucket.LargeDirNames+1)
	want := func(keys ...string) {
		t.Helper()
		items, _, err := reader.List(ctx, bucket.Query{Prefix: "manifests/", After: "manifests/t0000005", Limit: len(keys)})
		if err != nil || !slices.EqualFunc(items, keys, func(item bucket.Item, key string) bool { return item.Key == "manifests/"+key }) {
			t.Fatalf("listed %v, %v; want %v", items, err, keys)
		}
	}
	want("t0000006", "t0000007")

	must(writer.Swap(ctx, "manifests/t0000005a", nil, ""))
	check(t, writer.Put(ctx, "manifests/t0000005b/c", nil))
	check(t, writer.Delete(ctx, "manifests/t0000006"))
	// A file that bypasses the log of births shows that the directory is not read again.
	check(t, os.WriteFile(root+"/manifests/t0000005z", nil, 0o600))
	want("t0000005a", "t0000005b/c", "t0000007")

	check(t, os.Remove(must(filepath.Glob(root + "/.births/*"))[0]))
	want("t0000005a", "t0000005b/c", "t0000005z")
}

func FuzzParseURL(f *testing.F) {
	for _, seed := range []string{"file:///a/b", "s3://b/p/", "s3://b", "file://a", "s3://k:s@b", "s3://b:9000/p", "/a", "gs://b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, url string) {
		at, err := bucket.ParseURL(url)
		if err == nil && (strings.HasPrefix(at.Dir, "/") == (at.S3Bucket != "") || at.S3Prefix != "" && !strings.HasSuffix(at.S3Prefix, "/")) {
			t.Fatalf("%q = %+v", url, at)
		}
	})
}

// BenchmarkDirCreate is the bucket's part in creating an object.
func BenchmarkDirCreate(b *testing.B) {
	d, manifest := must(bucket.OpenDir(b.TempDir())), make([]byte, 600)
	for i := 0; b.Loop(); i++ {
		key := fmt.Sprint("manifests/", i)
		_, _, _ = d.Get(b.Context(), key)
		must(d.Swap(b.Context(), key, manifest, ""))
	}
}

func BenchmarkDirListPage(b *testing.B) {
	root := b.TempDir()
	d := must(bucket.OpenDir(root))
	fillManifests(b, root, 100_000)
	for i := 0; b.Loop(); i++ {
		_, _, err := d.List(b.Context(), bucket.Query{Prefix: "manifests/", After: fmt.Sprintf("manifests/t%07d", i%99*1000)})
		check(b, err)
	}
}
