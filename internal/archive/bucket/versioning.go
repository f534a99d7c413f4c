package bucket

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

const versioningTimeout = 5 * time.Second

// Versioning says whether a store keeps what is deleted or overwritten. The zero
// value means that it does not, as far as it will tell.
type Versioning struct {
	// Warning is for an operator: what stays, and what to do about it.
	Warning string
	// Expires says that lifecycle rules remove what stays, so there is nothing to do.
	Expires bool
}

// CheckVersioning asks a store about its versions. It cannot fail: a store may
// lack these requests, and the credentials may not allow them.
func CheckVersioning(ctx context.Context, b Bucket) Versioning {
	store, isS3 := b.(*S3)
	if !isS3 {
		return Versioning{}
	}
	ctx, cancel := context.WithTimeout(ctx, versioningTimeout)
	defer cancel()
	if !store.isVersioned(ctx) {
		return Versioning{}
	}
	const stays = "the bucket keeps old versions, so what a purge or a collection deletes stays in it"
	rule := fmt.Sprintf("a lifecycle rule for the prefix %q with NoncurrentVersionExpiration and ExpiredObjectDeleteMarker", store.prefix)
	expiry, err := store.readExpiry(ctx)
	switch {
	case store.isLocked(ctx):
		return Versioning{Warning: stays + ", and Object Lock lets no lifecycle rule remove a locked version: use a bucket without it"}
	case err != nil:
		return Versioning{Warning: fmt.Sprintf("%s unless it has %s; its rules could not be read%s", stays, rule, permissionHint(err, "s3:GetLifecycleConfiguration"))}
	case expiry.days == 0:
		return Versioning{Warning: fmt.Sprintf("%s: add %s", stays, rule)}
	}
	until := fmt.Sprintf("%s until its lifecycle rule expires it (NoncurrentDays is %d)", stays, expiry.days)
	if !expiry.markers {
		return Versioning{Warning: until + ": add ExpiredObjectDeleteMarker to that rule, or delete markers pile up"}
	}
	return Versioning{Warning: until, Expires: true}
}

// isVersioned counts a suspended bucket too, which keeps the versions that it has.
func (b *S3) isVersioned(ctx context.Context) bool {
	if b.leftDeleteMarker.Load() {
		return true
	}
	out, err := b.client.GetBucketVersioning(ctx, &s3.GetBucketVersioningInput{Bucket: b.bucket})
	return err == nil && (out.Status == types.BucketVersioningStatusEnabled || out.Status == types.BucketVersioningStatusSuspended)
}

// isLocked says that each new version is locked by default.
func (b *S3) isLocked(ctx context.Context) bool {
	out, err := b.client.GetObjectLockConfiguration(ctx, &s3.GetObjectLockConfigurationInput{Bucket: b.bucket})
	return err == nil && out.ObjectLockConfiguration != nil && out.ObjectLockConfiguration.Rule != nil
}

// expiry is what lifecycle rules do to all of a bucket's keys.
type expiry struct {
	// days is zero if old versions stay for good.
	days    int32
	markers bool
}

func (b *S3) readExpiry(ctx context.Context) (e expiry, err error) {
	out, err := b.client.GetBucketLifecycleConfiguration(ctx, &s3.GetBucketLifecycleConfigurationInput{Bucket: b.bucket})
	if errorCode(err) == "NoSuchLifecycleConfiguration" {
		return e, nil
	} else if err != nil {
		return e, err
	}
	for _, rule := range out.Rules {
		if !coversAll(rule, b.prefix) {
			continue
		}
		// A rule that spares the newest versions spares a deleted key's only one.
		if old := rule.NoncurrentVersionExpiration; old != nil && aws.ToInt32(old.NewerNoncurrentVersions) == 0 {
			if days := aws.ToInt32(old.NoncurrentDays); days > 0 && (e.days == 0 || days < e.days) {
				e.days = days
			}
		}
		e.markers = e.markers || rule.Expiration != nil && aws.ToBool(rule.Expiration.ExpiredObjectDeleteMarker)
	}
	return e, nil
}

func coversAll(rule types.LifecycleRule, prefix string) bool {
	selected := aws.ToString(rule.Prefix) //nolint:staticcheck // Stores still return rules in this older form.
	if f := rule.Filter; f != nil {
		if f.And != nil || f.Tag != nil || f.ObjectSizeGreaterThan != nil || f.ObjectSizeLessThan != nil {
			return false
		}
		selected += aws.ToString(f.Prefix)
	}
	return rule.Status == types.ExpirationStatusEnabled && strings.HasPrefix(prefix, selected)
}
