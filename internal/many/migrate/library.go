package migrate

import (
	"context"
	"crypto/rand"
	"errors"
	"log/slog"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/blob"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/object"
	"github.com/coveydb/covey/internal/tenant/policy"
)

const (
	prepareStep   = "bring an object up to its schema"
	keyPrefix     = "schemas/"
	cachedPlans   = 64
	bucketTimeout = 10 * time.Second
	// The pause between tries at preparing an object grows from the first to the last.
	firstPause, lastPause = 10 * time.Millisecond, time.Second
)

// runRef names a run, and its two keys.
type runRef struct {
	Prefix string `json:"prefix"`
	ID     string `json:"id"`
}

func newRun(prefix string) runRef {
	return runRef{prefix, time.Now().UTC().Format("20060102T150405") + "-" + rand.Text()[:8]}
}

func dirOf(prefix string) string     { return keyPrefix + prefix + "/" }
func (r runRef) planKey() string     { return dirOf(r.Prefix) + r.ID + ".plan" }
func (r runRef) progressKey() string { return dirOf(r.Prefix) + r.ID + ".progress" }

// Library has the plans in the bucket. It is an object.Preparer, and is there before its node is.
type Library struct {
	bucket bucket.Bucket
	policy *policy.Store
	log    *slog.Logger

	plans   *lru.Cache[runRef, *plan]
	reading singleflight.Group
}

// NewLibrary makes no request.
func NewLibrary(b bucket.Bucket, p *policy.Store, log *slog.Logger) *Library {
	plans, _ := lru.New[runRef, *plan](cachedPlans) // fails only for a size below 1
	return &Library{bucket: b, policy: p, log: log, plans: plans}
}

// read fails with DATA_DAMAGED if the key is missing or unsound.
func (l *Library) read(ctx context.Context, key string, record any) (bucket.Revision, error) {
	ctx, cancel := context.WithTimeout(ctx, bucketTimeout)
	defer cancel()
	data, revision, err := l.bucket.Get(ctx, key)
	if err != nil && !errors.Is(err, bucket.ErrNotFound) {
		return "", call.Fail(call.CodeUnavailable, "the bucket did not supply %s: %v", key, err)
	} else if err == nil {
		_, err = blob.DecodeRecord(data, record)
	}
	if err != nil {
		return revision, call.Fail(call.CodeDamaged, "%v; run `covey migrate` again", &bucket.KeyError{Key: key, Err: err})
	}
	return revision, nil
}

func (l *Library) write(ctx context.Context, key string, record any, over bucket.Revision) (revision bucket.Revision, err error) {
	ctx, cancel := context.WithTimeout(ctx, bucketTimeout)
	defer cancel()
	data, err := blob.EncodeRecord(format.Packed, record)
	if err == nil {
		revision, err = bucket.SwapPersistently(ctx, l.bucket, key, data, over)
	}
	if err != nil {
		return "", errors.Join(call.Fail(call.CodeUnavailable, "the bucket did not take %s: %v", key, err), err)
	}
	return revision, nil
}

func (l *Library) plan(ctx context.Context, run runRef) (*plan, error) {
	if p, known := l.plans.Get(run); known {
		return p, nil
	}
	read, err, _ := l.reading.Do(run.planKey(), func() (any, error) {
		var order Order
		if _, err := l.read(context.WithoutCancel(ctx), run.planKey(), &order); err != nil {
			return nil, err
		}
		p, err := newPlan(order)
		if err == nil {
			l.plans.Add(run, p)
		}
		return p, err
	})
	p, _ := read.(*plan)
	return p, err
}

// owed is how many migrations an object must have before it is served. One that has failed is left to the next run.
func owed(schema policy.Schema, known *archive.Migration) int {
	switch {
	case known == nil:
		return schema.Newborn
	case known.Error == "" && known.Number < schema.Settled:
		return schema.Settled
	}
	return 0
}

// Wants implements object.Preparer. A summary that may be stale is read again.
func (l *Library) Wants(name string, known *archive.Migration, stale bool) bool {
	prefix, schema := l.policy.SchemaOf(name)
	return prefix != "" && (owed(schema, known) > 0 || stale && (known == nil || known.Number < schema.Files))
}

// Behind implements object.Preparer.
func (l *Library) Behind(name string, known *archive.Migration) bool {
	_, schema := l.policy.SchemaOf(name)
	return schema.Settled > 0 && owed(schema, known) > 0
}

// Prepare implements object.Preparer.
func (l *Library) Prepare(ctx context.Context, o object.Owned) {
	for pause := firstPause; ; pause = min(2*pause, lastPause) {
		err := l.prepare(ctx, o)
		if ctx.Err() == nil {
			o.Note(prepareStep, err)
		}
		if err == nil || !clock.Sleep(ctx, clock.Real, pause) {
			return
		}
	}
}

// refresh is for an object that is new. A run that this node has not heard of may have listed the
// prefix already, and one that begins later will list the object. Damaged settings hold nothing up.
func (l *Library) refresh(ctx context.Context) error {
	if _, err := l.policy.FreshSchemas(ctx); call.HasCode(err, call.CodeUnavailable) {
		return err
	}
	return nil
}

func (l *Library) prepare(ctx context.Context, o object.Owned) error {
	known := o.Migration()
	if known == nil {
		if err := l.refresh(ctx); err != nil {
			return err
		}
	}
	prefix, schema := l.policy.SchemaOf(o.Name())
	// During a prefix's first run no object has a summary. Those that were there before wait for their turn.
	p, target := &patient{db: o, name: o.Name(), onlyIfNew: schema.Settled == 0}, owed(schema, known)
	var lost error
	if target > 0 {
		if p.plan, lost = l.plan(ctx, runRef{prefix, schema.Run}); call.HasCode(lost, call.CodeUnavailable) {
			return lost
		} else if lost != nil {
			target = 0
		}
	}
	summary, err := p.treat(ctx, target)
	switch {
	case err != nil:
		return err
	case lost != nil:
		summary.Error = lost.Error()
	case target == 0 && known != nil && known.Digest == summary.Digest:
		return nil
	}
	if o.NoteMigration(summary); summary.Error != "" {
		l.log.Warn("an object could not be migrated, and serves as it is", "object", o.Name(), "at", summary.Name, "code", p.Failure.GetCode())
	}
	return nil
}
