// Package bucket is object storage with compare-and-swap on one key: a
// directory that several processes may share, or S3.
package bucket

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/url"
	"strings"
	"time"
)

// Revision names one content of a key. The empty Revision means that the key is
// absent. Equal contents may have equal revisions, so writers add a nonce (B2).
type Revision string

// Item is one entry of a listing. A directory, which only a Shallow query
// returns, has a Key that ends in "/" and nothing else.
type Item struct {
	Key      string
	Size     int64
	Modified time.Time
}

// Query selects one page of a listing.
type Query struct {
	// Prefix need not end at a "/".
	Prefix string
	// After skips every key up to and including it.
	After string
	// Limit is the most items that a page has. Zero means DefaultLimit.
	Limit int
	// Shallow rolls the keys that have a "/" after Prefix up into directories.
	Shallow bool
}

// DefaultLimit is the size of a page whose Query names none.
const DefaultLimit = 1000

func (q Query) limit() int {
	if q.Limit <= 0 {
		return DefaultLimit
	}
	return q.Limit
}

// Bucket is safe for concurrent use. A key is a path of segments, none of
// which is empty or starts with a dot, and is never a directory of another key.
type Bucket interface {
	// Get returns a key's durable content, or ErrNotFound.
	Get(ctx context.Context, key string) ([]byte, Revision, error)
	// Put writes a key that never has two contents (B1). The write is durable on
	// return, and safe to repeat.
	Put(ctx context.Context, key string, data []byte) error
	// Swap writes a key if it is at the expected revision. After
	// ErrOutcomeUnknown the write may have landed, or may yet (B3). After
	// ErrConflict, or any other error, it surely has not.
	Swap(ctx context.Context, key string, data []byte, expected Revision) (Revision, error)
	// Delete removes keys; an absent one is no error. It is not ordered against
	// a concurrent Swap.
	Delete(ctx context.Context, keys ...string) error
	// List returns a page of keys in byte order, and whether more follow.
	List(ctx context.Context, q Query) (items []Item, more bool, err error)
}

// The outcomes that callers tell apart, with errors.Is.
var (
	ErrNotFound       = errors.New("no such key in the bucket")
	ErrConflict       = errors.New("the key is not at the expected revision")
	ErrOutcomeUnknown = errors.New("the write may have reached the bucket")
	// ErrThrottled says that a request was turned away for now, and wrote nothing.
	ErrThrottled = errors.New("the store is throttling or failing")
)

// KeyError is a failure to read one key, or damage found in it.
type KeyError struct {
	Key string
	Err error
}

// Error names the key once, although a bucket's own error may begin with it.
func (e *KeyError) Error() string {
	return e.Key + ": " + strings.TrimPrefix(e.Err.Error(), e.Key+": ")
}

func (e *KeyError) Unwrap() error { return e.Err }

// All yields all that a query selects. Pages after the first are full-sized.
func All(ctx context.Context, b Bucket, query Query) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		for {
			items, more, err := b.List(ctx, query)
			if err != nil {
				yield(Item{}, err)
				return
			}
			for _, item := range items {
				if !yield(item, nil) {
					return
				}
			}
			if !more || len(items) == 0 {
				return
			}
			query.After, query.Limit = items[len(items)-1].Key, DefaultLimit
		}
	}
}

// Location is a parsed bucket URL. Either Dir or S3Bucket is set.
type Location struct {
	Dir      string
	S3Bucket string
	// S3Prefix is empty, or ends in "/".
	S3Prefix string
}

// ParseURL reads file:///path or s3://bucket/prefix.
func ParseURL(raw string) (Location, error) {
	u, err := url.Parse(raw)
	switch {
	case err != nil:
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		return Location{}, errors.New("a bucket's URL has no credentials or options: use the AWS_* variables")
	case u.Scheme == "file" && u.Host == "" && strings.HasPrefix(u.Path, "/"):
		return Location{Dir: u.Path}, nil
	case u.Scheme == "s3" && u.Host != "":
		if u.Port() != "" {
			return Location{}, fmt.Errorf("%q has a port where the bucket's name belongs: set AWS_ENDPOINT_URL", raw)
		}
		if strings.HasSuffix(u.Host, "--x-s3") {
			return Location{}, fmt.Errorf("%q is an S3 Express directory bucket, which does not list keys in order: use a general purpose bucket", raw)
		}
		prefix := strings.Trim(u.Path, "/")
		if prefix != "" {
			prefix += "/"
		}
		return Location{S3Bucket: u.Host, S3Prefix: prefix}, nil
	}
	return Location{}, fmt.Errorf("%q is neither file:///absolute/path nor s3://bucket/prefix", raw)
}

// FileURL returns the URL of the directory bucket at an absolute path.
func FileURL(path string) string { return (&url.URL{Scheme: "file", Path: path}).String() }

// Open returns the bucket at file:///path or s3://bucket/prefix.
func Open(ctx context.Context, url string) (Bucket, error) {
	at, err := ParseURL(url)
	if err != nil {
		return nil, err
	}
	if at.Dir != "" {
		return OpenDir(at.Dir)
	}
	return openS3(ctx, at)
}

// CheckKey refuses a key that some back end could not hold, or that would lead
// out of a directory bucket.
func CheckKey(key string) error {
	const maxKeyBytes, maxSegmentBytes = 768, 255
	if len(key) > maxKeyBytes {
		return fmt.Errorf("bucket key has %d bytes; the limit is %d", len(key), maxKeyBytes)
	}
	if strings.ContainsFunc(key, func(c rune) bool { return c <= ' ' || c > '~' || c == '\\' }) {
		return fmt.Errorf("bucket key %q has a character that keys may not have", key)
	}
	for segment := range strings.SplitSeq(key, "/") {
		if segment == "" || segment[0] == '.' || len(segment) > maxSegmentBytes {
			return fmt.Errorf("bucket key %q has a segment that is empty, too long or starts with a dot", key)
		}
	}
	return nil
}

func checkCall(ctx context.Context, keys ...string) error {
	for _, key := range keys {
		if err := CheckKey(key); err != nil {
			return err
		}
	}
	return ctx.Err()
}
