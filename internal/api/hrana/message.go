package hrana

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/coveydb/covey/internal/call"
)

// maxConditionDepth keeps every recursive walk of a condition, here and on the
// object's owner, to a small stack.
const maxConditionDepth = 32

// codec is one of Hrana's encodings. What it decodes shares no memory with its
// input.
type codec interface {
	contentType() string
	decodePipeline(body []byte) (pipeline, error)
	// decodeCursor returns a pipeline with one request, a batch.
	decodeCursor(body []byte) (pipeline, error)
	decodeMessage(body []byte) (message, error)
	// decodedBytes bounds what decoding a body allocates. shape is its message in protobuf.
	decodedBytes(body []byte, shape proto.Message) int64
	// encodingCopies is how many times its length an answer takes while it is encoded.
	encodingCopies() int64

	// An empty baton says that the stream is closed.
	appendPipeline(dst []byte, baton string, replies []reply) []byte
	appendCursorHead(dst []byte, baton string) []byte
	appendCursorEntry(dst []byte, e entry) []byte
	appendHello(dst []byte, failure *call.Failure) []byte
	appendResponse(dst []byte, requestID int32, r reply) []byte
}

// protocol is a version of Hrana in one encoding.
type protocol struct {
	version int
	codec   codec
}

// seesAutocommit reports whether the client can notice an automatic rollback.
func (p protocol) seesAutocommit() bool { return p.version >= 3 }

// kind is the type of a request, and of its response.
type kind uint8

const (
	kindUnknown kind = iota
	kindExecute
	kindBatch
	kindSequence
	kindDescribe
	kindGetAutocommit
	kindStoreSQL
	kindCloseSQL
	// HTTP only.
	kindClose
	// WebSocket only.
	kindOpenStream
	kindCloseStream
	kindOpenCursor
	kindFetchCursor
	kindCloseCursor
)

var kindNames = [...]string{
	kindExecute: "execute", kindBatch: "batch", kindSequence: "sequence", kindDescribe: "describe",
	kindGetAutocommit: "get_autocommit", kindStoreSQL: "store_sql", kindCloseSQL: "close_sql", kindClose: "close",
	kindOpenStream: "open_stream", kindCloseStream: "close_stream",
	kindOpenCursor: "open_cursor", kindFetchCursor: "fetch_cursor", kindCloseCursor: "close_cursor",
}

// opKinds has the requests that reach the object.
var opKinds = [len(kindNames)]call.Op_Kind{
	kindExecute: call.Op_KIND_EXECUTE, kindBatch: call.Op_KIND_BATCH, kindOpenCursor: call.Op_KIND_BATCH,
	kindSequence: call.Op_KIND_SEQUENCE, kindDescribe: call.Op_KIND_DESCRIBE, kindGetAutocommit: call.Op_KIND_GET_AUTOCOMMIT,
}

// request is a Hrana request of either transport.
type request struct {
	kind               kind
	streamID, cursorID int32
	maxCount           uint32
	// sqlID and sql are for store_sql and close_sql.
	sqlID int32
	sql   []byte
	// op is nil for a request that the object has no part in.
	op *call.Op
	// refs are op's statements that still lack their stored SQL.
	refs []sqlRef
}

type sqlRef struct {
	statement *call.Statement
	id        int32
}

// setOp gives the request its op, if its kind has one.
func (r *request) setOp(statement *call.Statement, steps []*call.Step) {
	if kind := opKinds[r.kind]; kind != call.Op_KIND_UNSPECIFIED {
		r.op = &call.Op{Kind: kind, Statement: statement, Steps: steps}
	}
}

// sqlSource is where a statement's text comes from.
type sqlSource struct {
	text           []byte
	id             int32
	hasText, hasID bool
}

func (r *request) setSQL(statement *call.Statement, source sqlSource) error {
	if source.hasText == source.hasID {
		return badRequest(`a statement needs exactly one of "sql" and "sql_id"`)
	}
	statement.Sql = source.text
	if source.hasID {
		r.refs = append(r.refs, sqlRef{statement, source.id})
	}
	return nil
}

// pipeline is the body of an HTTP request.
type pipeline struct {
	baton    string
	requests []request
}

// message is what a client sends on a WebSocket: a hello, or a request.
type message struct {
	hello     bool
	token     string
	requestID int32
	request   request
}

// reply answers a request. It is an error if its result has a failure.
type reply struct {
	kind   kind
	result *call.Result
	// entries and done are for fetch_cursor.
	entries []entry
	done    bool
	// onlyReads, unless nil, says whether the call could be repeated if its answer is lost.
	onlyReads func() bool
}

func failed(failure *call.Failure) reply { return reply{result: &call.Result{Failure: failure}} }

type entryKind uint8

const (
	entryBegin entryKind = iota
	entryRow
	entryEnd
	entryStepError
	entryError
)

// entry is a piece of a cursor as Hrana has it: unlike a call.Entry, it holds
// one row at most.
type entry struct {
	kind entryKind
	step uint32
	// rows has a begin's columns, or an end's counters.
	rows    *call.Rows
	row     []*call.Value
	failure *call.Failure
}

// splitEntries returns an Emit that passes each entry on in Hrana's form.
func splitEntries(yield func(entry) error) call.Emit {
	width := 1
	return func(e *call.Entry) error {
		switch e.GetKind() {
		case call.Entry_KIND_BEGIN:
			width = rowWidth(e.GetRows())
			return yield(entry{kind: entryBegin, step: e.GetStep(), rows: e.GetRows()})
		case call.Entry_KIND_END:
			return yield(entry{kind: entryEnd, rows: e.GetRows()})
		case call.Entry_KIND_FAILURE:
			return yield(entry{kind: entryStepError, step: e.GetStep(), failure: e.GetFailure()})
		}
		for row := range slices.Chunk(e.GetRows().GetValues(), width) {
			if err := yield(entry{kind: entryRow, row: row}); err != nil {
				return err
			}
		}
		return nil
	}
}

func rowWidth(rows *call.Rows) int { return max(1, len(rows.GetColumns())) }

func badRequest(format string, args ...any) error {
	return call.Fail(call.CodeBadRequest, format, args...)
}

func errConditionDepth() error {
	return call.Fail(call.CodeLimitExceeded, "a batch condition is nested more than %d deep", maxConditionDepth)
}
