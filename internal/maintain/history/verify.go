package history

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/background"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/storage/wal"
)

const parallelVerifications = 4

// VerifyOptions says what Verify checks, and how.
type VerifyOptions struct {
	// Prefix selects the objects by name.
	Prefix string
	// TempDir holds a few whole databases at a time.
	TempDir string
	// Progress, unless nil, is told of each object that is done. Its calls never overlap.
	Progress func(done, total int, object string)
}

// Verify checks every hash, the history's continuity and the transition records
// of each object, restores it with what packs hold, and runs integrity_check. Then it
// checks the packs. It only reads, and may run beside a cluster. Problems come in the
// order of the objects' names, with those of packs last. Its error says that it could not finish.
func Verify(ctx context.Context, a *archive.Archive, o VerifyOptions) (client.Verification, error) {
	ctx = bucket.For(ctx, bucket.Maintaining)
	names, err := a.Traces(ctx, strings.ToLower(o.Prefix))
	total, problems, done := client.Verification{Problems: []client.Problem{}}, make([][]client.Problem, len(names)), 0
	var mu sync.Mutex
	group, groupCtx := background.NewGroup(ctx)
	group.SetLimit(parallelVerifications)
	for i := 0; i < len(names) && groupCtx.Err() == nil; i++ {
		group.Go(func() error {
			report, err := verifyObject(groupCtx, a, names[i], o.TempDir)
			if err != nil {
				return fmt.Errorf("%s: %w", names[i], err)
			}
			mu.Lock()
			defer mu.Unlock()
			add(&total, report)
			if problems[i], done = report.Problems, done+1; o.Progress != nil {
				o.Progress(done, len(names), names[i])
			}
			return nil
		})
	}
	err = errors.Join(err, group.Wait())
	for _, some := range problems {
		total.Problems = append(total.Problems, some...)
	}
	if err == nil {
		err = checkPacks(ctx, a, strings.ToLower(o.Prefix), &total)
	}
	if err != nil && ctx.Err() == nil {
		return total, call.Fail(call.CodeUnavailable, "the verification could not finish: %v", err)
	}
	return total, ctx.Err()
}

func checkPacks(ctx context.Context, a *archive.Archive, prefix string, total *client.Verification) error {
	packs, problems, err := a.Packs.Check(ctx, prefix)
	total.Packs = packs
	for _, p := range problems {
		if problem := problemOf(p.Object, "", p.Err); !slices.Contains(total.Problems, problem) {
			total.Problems = append(total.Problems, problem)
		}
	}
	return err
}

func add(r *client.Verification, other client.Verification) {
	r.Objects += other.Objects
	r.Bytes += other.Bytes
	r.Unsealed += other.Unsealed
	r.HistoryRecords += other.HistoryRecords
	r.Transitions += other.Transitions
}

// verifyObject starts again if a cluster collected keys under it.
func verifyObject(ctx context.Context, a *archive.Archive, name, dir string) (report client.Verification, err error) {
	err = retry(archive.ErrExpired, func() error {
		v := verification{archive: a, name: name, dir: dir}
		v.run(ctx)
		report = v.report
		return errors.Join(v.failure, ctx.Err())
	})
	return report, err
}

// verification is one pass over one object.
type verification struct {
	archive   *archive.Archive
	name, dir string
	report    client.Verification
	// failure is the first error that says nothing about the data.
	failure error
}

// note sorts errors into problems and a failure.
func (v *verification) note(errs ...error) {
	for _, err := range errs {
		switch {
		case archive.Unreadable(err):
			v.problem(archive.ManifestKey(v.name), err)
		case v.failure == nil:
			v.failure = err
		}
	}
}

func (v *verification) problem(key string, err error) {
	v.report.Problems = append(v.report.Problems, problemOf(v.name, key, err))
}

// problemOf prefers the key that err names.
func problemOf(object, key string, err error) client.Problem {
	if named, ok := errors.AsType[*archive.KeyError](err); ok {
		key, err = named.Key, named.Err
	}
	return client.Problem{Object: object, Key: key, Message: err.Error()}
}

func (v *verification) run(ctx context.Context) {
	m, tail, err := v.archive.Newest(ctx, v.name)
	if err != nil {
		v.note(err)
		return
	}
	if m.Lineage.Empty() {
		v.note(v.archive.CheckUnborn(ctx, v.name))
		return
	}
	v.note(tail.Damage)
	t, err := readTimeline(ctx, v.archive, m, time.Time{})
	if err != nil {
		v.note(err)
		return
	}
	if m.Exists() {
		v.report.Objects, v.report.Bytes = 1, m.Image.BaseBytes()
		if !m.Sealed {
			v.report.Unsealed = 1
		}
		v.checkContent(ctx, t, tail)
	}
	v.checkHistory(ctx, t)
	v.checkTransitions(ctx, m)
}

func (v *verification) checkContent(ctx context.Context, t timeline, tail wal.Log) {
	m := t.manifest
	d, err := newDraft(v.dir)
	if err != nil {
		v.note(err)
		return
	}
	defer d.remove()
	err = t.explain(ctx, wal.Restore(ctx, d, wal.Join(v.archive.Source(m.Name, m.Lineage, m.Image), tail), nil))
	if errors.Is(err, wal.ErrDamaged) {
		// A restore stops at the first bad key.
		if all := v.archive.CheckImage(ctx, m); len(all) > 0 {
			v.note(all...)
			return
		}
	}
	if err == nil {
		size, _ := d.Size()
		v.report.Bytes, err = uint64(size), checkIntegrity(ctx, d)
	}
	v.note(err)
}

func checkIntegrity(ctx context.Context, d *draft) error {
	return withSQLite(ctx, d, nil, func(c *database) error {
		// A CHECK constraint that rows break is the user's business, not damage.
		if err := c.Exec("PRAGMA ignore_check_constraints=ON"); err != nil {
			return err
		}
		findings, _, err := engine.CheckIntegrity(c.Conn)
		if errors.Is(err, sqlite3.ERROR) {
			findings, err = []string{err.Error()}, nil
		}
		if text := strings.Join(findings, "; "); err == nil && text != "" {
			return fmt.Errorf("%w: integrity_check says %q", wal.ErrDamaged, text)
		}
		return err
	})
}

// checkHistory passes over keys that were collected since it began, where a
// fresh start would never catch up with a busy object.
func (v *verification) checkHistory(ctx context.Context, t timeline) {
	for range maxTries {
		records, problems := v.archive.CheckHistory(ctx, t.manifest, t.floor)
		floor, err := v.archive.Floor(ctx, v.name)
		if err != nil || floor == t.floor || !errors.Is(errors.Join(problems...), bucket.ErrNotFound) {
			v.report.HistoryRecords = records
			v.note(append(problems, err)...)
			return
		}
		t.floor = floor
	}
	v.note(archive.ErrExpired)
}

func (v *verification) checkTransitions(ctx context.Context, m *archive.Manifest) {
	for _, checked := range v.archive.Transitions(ctx, m, math.MaxInt) {
		v.report.Transitions++
		if _, unread := errors.AsType[*archive.KeyError](checked.Problem); unread {
			v.note(checked.Problem)
		} else if checked.Problem != nil {
			v.problem(checked.Key, checked.Problem)
		}
	}
}
