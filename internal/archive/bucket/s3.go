package bucket

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/logging"
	"golang.org/x/sync/errgroup"
)

const (
	s3DialTimeout     = 5 * time.Second
	s3AnswerTimeout   = 15 * time.Second
	s3CallTimeout     = 2 * time.Minute
	s3IdleConnections = 512
	s3PageKeys        = 1000
	s3ParallelDeletes = 16
)

// S3 is a bucket in Amazon S3, or in a store that speaks its protocol.
type S3 struct {
	client *s3.Client
	bucket *string
	prefix string
	// Stores throttle reads and writes apart, so a read's answer must not vouch for writes.
	// Nor must a collection's deletes hold those up.
	reads, writes, deletes *pacer
	// bareETags sends If-Match with no quotes. Probe sets it.
	bareETags atomic.Bool
	// leftDeleteMarker shows a versioned bucket to credentials that may not ask.
	leftDeleteMarker atomic.Bool
}

func openS3(ctx context.Context, at Location) (Bucket, error) {
	// The client goes in here, so that AWS_CA_BUNDLE applies to it.
	cfg, err := config.LoadDefaultConfig(ctx, config.WithDefaultRegion("us-east-1"), config.WithHTTPClient(S3HTTPClient(s3AnswerTimeout)))
	if err != nil {
		return nil, fmt.Errorf("read the AWS_* settings: %w", err)
	}
	return NewS3(cfg, at.S3Bucket, at.S3Prefix), nil
}

// S3HTTPClient returns an HTTP client that gives a request up when its answer
// has not begun within answerTimeout.
func S3HTTPClient(answerTimeout time.Duration) *awshttp.BuildableClient {
	return awshttp.NewBuildableClient().
		WithDialerOptions(func(d *net.Dialer) { d.Timeout = s3DialTimeout }).
		WithTransportOptions(func(t *http.Transport) {
			t.ResponseHeaderTimeout = answerTimeout
			t.MaxIdleConns, t.MaxIdleConnsPerHost = s3IdleConnections, s3IdleConnections
		})
}

// NewS3 returns the keys under prefix, which is empty or ends in "/", as a bucket.
func NewS3(cfg aws.Config, bucket, prefix string) *S3 {
	client := s3.NewFromConfig(cfg, func(o *s3.Options) {
		// Stores other than AWS seldom have a host name for each bucket, and
		// some store the SDK's checksum trailer as if it were content.
		o.UsePathStyle = o.BaseEndpoint != nil
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
		o.Logger = logging.Nop{}
		o.RetryMaxAttempts = 0
		o.Retryer = newRetryer()
	})
	return &S3{client: client, bucket: &bucket, prefix: prefix, reads: newPacer(), writes: newPacer(), deletes: newPacer()}
}

func (b *S3) key(key string) *string { return aws.String(b.prefix + key) }

// Get implements Bucket.
func (b *S3) Get(ctx context.Context, key string) (data []byte, revision Revision, err error) {
	if err := checkCall(ctx, key); err != nil {
		return nil, "", err
	}
	ctx, cancel := context.WithTimeout(ctx, s3CallTimeout)
	defer cancel()
	// The SDK retries up to an answer's headers; a body that breaks off is ours to fetch again.
	for range s3Attempts {
		var out *s3.GetObjectOutput
		out, err = b.client.GetObject(ctx, &s3.GetObjectInput{Bucket: b.bucket, Key: b.key(key)}, paced(b.reads, key))
		if errorCode(err) == "NoSuchKey" {
			err = ErrNotFound
		}
		if err != nil {
			break
		}
		if aws.ToString(out.ETag) == "" {
			out.Body.Close()
			return nil, "", fmt.Errorf("%s: the store sent no ETag", key)
		}
		if data, err = readBody(out); err == nil {
			return data, Revision(*out.ETag), nil
		}
	}
	return nil, "", fmt.Errorf("%s: %w", key, err)
}

func readBody(out *s3.GetObjectOutput) ([]byte, error) {
	const maxPreallocatedBytes = 16 << 20
	defer out.Body.Close()
	var body bytes.Buffer
	body.Grow(int(min(max(aws.ToInt64(out.ContentLength), 0), maxPreallocatedBytes)) + bytes.MinRead)
	_, err := io.Copy(&body, out.Body)
	return body.Bytes(), err
}

// Put implements Bucket.
func (b *S3) Put(ctx context.Context, key string, data []byte) error {
	if err := checkCall(ctx, key); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, s3CallTimeout)
	defer cancel()
	in := &s3.PutObjectInput{Bucket: b.bucket, Key: b.key(key), Body: bytes.NewReader(data)}
	if _, err := b.client.PutObject(ctx, in, paced(b.writes, key)); err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}

