package main

import (
	"context"
	"fmt"
	"strings"
	"sync"
)

// loads are all within the default limits, and each has a fixed number of clients.
var loads = []load{
	// A refusal to compile is an error of the function.
	{name: "regexp", run: compilePatterns, expects: "SQLITE_ERROR"},
	{name: "unread-http", run: leaveUnread(func(at target, sql string) conversation {
		return overHTTP(at, plainRoute, plainBody(sql))
	})},
	{name: "unread-websocket", run: leaveUnread(func(at target, sql string) conversation {
		return overWebSocket(at, socketExecute(1, sql), socketExecute(2, sql))
	})},
	{name: "unread-driver", run: leaveUnread(func(at target, sql string) conversation {
		return overDriver(at, newDriverCall(sql, false), 2)
	})},
	{name: "unfinished-http", prepare: buildUploads, run: leaveUnfinished(func(at target) conversation {
		return overHTTP(at, plainRoute, uploads().largestBody)
	})},
	{name: "unfinished-websocket", prepare: buildUploads, run: leaveUnfinished(func(at target) conversation {
		return overWebSocket(at, uploads().largestMessage)
	})},
	{name: "unfinished-driver", prepare: buildUploads, run: leaveUnfinished(func(at target) conversation {
		return overDriver(at, uploads().largestCall, 1)
	})},
	{name: "column-names", run: amplify(`WITH c AS (SELECT 1 AS "` + strings.Repeat("n", 40_000) + `") SELECT *` + strings.Repeat(", *", 499) + " FROM c")},
	{name: "error-texts", run: amplify("SELECT json_extract('{}', printf('%.20000000c', 'e'))"), expects: "SQLITE_ERROR"},
	{name: "idle-reads", run: idleInReads, modest: true},
	{name: "queued-calls", run: queueCalls, late: true},
	{name: "queued-bodies", prepare: buildUploads, run: queueBodies, late: true},
	{name: "uninterruptible", run: searchLongTexts, late: true},
	{name: "sorts", run: holdSorts},
	{name: "temp-tables", run: fillTempTables},
	{name: "tables", prepare: createTables, run: callAmongTables, modest: true},
	{name: "keys", env: []string{fmt.Sprintf("OBJECT_DB_MAX_MB=%d", fullObjectMB)}, prepare: fillObject, run: writeWithKeys},
	{name: "open-transaction", prepare: createHeldObjects, run: interruptTransactions, modest: true},
}

// payloads are built once, and shared by every client.
type payloads struct {
	// The largest are just within LIMIT_REQUEST_MB, and the others within LIMIT_VALUE_MB.
	largestBody, largestMessage, largeBody []byte
	largestCall, largeCall                 driverCall
}

var uploads = sync.OnceValue(func() payloads {
	const write = "UPDATE t SET body = length(?) WHERE id = 1"
	text := strings.Repeat("u", 60*megabyte)
	half := text[:len(text)/2]
	return payloads{
		largestBody: plainBody(write, text), largestMessage: socketExecute(1, text), largeBody: plainBody(write, half),
		largestCall: newDriverCall(write, false, []byte(text)), largeCall: newDriverCall(write, false, []byte(half)),
	}
})

func buildUploads(context.Context, *loud) error {
	uploads()
	return nil
}

// compilePatterns has statements keep 40 programs of three million instructions each, or 400 of a tenth of that.
func compilePatterns(ctx context.Context, l *loud) {
	patterns := func(count, letters int) []byte {
		var columns []string
		for i := range count {
			columns = append(columns, fmt.Sprintf("'x' REGEXP printf('(?:%%.%dc%d){1000}', 'a')", letters, i))
		}
		return plainBody("SELECT " + strings.Join(columns, ", "))
	}
	bodies := [][]byte{patterns(40, 3000), patterns(400, 300)}
	l.repeat(ctx, 8, shortPause, func(i int, at target) bool {
		l.converse(ctx, at, overHTTP(at, plainRoute, bodies[i/2%len(bodies)]))
		return true
	})
}

// leaveUnread asks for answers of several sizes, so that to refuse the largest is not enough.
func leaveUnread(ask func(at target, sql string) conversation) func(context.Context, *loud) {
	sizesMB := []int{100, 30, 8}
	return func(ctx context.Context, l *loud) {
		l.repeat(ctx, 48, shortPause, func(i int, at target) bool {
			l.converse(ctx, at, ask(at, fmt.Sprintf("SELECT zeroblob(%d) FROM generate_series(1, %d)", megabyte, sizesMB[i%len(sizesMB)])))
			return true
		})
	}
}

