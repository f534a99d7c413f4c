package engine

import (
	"cmp"
	"time"

	"github.com/coveydb/covey/internal/call"
)

// Limits bounds what one object may ask of a node. A zero field takes its default.
type Limits struct {
	// SQLBytes bounds the text of one statement (LIMIT_SQL_KB).
	SQLBytes int64
	// ValueBytes bounds a text, a blob or a row (LIMIT_VALUE_MB).
	ValueBytes int64
	// AnswerBytes bounds the rows that one request collects (LIMIT_ANSWER_MB).
	AnswerBytes int64
	// ObjectMemoryBytes is shared by an object's connections (LIMIT_OBJECT_MEMORY_MB).
	ObjectMemoryBytes int64
	// DatabaseBytes bounds the size of a database (OBJECT_DB_MAX_MB).
	DatabaseBytes int64
	// QueuedCalls bounds an object's waiting writers, and its waiting readers (LIMIT_QUEUED_CALLS).
	QueuedCalls int
	// Streams bounds an object's open transactions, streams with TEMP objects
	// and unfinished cursors (LIMIT_STREAMS).
	Streams int
	// StatementTime bounds one statement (LIMIT_STATEMENT_SECS).
	StatementTime time.Duration
	// TransactionTime bounds a transaction's hold on the writer (LIMIT_TRANSACTION_SECS).
	TransactionTime time.Duration
	// TransactionIdle bounds the silence of a stream that holds the writer (LIMIT_TRANSACTION_IDLE_SECS).
	TransactionIdle time.Duration
	// StreamIdle bounds the silence of a stream that holds anything else (LIMIT_STREAM_IDLE_SECS).
	StreamIdle time.Duration
	// SlowStatement is the time from which a statement is logged (LOG_SLOW_MS).
	SlowStatement time.Duration
	// KeyLifetime is how long a keyed answer is kept (IDEMPOTENCY_KEY_HOURS).
	KeyLifetime time.Duration
}

const (
	kibibyte = 1 << 10
	mebibyte = 1 << 20

	maxConditionDepth = 100
	maxKeyBytes       = 255
	// SQLite addresses its memory, and sizes its values, with 32 bits.
	maxConnectionBytes = 2047 * mebibyte
	maxValueBytes      = 1_000_000_000
)

// DefaultLimits returns the limits of a node with no settings.
func DefaultLimits() Limits { return Limits{}.orDefaults() }

func (l Limits) orDefaults() Limits {
	return Limits{
		SQLBytes:          min(cmp.Or(l.SQLBytes, 16*mebibyte), maxValueBytes),
		ValueBytes:        min(cmp.Or(l.ValueBytes, 32*mebibyte), maxValueBytes),
		AnswerBytes:       cmp.Or(l.AnswerBytes, 128*mebibyte),
		ObjectMemoryBytes: cmp.Or(l.ObjectMemoryBytes, 256*mebibyte),
		DatabaseBytes:     cmp.Or(l.DatabaseBytes, 10240*mebibyte),
		QueuedCalls:       cmp.Or(l.QueuedCalls, 4096),
		Streams:           cmp.Or(l.Streams, 256),
		StatementTime:     cmp.Or(l.StatementTime, time.Minute),
		TransactionTime:   cmp.Or(l.TransactionTime, 5*time.Minute),
		TransactionIdle:   cmp.Or(l.TransactionIdle, 10*time.Second),
		StreamIdle:        cmp.Or(l.StreamIdle, 5*time.Minute),
		SlowStatement:     cmp.Or(l.SlowStatement, time.Second),
		KeyLifetime:       cmp.Or(l.KeyLifetime, time.Hour),
	}
}

// refusal counts and words a refusal. The format names the limit's setting.
func (e *Engine) refusal(code, format string, args ...any) *call.Failure {
	e.refusals.Add(1)
	return call.Fail(code, format, args...)
}

func (e *Engine) overLimit(format string, args ...any) *call.Failure {
	return e.refusal(call.CodeLimitExceeded, format, args...)
}

func (e *Engine) objectOutOfMemory() *call.Failure {
	return e.overLimit("the object needs more than %g MB of memory (LIMIT_OBJECT_MEMORY_MB)", megabytes(e.limits.ObjectMemoryBytes))
}

func (e *Engine) answerTooLarge() *call.Failure {
	return e.overLimit("the answer is larger than %g MB (LIMIT_ANSWER_MB): ask for fewer rows, or use a cursor", megabytes(e.limits.AnswerBytes))
}

func (e *Engine) queueFull() *call.Failure {
	return e.refusal(call.CodeUnavailable, "%d calls are already waiting for this object (LIMIT_QUEUED_CALLS); try again", e.limits.QueuedCalls)
}

func (e *Engine) tooManyStreams() *call.Failure {
	return e.refusal(call.CodeUnavailable, "this object already has %d open transactions, cursors and streams with TEMP objects (LIMIT_STREAMS); try again", e.limits.Streams)
}

func (e *Engine) transactionTooLong() *call.Failure {
	return e.refusal(call.CodeTransactionTimeout, "the transaction was rolled back: it held the writer for more than %v (LIMIT_TRANSACTION_SECS)", e.limits.TransactionTime)
}

func megabytes(bytes int64) float64 { return float64(bytes) / mebibyte }
