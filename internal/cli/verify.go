package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/archive/pack"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/maintain/history"
	"github.com/coveydb/covey/internal/tenant/policy"
)

// clusterKey is in every bucket that a node has opened.
const clusterKey = "cluster"

func (c *adminCommand) addBucketFlag() *string {
	url := c.Flags().String("bucket", "", "read the bucket at `URL`, file:///path or s3://bucket/prefix, and ask no cluster")
	c.MarkFlagsMutuallyExclusive("bucket", "url")
	return url
}

// openArchive refuses a mistyped URL, which would otherwise pass for an empty bucket.
func openArchive(ctx context.Context, url string) (*archive.Archive, error) {
	at, err := bucket.ParseURL(url)
	if err != nil {
		return nil, fmt.Errorf("--bucket: %w", err)
	}
	// Opening a directory would make a bucket of it.
	if _, err := os.Stat(filepath.Join(at.Dir, clusterKey)); at.Dir != "" && err != nil {
		return nil, fmt.Errorf("--bucket: %s is not a Covey bucket: %w", at.Dir, errors.Unwrap(err))
	}
	b, err := bucket.Open(ctx, url)
	if err != nil {
		return nil, fmt.Errorf("--bucket %s: %w", url, err)
	}
	// Either will do, since this is also the way out of a bucket that has lost keys.
	found := 0
	for _, prefix := range []string{clusterKey, archive.ManifestKey("")} {
		keys, _, err := b.List(ctx, bucket.Query{Prefix: prefix, Limit: 1})
		if err != nil {
			return nil, fmt.Errorf("--bucket %s: %w", url, err)
		}
		if len(keys) > 0 && (prefix != clusterKey || keys[0].Key == clusterKey) {
			found++
		}
	}
	if found == 0 {
		return nil, fmt.Errorf("--bucket: there is nothing at %s that a node has written: give the nodes' --bucket, with its prefix", url)
	}
	stored := archive.New(b)
	stored.Packs.Keep = pack.KeepIn(os.TempDir())
	return stored, nil
}

func verifyCommand() *cobra.Command {
	c := newAdminCommand(&cobra.Command{
		Use:   "verify [PREFIX]",
		Short: "Check that the bucket can restore every object",
		Long: `Check that the bucket can restore every object, or those whose names begin with PREFIX:
each hash, the continuity of the history, the transition records, and integrity_check.
With no PREFIX it also checks the settings and revocations.
It only reads. If anything is wrong, it names the object and the key, and exits with 1.

A node of the cluster does the work, on its own bucket. With --bucket this command does,
and needs no cluster.`,
		Example: `  covey verify
  covey verify acme
  covey verify --bucket s3://backups/covey`,
	})
	url := c.addBucketFlag()
	c.RunE = func(_ *cobra.Command, args []string) error {
		prefix := append(args, "")[0]
		if _, err := call.ObjectName(prefix); err != nil && prefix != "" {
			return err
		}
		found, err := c.verify(prefix, *url)
		if err == nil && prefix != "" && found.Objects+found.HistoryRecords+len(found.Problems) == 0 {
			err = fmt.Errorf("no object's name begins with %q", prefix)
		}
		if err == nil {
			err = c.print(found, func(w io.Writer) { printVerification(w, found) })
		}
		if err == nil && len(found.Problems) > 0 {
			err = fmt.Errorf("the bucket has %s", count(len(found.Problems), "problem"))
		}
		return err
	}
	return c.Command
}

func (c *adminCommand) verify(prefix, url string) (found client.Verification, err error) {
	ctx, stop := interruptible(c.Context())
	defer stop()
	shown := c.newProgress()
	defer shown.end()
	shown.wait("reading the bucket")
	options := client.VerifyOptions{Prefix: prefix, Progress: func(done, total int) { shown.items("verifying", done, total) }}
	if url != "" {
		return verifyBucket(ctx, url, options)
	}
	err = c.withCluster(ctx, func(admin client.Admin) error {
		found, err = admin.Verify(ctx, options)
		return err
	})
	if client.ErrorCode(err) == client.CodeUnavailable {
		err = fmt.Errorf("%w\nTo check a bucket with no cluster, give --bucket URL", err)
	}
	return found, err
}

func verifyBucket(ctx context.Context, url string, options client.VerifyOptions) (client.Verification, error) {
	stored, err := openArchive(ctx, url)
	if err != nil {
		return client.Verification{}, err
	}
	found, err := history.Verify(ctx, stored, history.VerifyOptions{
		Prefix: options.Prefix, TempDir: os.TempDir(), Progress: func(done, total int, _ string) { options.Progress(done, total) },
	})
	if err != nil || options.Prefix != "" {
		return found, err
	}
	b, err := bucket.Open(ctx, url)
	if err == nil {
		err = policy.Verify(ctx, b, &found)
	}
	return found, err
}

func printVerification(w io.Writer, v client.Verification) {
	for _, p := range v.Problems {
		fmt.Fprintln(w, printable(strings.TrimPrefix(p.Object+": ", ": ")+p.Key+": "+p.Message))
	}
	fmt.Fprintf(w, "Checked %s (%s), %s and %s: %s.\n", count(v.Objects, "object"), byteCount(v.Bytes),
		count(v.HistoryRecords, "history record"), count(v.Transitions, "transition record"), count(len(v.Problems), "problem"))
	if v.Packs > 0 {
		fmt.Fprintf(w, "That includes the recent writes in %s.\n", count(v.Packs, "pack"))
	}
	if v.Unsealed > 0 {
		fmt.Fprintf(w, "%s in use may have recent writes that are only on the replicas.\n", count(v.Unsealed, "object"))
	}
}
