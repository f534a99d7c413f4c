package main

// These loads hurt their own tenant or its operator, so each reports a figure of its own.

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/config"
)

const (
	manyTables = 4000
	// fullObjectMB stands for OBJECT_DB_MAX_MB, whose default would take minutes to fill.
	fullObjectMB = 8
	// A full object, and one that is restored or deleted, could carry no other load.
	fullObject, restoredObject, deletedObject = "loud-full", "loud-restored", "loud-deleted"
)

// stopwatch times something that may never end.
type stopwatch struct {
	mu    sync.Mutex
	times []time.Duration
	began time.Time
}

// time keeps the time that do takes, if it reports success.
func (s *stopwatch) time(do func() bool) {
	s.mu.Lock()
	s.began = time.Now()
	s.mu.Unlock()
	worked := do()
	s.mu.Lock()
	defer s.mu.Unlock()
	if worked {
		s.times = append(s.times, time.Since(s.began))
	}
	s.began = time.Time{}
}

func (s *stopwatch) median() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case len(s.times) > 0:
		return ms(median(s.times))
	case !s.began.IsZero():
		return "over " + ms(time.Since(s.began))
	}
	return "unknown"
}

// tablesFile keeps the tables for later cases, since they are much quicker to import than to create.
var tablesFile []byte

func createTables(ctx context.Context, l *loud) error {
	var calls stopwatch
	l.watches, l.remark = []*stopwatch{&calls}, func(context.Context) string { return "its own p50 is " + calls.median() }
	tables, objects := manyTables/len(l.objects), l.objects
	if len(objects) > 1 {
		return each(ctx, len(objects), func(ctx context.Context, _, i int) error { return l.addTables(ctx, objects[i], tables) })
	}
	if tablesFile != nil {
		_, err := l.driver.Admin().Import(ctx, objects[0], bytes.NewReader(tablesFile), client.ImportOptions{Replace: true})
		return cmp.Or(err, l.insert(ctx, 0, objects[0]))
	}
	if err := l.addTables(ctx, objects[0], tables); err != nil {
		return err
	}
	file, _, err := l.driver.Admin().Export(ctx, objects[0], client.ExportOptions{})
	if err != nil {
		return err
	}
	defer file.Close()
	tablesFile, err = io.ReadAll(file)
	return err
}

func (l *loud) addTables(ctx context.Context, object string, tables int) error {
	// The schema of 4,000 tables this wide takes some 20 MB in each connection.
	var columns string
	for i := range 50 {
		columns += fmt.Sprintf(", column_%d TEXT NOT NULL DEFAULT ''", i)
	}
	var statements []client.Statement
	for i := range tables {
		statements = append(statements, client.Statement{SQL: fmt.Sprintf("CREATE TABLE t%d (id INTEGER PRIMARY KEY, name TEXT%s)", i, columns)})
	}
	_, err := l.driver.Object(object).Batch(ctx, statements...)
	return err
}

func callAmongTables(ctx context.Context, l *loud) {
	bodies, turn := [][]byte{plainBody("SELECT name FROM t0 WHERE id = 1"), plainBody("REPLACE INTO t0 (id, name) VALUES (1, random())")}, 0
	l.repeat(ctx, 1, shortPause/10, func(_ int, at target) bool {
		turn++
		at.node = l.entries[turn/len(bodies)%len(l.entries)]
		l.watches[0].time(func() bool {
			return l.converse(ctx, at, overHTTP(at, plainRoute, bodies[turn%len(bodies)])).code == gotOK
		})
		return true
	})
}

// fillObject fills an object to the node's limit, or else to one of its own.
func fillObject(ctx context.Context, l *loud) error {
	if err := l.create(ctx, 0, fullObject); err != nil {
		return err
	}
	limitMB := int64(fullObjectMB)
	if !slices.Contains(l.Env, l.env[0]) && l.limitSize(ctx) != nil {
		limitMB = config.Default().Limits.DatabaseBytes / megabyte
	}
	l.objects, l.remark = []string{fullObject}, func(ctx context.Context) string {
		info, err := l.driver.Admin().Inspect(ctx, fullObject)
		if err != nil {
			return "its size is unknown"
		}
		return fmt.Sprintf("its size is %.1f MB, and its limit %d MB", float64(info.SizeBytes)/megabyte, limitMB)
	}
	const rowBytes = 64 << 10
	for range 2 * fullObjectMB * megabyte / rowBytes {
		_, err := l.driver.Object(fullObject).Exec(ctx, "INSERT INTO t (body) VALUES (zeroblob(?))", rowBytes)
		if client.ErrorCode(err) == "SQLITE_FULL" {
			return nil
		} else if err != nil {
			return err
		}
	}
	if limitMB == fullObjectMB {
		return errors.New("the object took twice its limit")
	}
	return nil
}

// limitSize fails on a release that has no settings for one object.
func (l *loud) limitSize(ctx context.Context) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPatch, l.Nodes[0].URL+"/admin/objects/"+fullObject,
		strings.NewReader(fmt.Sprintf(`{"max_size_mb": %d}`, fullObjectMB)))
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	if response.Body.Close(); response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	return nil
}

// writeWithKeys makes writes that need no page, but whose stored answers do.
func writeWithKeys(ctx context.Context, l *loud) {
	payload := plainBody("UPDATE t SET body = body WHERE id = 1 RETURNING zeroblob(100000)")
	var keys atomic.Int64
	l.repeat(ctx, 4, shortPause, func(_ int, at target) bool {
		l.converse(ctx, at, overHTTP(at, plainRoute, payload, fmt.Sprintf("Idempotency-Key: %012d\r\n", keys.Add(1))))
		return true
	})
}

func createHeldObjects(ctx context.Context, l *loud) error {
	var restores, deletes stopwatch
	l.watches, l.remark = []*stopwatch{&restores, &deletes}, func(context.Context) string {
		return fmt.Sprintf("a restore takes %s, and a delete %s", restores.median(), deletes.median())
	}
	return createAll(ctx, l.covey, []string{restoredObject, deletedObject})
}

// interruptTransactions restores one object and deletes another, each under an open write transaction.
func interruptTransactions(ctx context.Context, l *loud) {
	admin, begin := l.driver.Admin(), openPipeline("BEGIN IMMEDIATE", "INSERT INTO t (body) VALUES ('never committed')")
	interrupt := func(object string, watch *stopwatch, order func(before time.Time) error) {
		l.repeat(ctx, 1, time.Second, func(int, target) bool {
			// A deleted object is made anew, by the first node.
			_, err := l.driver.Object(object).Exec(ctx, strings.Replace(coveyCreate, "TABLE", "TABLE IF NOT EXISTS", 1))
			before, at := time.Now(), target{l.entries[len(l.entries)-1], object}
			if err == nil && l.converse(ctx, at, overHTTP(at, pipelineRoute, begin)).code == gotOK {
				watch.time(func() bool {
					err = order(before)
					return err == nil
				})
			}
			if err != nil {
				l.sent(1)
				l.got(1, outcome{cmp.Or(client.ErrorCode(err), gotDropped), err.Error()})
			}
			return true
		})
	}
	interrupt(restoredObject, l.watches[0], func(before time.Time) error {
		_, err := admin.Restore(ctx, restoredObject, before)
		return err
	})
	interrupt(deletedObject, l.watches[1], func(time.Time) error { return admin.Delete(ctx, deletedObject, client.DeleteOptions{}) })
}