// Swap implements Bucket.
func (b *S3) Swap(ctx context.Context, key string, data []byte, expected Revision) (Revision, error) {
	if err := checkCall(ctx, key); err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, s3CallTimeout)
	defer cancel()
	in := &s3.PutObjectInput{Bucket: b.bucket, Key: b.key(key), Body: bytes.NewReader(data)}
	switch {
	case expected == "":
		in.IfNoneMatch = aws.String("*")
	case b.bareETags.Load():
		in.IfMatch = aws.String(strings.Trim(string(expected), `"`))
	default:
		in.IfMatch = aws.String(string(expected))
	}
	out, err := b.client.PutObject(ctx, in, sentOnce, paced(b.writes, key))
	if err != nil {
		return "", fmt.Errorf("%s: %w", key, swapOutcome(err))
	}
	if aws.ToString(out.ETag) == "" {
		return "", fmt.Errorf("%s: %w: the store sent no ETag", key, ErrOutcomeUnknown)
	}
	return Revision(*out.ETag), nil
}

// Delete implements Bucket. It sends a request for each key, which AWS does not
// charge for: stores disagree on the checksum that a batch must carry.
func (b *S3) Delete(ctx context.Context, keys ...string) error {
	if err := checkCall(ctx, keys...); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(s3ParallelDeletes)
	for _, key := range keys {
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, s3CallTimeout)
			defer cancel()
			out, err := b.client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: b.bucket, Key: b.key(key)}, paced(b.deletes, key))
			if err != nil && errorCode(err) != "NoSuchKey" {
				return fmt.Errorf("%s: %w", key, err)
			}
			if err == nil && aws.ToBool(out.DeleteMarker) {
				b.leftDeleteMarker.Store(true)
			}
			return nil
		})
	}
	return group.Wait()
}

// List implements Bucket. A store may send short pages, and empty ones.
func (b *S3) List(ctx context.Context, q Query) ([]Item, bool, error) {
	ctx, cancel := context.WithTimeout(ctx, s3CallTimeout)
	defer cancel()
	in := &s3.ListObjectsV2Input{Bucket: b.bucket, Prefix: b.key(q.Prefix)}
	if strings.HasPrefix(q.After, q.Prefix) && q.After != "" {
		in.StartAfter = b.key(q.After)
	} else if q.After > q.Prefix {
		return nil, false, nil
	}
	if q.Shallow {
		in.Delimiter = aws.String("/")
	}
	var items []Item
	for len(items) <= q.limit() {
		in.MaxKeys = aws.Int32(int32(min(q.limit()-len(items), s3PageKeys-1) + 1))
		out, err := b.client.ListObjectsV2(ctx, in, paced(b.reads, q.Prefix))
		if err != nil {
			return nil, false, fmt.Errorf("list %q: %w", q.Prefix, err)
		}
		items = b.appendPage(items, q.After, out.Contents, out.CommonPrefixes)
		if !aws.ToBool(out.IsTruncated) {
			break
		}
		// To ask for one key more would double the requests of a long listing.
		if len(items) == q.limit() && len(items)%s3PageKeys == 0 {
			return items, true, nil
		}
		if next := aws.ToString(out.NextContinuationToken); next == "" || next == aws.ToString(in.ContinuationToken) {
			return nil, false, fmt.Errorf("list %q: the store cut a listing short with no way to continue", q.Prefix)
		}
		in.ContinuationToken = out.NextContinuationToken
	}
	return items[:min(len(items), q.limit())], len(items) > q.limit(), nil
}

func (b *S3) appendPage(items []Item, after string, objects []types.Object, dirs []types.CommonPrefix) []Item {
	page := make([]Item, 0, len(objects)+len(dirs))
	for _, o := range objects {
		// Web consoles make empty keys that end in "/", to show as folders.
		if key := aws.ToString(o.Key); !strings.HasSuffix(key, "/") {
			page = append(page, Item{strings.TrimPrefix(key, b.prefix), aws.ToInt64(o.Size), aws.ToTime(o.LastModified)})
		}
	}
	for _, dir := range dirs {
		page = append(page, Item{Key: strings.TrimPrefix(aws.ToString(dir.Prefix), b.prefix)})
	}
	slices.SortFunc(page, func(a, b Item) int { return strings.Compare(a.Key, b.Key) })
	for _, item := range page {
		if item.Key > after {
			items, after = append(items, item), item.Key
		}
	}
	return slices.CompactFunc(items, func(a, b Item) bool { return a.Key == b.Key })
}
