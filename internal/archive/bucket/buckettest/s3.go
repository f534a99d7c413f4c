package buckettest

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"

	"github.com/coveydb/covey/internal/archive/bucket"
)

// S3Bucket is the name of the bucket in every store of this package.
const S3Bucket = "covey"

const (
	accessKey = "testtest"
	secretKey = "testtesttest"
	region    = "us-east-1"
)

// Endpoint is the URL of an S3 store on loopback.
type Endpoint string

// Config reaches the store with static credentials, whatever the environment holds.
func (e Endpoint) Config() aws.Config {
	return aws.Config{
		Region:       region,
		BaseEndpoint: aws.String(string(e)),
		Credentials:  credentials.NewStaticCredentialsProvider(accessKey, secretKey, ""),
		HTTPClient:   bucket.S3HTTPClient(time.Minute),
	}
}

// Open returns the store's keys under a prefix, which has no final "/".
func (e Endpoint) Open(prefix string) bucket.Bucket {
	return bucket.NewS3(e.Config(), S3Bucket, prefix+"/")
}

// Client is for setting the store up. It does not retry.
func (e Endpoint) Client() *s3.Client {
	return s3.NewFromConfig(e.Config(), func(o *s3.Options) { o.UsePathStyle, o.Retryer = true, aws.NopRetryer{} })
}

// SetVersioning turns the versioning of the store's bucket on, or suspends it.
func (e Endpoint) SetVersioning(t testing.TB, status types.BucketVersioningStatus) {
	t.Helper()
	in := &s3.PutBucketVersioningInput{Bucket: aws.String(S3Bucket), VersioningConfiguration: &types.VersioningConfiguration{Status: status}}
	if _, err := e.Client().PutBucketVersioning(t.Context(), in); err != nil {
		t.Fatal(err)
	}
}

// URL is the --bucket of a node that has Env.
func (e Endpoint) URL(prefix string) string { return "s3://" + S3Bucket + "/" + prefix }

// Env is what a process needs to reach the store and nothing else.
func (e Endpoint) Env() []string {
	return []string{
		"AWS_ENDPOINT_URL=" + string(e), "AWS_ENDPOINT_URL_S3=" + string(e), "AWS_REGION=" + region,
		"AWS_ACCESS_KEY_ID=" + accessKey, "AWS_SECRET_ACCESS_KEY=" + secretKey, "AWS_SESSION_TOKEN=",
		"AWS_EC2_METADATA_DISABLED=true", "AWS_PROFILE=", "AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}
}

// FakeS3 returns a store in memory, to be served with httptest.
func FakeS3(t testing.TB) http.Handler {
	backend := s3mem.New()
	if err := backend.CreateBucket(S3Bucket); err != nil {
		t.Fatal(err)
	}
	return gofakes3.New(backend).Server()
}

// Refusal answers every request with one of S3's errors.
func Refusal(status int, code string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", code)
	}
}

// MinIO is a running MinIO server.
type MinIO struct {
	Endpoint
	// Process is there to be frozen with SIGSTOP.
	Process *os.Process
}

// StartMinIO runs the binary that COVEY_TEST_MINIO names until the test ends.
// Without the variable it skips the test.
func StartMinIO(t testing.TB) *MinIO {
	t.Helper()
	binary := os.Getenv("COVEY_TEST_MINIO")
	if binary == "" {
		t.Skip("COVEY_TEST_MINIO does not name a minio binary")
	}
	dir, address := t.TempDir(), FreeAddress(t)
	server := exec.Command(binary, "server", "--quiet", "--address", address, "--certs-dir", filepath.Join(dir, "certs"), filepath.Join(dir, "data"))
	server.Env = []string{
		"HOME=" + dir, "MINIO_ROOT_USER=" + accessKey, "MINIO_ROOT_PASSWORD=" + secretKey,
		"MINIO_UPDATE=off", "MINIO_CALLHOME_ENABLE=off", "MINIO_BROWSER=off",
	}
	server.Stdout, server.Stderr = t.Output(), t.Output()
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	m := &MinIO{Endpoint("http://" + address), server.Process}
	m.createBucket(t)
	return m
}

func (e Endpoint) createBucket(t testing.TB) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	client := e.Client()
	for range time.Tick(50 * time.Millisecond) {
		if _, err := client.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: aws.String(S3Bucket)}); err == nil {
			return
		} else if ctx.Err() != nil {
			t.Fatalf("MinIO did not start: %v", err)
		}
	}
}

// FreeAddress returns a loopback address on which nothing listens, for a program that needs to be told one.
func FreeAddress(t testing.TB) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return listener.Addr().String()
}
