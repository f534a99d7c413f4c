package hrana

import (
	"bytes"

	"github.com/coveydb/covey/internal/call"
)

const maxStoredTexts = 1024

// storedSQL holds the texts of store_sql: a stream's on HTTP, a connection's on
// WebSocket. Clients reuse ids, so a request is resolved as it arrives.
type storedSQL struct {
	texts           map[int32][]byte
	totalBytes      int64
	maxRequestBytes int64
}

func newStoredSQL(texts map[int32][]byte, maxRequestBytes int64) storedSQL {
	s := storedSQL{texts: texts, maxRequestBytes: maxRequestBytes}
	for _, text := range texts {
		s.totalBytes += int64(len(text))
	}
	return s
}

func (s *storedSQL) store(id int32, text []byte) error {
	// The texts must fit in a baton, in base64, beside the next request.
	maxBytes := s.maxRequestBytes / 4
	if _, taken := s.texts[id]; taken {
		return badRequest("sql_id %d is in use", id)
	}
	if len(s.texts) >= maxStoredTexts {
		return call.Fail(call.CodeLimitExceeded, "at most %d SQL texts can be stored at once", maxStoredTexts)
	}
	if s.totalBytes+int64(len(text)) > maxBytes {
		return call.Fail(call.CodeLimitExceeded, "stored SQL is larger than %d bytes (a quarter of LIMIT_REQUEST_MB)", maxBytes)
	}
	if s.texts == nil {
		s.texts = map[int32][]byte{}
	}
	// A copy, or the text would keep the whole of its message alive.
	s.texts[id] = bytes.Clone(text)
	s.totalBytes += int64(len(text))
	return nil
}

// close returns the size of the text that it has dropped.
func (s *storedSQL) close(id int32) int64 {
	size := int64(len(s.texts[id]))
	s.totalBytes -= size
	delete(s.texts, id)
	return size
}

// resolve gives statements their texts, and adds their size to usedBytes: a short
// request may name one text many times, and is forwarded with every copy.
func (s *storedSQL) resolve(refs []sqlRef, usedBytes *int64) error {
	for _, ref := range refs {
		text, ok := s.texts[ref.id]
		if !ok {
			return badRequest("no SQL is stored under sql_id %d", ref.id)
		}
		if *usedBytes += int64(len(text)); *usedBytes > s.maxRequestBytes {
			return call.Fail(call.CodeLimitExceeded, "with its stored SQL, the request is larger than %d bytes (LIMIT_REQUEST_MB)", s.maxRequestBytes)
		}
		ref.statement.Sql = text
	}
	return nil
}
