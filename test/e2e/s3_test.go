//go:build linux

package e2e_test

import (
	"net/http"
	"net/http/httptest"
	"syscall"
	"testing"

	"github.com/coveydb/covey/internal/bucket/buckettest"
	"github.com/coveydb/covey/test/cluster"
)

func startOnMinIO(t *testing.T) (*site, *buckettest.MinIO) {
	minio := buckettest.StartMinIO(t)
	return startWith(t, cluster.Options{Nodes: 3, Bucket: minio.URL("e2e"), Env: append(minio.Env(), slowBucket, oftenRotate)}), minio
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
		check(t, minio.Process.Signal(syscall.SIGSTOP))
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
		s3 := buckettest.FakeS3(t)
		store := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			r.Header.Del(ignored)
			s3.ServeHTTP(w, r)
		}))
		t.Cleanup(store.Close)
		endpoint := buckettest.Endpoint(store.URL)
		s := startWith(t, cluster.Options{Embedded: true, Bucket: endpoint.URL("e2e"), Env: endpoint.Env()})
		s.wantRefusedStart(s.Add(), "ignores conditional writes")
	}
}