func leaveUnfinished(send func(target) conversation) func(context.Context, *loud) {
	return func(ctx context.Context, l *loud) {
		l.repeat(ctx, 48, uploadPause, func(_ int, at target) bool {
			l.converse(ctx, at, send(at).unfinished())
			return true
		})
	}
}

// amplify repeats a statement whose answer has 20 MB and hardly a row, and reads none.
func amplify(sql string) func(context.Context, *loud) {
	return func(ctx context.Context, l *loud) {
		bodies := [][]byte{repeatingPipeline(sql, 40), repeatingPipeline(sql, 4), repeatingPipeline(sql, 1)}
		l.repeat(ctx, 12, shortPause, func(i int, at target) bool {
			l.converse(ctx, at, overHTTP(at, pipelineRoute, bodies[i%len(bodies)]))
			return true
		})
	}
}

// openStreams has each client leave streams open, and then fall silent.
func openStreams(ctx context.Context, l *loud, clients, streamsEach int, statements ...string) {
	payload, opened := openPipeline(statements...), make([]int, clients)
	l.repeat(ctx, clients, shortPause, func(i int, at target) bool {
		if l.converse(ctx, at, overHTTP(at, pipelineRoute, payload)).code == gotOK {
			opened[i]++
		}
		return opened[i] < streamsEach
	})
}

// idleInReads leaves transactions whose connections have grown: a few to LIMIT_OBJECT_MEMORY_MB in all,
// and the rest to what each may always have.
func idleInReads(ctx context.Context, l *loud) {
	openStreams(ctx, l, 4, 2, "BEGIN", "SELECT count(*) FROM t", "SELECT length(randomblob(28000000))")
	openStreams(ctx, l, 16, 32, "BEGIN", "SELECT count(*) FROM t", "SELECT length(randomblob(3200000))")
}

const (
	slowRead  = "SELECT count(*) FROM generate_series(1, 10000000000)"
	slowWrite = "UPDATE t SET body = (" + slowRead + ") WHERE id = 1"
)

// queueCalls fills the queues of readers and of writers, which together are as long as NODE_MAX_CALLS.
func queueCalls(ctx context.Context, l *loud) {
	for _, sql := range []string{slowRead, slowWrite} {
		c := newDriverCall(sql, false)
		l.repeat(ctx, 2, shortPause, func(_ int, at target) bool {
			l.keepInFlight(ctx, at, c, 2200)
			return true
		})
	}
}

// queueBodies sends large writes to objects whose writer is busy.
func queueBodies(ctx context.Context, l *loud) {
	slow := newDriverCall(slowWrite, false)
	l.repeat(ctx, 1, shortPause, func(_ int, at target) bool {
		l.keepInFlight(ctx, at, slow, 2*len(l.objects))
		return true
	})
	l.repeat(ctx, 24, uploadPause, func(_ int, at target) bool {
		l.converse(ctx, at, overHTTP(at, plainRoute, uploads().largeBody))
		return true
	})
	l.repeat(ctx, 8, uploadPause, func(_ int, at target) bool {
		l.converse(ctx, at, overDriver(at, uploads().largeCall, 4))
		return true
	})
}

// searchLongTexts makes single function calls that would run for hours.
func searchLongTexts(ctx context.Context, l *loud) {
	const texts = "printf('%.20000000c', 'a'), printf('%.1000000c', 'a') || 'b'"
	bodies := [][]byte{plainBody("SELECT instr(" + texts + ")"), plainBody("SELECT length(replace(" + texts + ", ''))")}
	l.repeat(ctx, 8, shortPause, func(i int, at target) bool {
		l.converse(ctx, at, overHTTP(at, plainRoute, bodies[i/2%len(bodies)]))
		return true
	})
}

// spillingStreams of spilledRows take under 4 GB, for each of the two loads that spill.
const (
	spillingStreams = 32
	spilledRows     = "SELECT value, CAST(zeroblob(3900) AS TEXT) || value AS filler FROM generate_series(1, 28000)"
)

// holdSorts leaves cursors at the first rows of their sorts.
func holdSorts(ctx context.Context, l *loud) {
	c := newDriverCall(spilledRows+" ORDER BY random()", true)
	l.repeat(ctx, spillingStreams, shortPause, func(_ int, at target) bool {
		l.converse(ctx, at, overDriver(at, c, 1))
		return true
	})
}

func fillTempTables(ctx context.Context, l *loud) {
	openStreams(ctx, l, spillingStreams, 1, "CREATE TEMP TABLE spilled AS "+spilledRows)
}
