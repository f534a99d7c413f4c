//go:build linux

package e2e_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/test/cluster"
)

func startOnMinIO(t *testing.T) (*site, *buckettest.MinIO) {
	minio := buckettest.StartMinIO(t)
	return startWith(t, cluster.Options{Nodes: 3, Bucket: minio.URL("e2e"), Env: append(minio.Env(), slowBucket, oftenRotate)}), minio
}

// serveS3 runs a store. A request goes to the handler that intercept returns, if any.
func serveS3(t *testing.T, intercept func(*http.Request) http.Handler) buckettest.Endpoint {
	s3 := buckettest.FakeS3(t)
	store := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if other := intercept(r); other != nil {
			other.ServeHTTP(w, r)
		} else {
			s3.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(store.Close)
	return buckettest.Endpoint(store.URL)
}

func startOnS3(t *testing.T, store buckettest.Endpoint, env ...string) *site {
	return startWith(t, cluster.Options{Nodes: 1, Bucket: store.URL("e2e"), Env: append(store.Env(), append(env, "OBJECT_REPLICAS=1")...)})
}

func TestOwnerIsKilledAndWipedOnMinIO(t *testing.T) {
	t.Parallel()
	s, _ := startOnMinIO(t)
	killAndWipeOwners(s, (*cluster.Node).Kill)
}

// B3, G3.
func TestOwnerIsKilledAndWipedWhileMinIOIsFrozen(t *testing.T) {
	t.Parallel()
	s, minio := startOnMinIO(t)
	killAndWipeOwners(s, func(owner *cluster.Node) {
		const severalRotationsBytes = 4 * 64 << 10
		freeze(t, minio.Process.Pid)
		await(t, "writes go on, far past the frozen bucket", func() bool {
			return s.metric("covey_bucket_lag_bytes", owner) > severalRotationsBytes
		})
		// What the owner had sent to the bucket lands after its death.
		owner.Kill()
		await(t, "calls wait for a takeover", func() bool { return s.metric("covey_calls_in_flight") > 0 })
		check(t, minio.Process.Signal(syscall.SIGCONT))
	})
}

// B4.
func TestStoreThatIgnoresAConditionIsRefusedAtStart(t *testing.T) {
	t.Parallel()
	for _, ignored := range []string{"If-Match", "If-None-Match"} {
		endpoint := serveS3(t, func(r *http.Request) http.Handler {
			r.Header.Del(ignored)
			return nil
		})
		s := startWith(t, cluster.Options{Embedded: true, Bucket: endpoint.URL("e2e"), Env: endpoint.Env()})
		s.wantRefusedStart(s.Add(), "ignores conditional writes")
	}
}

func TestNodeWorksOnAStoreThatThrottlesAndWantsBareETags(t *testing.T) {
	t.Parallel()
	var written sync.Map
	s := startOnS3(t, serveS3(t, func(r *http.Request) http.Handler {
		switch {
		case r.URL.Query().Has("versioning"):
			return buckettest.Refusal(http.StatusForbidden, "AccessDenied")
		case strings.HasPrefix(r.Header.Get("If-Match"), `"`):
			return buckettest.Refusal(http.StatusPreconditionFailed, "PreconditionFailed")
		case r.Header.Get("If-Match") != "" || r.Header.Get("If-None-Match") != "":
			// Every conditional write is turned away once.
			if _, again := written.LoadOrStore(r.URL.Path+r.Header.Get("If-Match"), true); !again {
				return buckettest.Refusal(http.StatusTooManyRequests, "TooManyRequests")
			}
		}
		return nil
	}))
	s.wantCommand(0, []string{"sql", "acme", "CREATE TABLE t (x); INSERT INTO t VALUES ('kept')"})
	s.wantCommand(0, []string{"fork", "acme", "copy"})
	s.wantCommand(0, []string{"sql", "copy", "SELECT x FROM t"}, "kept")
	if output, status := s.covey("delete", "acme", "--purge", "--yes"); status != 0 || strings.Contains(output+s.Nodes[0].Log(), "old versions") {
		t.Fatalf("exit status %d: %s", status, output)
	}
}

func TestOpenUnderSlowDownSendsFewPutsAndRecovers(t *testing.T) {
	t.Parallel()
	var slow, marked atomic.Bool
	var puts atomic.Int64
	s := startOnS3(t, serveS3(t, func(r *http.Request) http.Handler {
		if r.Method != http.MethodPut {
			return nil
		}
		if !slow.Load() {
			if strings.Contains(r.URL.Path, "/collector/run-") {
				marked.Store(true)
			}
			return nil
		}
		puts.Add(1)
		return buckettest.Refusal(http.StatusServiceUnavailable, "SlowDown")
	}), "OBJECT_ACK_GATE_MS=2000")
	create := func() answer {
		return send(s.Nodes[0], must(http.NewRequest(http.MethodPost, s.Nodes[0].URL+"/db/acme/sql", strings.NewReader(`{"sql": "CREATE TABLE IF NOT EXISTS t (x)"}`))))
	}
	// A node is ready before it has written this, and its retries would count as the takeover's.
	await(t, "the collector has marked its run", marked.Load)
	slow.Store(true)
	if refused := create(); refused.Code != "UNAVAILABLE" {
		t.Fatal(refused)
	}
	await(t, "the node has tried again", func() bool { return puts.Load() >= 2 })
	// One takeover has eight tries, and outlasts the call.
	if sent := puts.Load(); sent > 8 {
		t.Fatalf("%d PUTs", sent)
	}
	slow.Store(false)
	await(t, "the object opens", func() bool { return create().ok() })
}

func TestOperatorIsToldOfAVersionedBucket(t *testing.T) {
	t.Parallel()
	store := serveS3(t, func(*http.Request) http.Handler { return nil })
	store.SetVersioning(t, types.BucketVersioningStatusEnabled)
	s := startOnS3(t, store)
	words := []string{"keeps old versions", "e2e/", "NoncurrentVersionExpiration", "ExpiredObjectDeleteMarker"}
	wantWords(t, "the log", s.Nodes[0].Log(), append(words, "WARN")...)
	s.wantCommand(0, []string{"sql", "acme", "CREATE TABLE t (x)"})
	if output, status := s.covey("delete", "acme", "--yes"); status != 0 || strings.Contains(output, "old versions") {
		t.Fatalf("exit status %d: %s", status, output)
	}
	s.wantCommand(0, []string{"delete", "acme", "--purge", "--yes"}, append(words, "Warning: ", "Deleted acme")...)
	s.wantCommand(0, []string{"sql", "other", "CREATE TABLE t (x)"})
	s.wantCommand(0, []string{"delete", "other", "--purge", "--yes", "--json"}, `"warning":`)
}
