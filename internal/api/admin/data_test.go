package admin_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/node/nodetest"
)

func TestImportExportForkRestoreDelete(t *testing.T) {
	t.Parallel()
	c, ctx := nodetest.New(t, 3, slowBucket), t.Context()
	n, f := c.Nodes[0], serve(t, c.Nodes[1], nil)
	if imported := must(f.Import(ctx, "Acme", strings.NewReader(dump), client.ImportOptions{})); imported.Name != "acme" || imported.SizeBytes != 8192 {
		t.Errorf("%+v", imported)
	}
	before := time.Now()
	n.Exec("acme", "UPDATE t SET a = 'written'")

	for at, want := range map[time.Time]string{{}: "written", before: "imported"} {
		file, size, err := f.Export(ctx, "acme", client.ExportOptions{At: at})
		check(t, err)
		if copied := must(f.Import(ctx, "copy", file, client.ImportOptions{Replace: true})); copied.SizeBytes != size || copied.Format != "sqlite" {
			t.Errorf("%+v, of %d bytes", copied, size)
		}
		file.Close()
		n.Want("copy", "SELECT a FROM t", want)
		check(t, f.Fork(ctx, "acme", want, client.ForkOptions{At: at}))
		n.Want(want, "SELECT a FROM t", want)
	}
	wantCode(t, f.Fork(ctx, "acme", "copy", client.ForkOptions{}), client.CodeExists)

	undoAt := must(f.Restore(ctx, "acme", before))
	n.Want("acme", "SELECT a FROM t", "imported")
	must(f.Restore(ctx, "acme", undoAt))
	n.Want("acme", "SELECT a FROM t", "written")

	check(t, f.Delete(ctx, "acme", client.DeleteOptions{}))
	f.want("GET objects/acme", http.StatusNotFound, "a restore can bring it back")
	f.want("GET objects?prefix=a", http.StatusOK, `{"objects":[],"next":null}`)
	check(t, f.Delete(ctx, "acme", client.DeleteOptions{Purge: true}))
	_, err := f.Restore(ctx, "acme", before)
	wantCode(t, err, client.CodeNotFound)
	must(f.Collect(ctx))
}

func TestFailedImportChangesNothing(t *testing.T) {
	t.Parallel()
	c, ctx := nodetest.New(t, 1, nil), t.Context()
	n, f := c.Nodes[0], serve(t, c.Nodes[0], nil)
	n.Exec("acme", "CREATE TABLE t AS SELECT 'old' AS a")
	replace, broken := client.ImportOptions{Replace: true}, errors.New("the disk is on fire")

	// The source would fail if it were read.
	_, err := f.Import(ctx, "acme", iotest.ErrReader(broken), client.ImportOptions{})
	wantCode(t, err, client.CodeExists)
	if _, err = f.Import(ctx, "acme", io.MultiReader(strings.NewReader(dump), iotest.ErrReader(broken)), replace); !errors.Is(err, broken) {
		t.Errorf("a source that fails: %v", err)
	}
	// The cause arrives although most of the upload is never read.
	early := io.MultiReader(strings.NewReader("oops;"), bytes.NewReader(bytes.Repeat([]byte("SELECT 1;\n"), 3<<20)))
	if _, err = f.Import(ctx, "acme", early, replace); err == nil || !strings.Contains(err.Error(), "line 1") {
		t.Errorf("a dump that fails early: %v", err)
	}
	n.Want("acme", "SELECT a FROM t", "old")
	c.Eventually("no temporary file", func() bool { return len(must(os.ReadDir(n.Store.TempDir()))) == 0 })
}

func TestListingPages(t *testing.T) {
	t.Parallel()
	c := nodetest.New(t, 1, nil)
	f := serve(t, c.Nodes[0], nil)
	// A listing reads no manifest.
	for i := range 2500 {
		check(t, c.Bucket.Put(t.Context(), fmt.Sprintf("manifests/t-%04d", i), []byte("x")))
	}
	f.want("GET objects?prefix=T-00&after=t-0010&limit=2", http.StatusOK, `{"objects":[{"name":"t-0011"},{"name":"t-0012"}],"next":"t-0012"}`)
	f.want("GET objects?after=t-2498&limit=1", http.StatusOK, `{"objects":[{"name":"t-2499"}],"next":null}`)
	listed := 0
	for name, err := range f.Objects(t.Context(), "") {
		if err != nil || name != fmt.Sprintf("t-%04d", listed) {
			t.Fatalf("name %d: %q, %v", listed, name, err)
		}
		listed++
	}
	if listed != 2500 {
		t.Errorf("%d names", listed)
	}
}

func TestVerifyNamesTheKey(t *testing.T) {
	t.Parallel()
	c, ctx := nodetest.New(t, 1, nil), t.Context()
	f := serve(t, c.Nodes[0], nil)
	f.want("PUT objects/acme/import "+dump, http.StatusOK, `"format":"dump"`)
	f.want("POST verify", http.StatusOK, `"problems":[]`)
	chunk := c.Status("acme").Manifest.Image.Chunks[0].Key("acme")
	check(t, c.Bucket.Delete(ctx, chunk))

	total := 0
	found := must(f.Verify(ctx, client.VerifyOptions{Progress: func(_, of int) { total = of }}))
	if total != 1 || len(found.Problems) != 1 || found.Problems[0].Object != "acme" || found.Problems[0].Key != chunk {
		t.Errorf("%+v, with progress out of %d", found, total)
	}
	f.want("GET objects/acme/export", http.StatusInternalServerError, "DATA_DAMAGED")
}

func TestClientRepeatsOnlyWhatDidNotRun(t *testing.T) {
	t.Parallel()
	c, ctx := nodetest.New(t, 1, nil), t.Context()
	f := serve(t, c.Nodes[0], nil)
	dead := httptest.NewServer(nil)
	dead.Close()
	mute := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer mute.Close()

	must(connect(t, dead.URL, f.url).Import(ctx, "acme", strings.NewReader(dump), client.ImportOptions{}))
	wantCode(t, connect(t, dead.URL).Delete(ctx, "acme", client.DeleteOptions{}), client.CodeUnavailable)
	wantCode(t, connect(t, mute.URL, f.url).Delete(ctx, "acme", client.DeleteOptions{}), client.CodeOutcomeUnknown)
	must(connect(t, mute.URL, f.url).Inspect(ctx, "acme"))
}
