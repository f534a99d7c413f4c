package bucket_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
)

const addRule = `add a lifecycle rule for the prefix "p/" with NoncurrentVersionExpiration and ExpiredObjectDeleteMarker`

func wantVersioning(t *testing.T, b bucket.Bucket, warning string, expires bool) {
	t.Helper()
	got := bucket.CheckVersioning(t.Context(), b)
	if !strings.HasSuffix(got.Warning, warning) || (got.Warning == "") != (warning == "") || got.Expires != expires {
		t.Errorf("got %+v, want %q and %v", got, warning, expires)
	}
}

// settings answers the requests for a bucket's settings with XML, and denies those that it lacks.
func settings(answers map[string]string) quirk {
	return when(func(r *http.Request) bool { return strings.Trim(r.URL.Path, "/") == buckettest.S3Bucket && !isList(r) },
		func(w http.ResponseWriter, r *http.Request) {
			for name, answer := range answers {
				if r.URL.Query().Has(name) {
					fmt.Fprint(w, answer)
					return
				}
			}
			denied(w, r)
		})
}

func TestLifecycleRulesAreJudged(t *testing.T) {
	const (
		on      = "<Status>Enabled</Status>"
		old     = "<NoncurrentVersionExpiration><NoncurrentDays>3</NoncurrentDays></NoncurrentVersionExpiration>"
		markers = "<Expiration><ExpiredObjectDeleteMarker>true</ExpiredObjectDeleteMarker></Expiration>"
		served  = "(NoncurrentDays is 3)"
	)
	for rules, want := range map[string]string{
		on + old + markers: served,
		on + old + markers + "<Filter><Prefix>p/</Prefix></Filter>":                   served,
		on + old + "</Rule><Rule>" + on + strings.Replace(old, "3", "9", 1) + markers: served,
		on + old:     "or delete markers pile up",
		on + markers: addRule,
		"<Status>Disabled</Status>" + old + markers:                                                            addRule,
		on + old + markers + "<Filter><Prefix>p/data/</Prefix></Filter>":                                       addRule,
		on + old + markers + "<Prefix>logs/</Prefix>":                                                          addRule,
		on + old + "<Filter><Tag><Key>k</Key><Value>v</Value></Tag></Filter>":                                  addRule,
		on + old + "<Filter><ObjectSizeGreaterThan>9</ObjectSizeGreaterThan></Filter>":                         addRule,
		on + strings.Replace(old, "Days></", "Days><NewerNoncurrentVersions>1</NewerNoncurrentVersions></", 1): addRule,
	} {
		wantVersioning(t, newStore(t, settings(map[string]string{
			"versioning": "<VersioningConfiguration>" + on + "</VersioningConfiguration>",
			"lifecycle":  "<LifecycleConfiguration><Rule>" + rules + "</Rule></LifecycleConfiguration>",
		})).Bucket, want, want == served)
	}
}

func TestStoreThatWillNotTellGetsNoWarning(t *testing.T) {
	notImplemented := when(func(r *http.Request) bool { return r.URL.Query().Has("versioning") }, refuse(http.StatusNotImplemented, "NotImplemented"))
	for _, b := range []bucket.Bucket{newStore(t, settings(nil)).Bucket, newStore(t, notImplemented).Bucket, buckettest.NewMemory()} {
		check(t, bucket.Probe(t.Context(), b))
		wantVersioning(t, b, "", false)
	}
}

func TestDeleteMarkerShowsVersioningWhenAskingIsDenied(t *testing.T) {
	sound := buckettest.FakeS3(t)
	serve(t, sound.ServeHTTP).SetVersioning(t, types.BucketVersioningStatusEnabled)
	b := serve(t, func(w http.ResponseWriter, r *http.Request) { settings(nil)(w, r, sound) }).Open("p")
	check(t, bucket.Probe(t.Context(), b))
	wantVersioning(t, b, "its rules could not be read (it needs s3:GetLifecycleConfiguration)", false)
}

func TestVersioningOnMinIO(t *testing.T) {
	minio, ctx, name := buckettest.StartMinIO(t), t.Context(), aws.String(buckettest.S3Bucket)
	b := minio.Open("p")
	check(t, bucket.Probe(ctx, b))
	wantVersioning(t, b, "", false)

	minio.SetVersioning(t, types.BucketVersioningStatusEnabled)
	wantVersioning(t, b, addRule, false)
	check(t, bucket.Probe(ctx, b))
	if kept := must(minio.Client().ListObjectVersions(ctx, &s3.ListObjectVersionsInput{Bucket: name})); len(kept.Versions) != 2 {
		t.Errorf("the deleted key left %d versions, want both", len(kept.Versions))
	}

	minio.SetVersioning(t, types.BucketVersioningStatusSuspended)
	wantVersioning(t, minio.Open("p"), addRule, false)

	// The rule that docs/buckets.md gives.
	must(minio.Client().PutBucketLifecycleConfiguration(ctx, &s3.PutBucketLifecycleConfigurationInput{
		Bucket: name, LifecycleConfiguration: &types.BucketLifecycleConfiguration{Rules: []types.LifecycleRule{{
			ID: aws.String("covey"), Status: types.ExpirationStatusEnabled, Filter: &types.LifecycleRuleFilter{Prefix: aws.String("p/")},
			NoncurrentVersionExpiration: &types.NoncurrentVersionExpiration{NoncurrentDays: aws.Int32(1)},
			Expiration:                  &types.LifecycleExpiration{ExpiredObjectDeleteMarker: aws.Bool(true)},
		}}},
	}))
	wantVersioning(t, b, "(NoncurrentDays is 1)", true)
}

func TestObjectLockOnMinIO(t *testing.T) {
	minio, ctx, name := buckettest.StartMinIO(t), t.Context(), aws.String("locked")
	must(minio.Client().CreateBucket(ctx, &s3.CreateBucketInput{Bucket: name, ObjectLockEnabledForBucket: aws.Bool(true)}))
	must(minio.Client().PutObjectLockConfiguration(ctx, &s3.PutObjectLockConfigurationInput{
		Bucket: name, ObjectLockConfiguration: &types.ObjectLockConfiguration{
			ObjectLockEnabled: types.ObjectLockEnabledEnabled,
			Rule:              &types.ObjectLockRule{DefaultRetention: &types.DefaultRetention{Mode: types.ObjectLockRetentionModeGovernance, Days: aws.Int32(1)}},
		},
	}))
	b := bucket.NewS3(minio.Config(), *name, "p/")
	check(t, bucket.Probe(ctx, b))
	wantVersioning(t, b, "Object Lock lets no lifecycle rule remove a locked version: use a bucket without it", false)
}
