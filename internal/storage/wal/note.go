package wal

import (
	"io"
	"time"
)

// noteReader reads a note across its records.
type noteReader struct {
	wal *Reader
	// start is the transaction's.
	start  uint64
	unread []byte
	// following is the record after the note, once that has been reached.
	following []byte
	err       error
}

// passNote reads the note that begins in a record, and returns the record that follows it.
func (r *Reader) passNote(first []byte, start uint64, read func(time.Time, io.Reader) error) ([]byte, error) {
	n := noteReader{wal: r, start: start, unread: first[headerSize:]}
	if read != nil {
		lent := new(n) // so that only a note which is read costs an allocation
		if err := read(commitTime(first), lent); err != nil {
			return nil, err
		}
		n = *lent
	}
	for n.advance() {
	}
	return n.following, n.err
}

// advance moves to the next record, and reports whether that is part of the note.
func (n *noteReader) advance() bool {
	if n.following != nil || n.err != nil {
		return false
	}
	var record []byte
	if record, n.err = n.wal.recordOf(n.start); n.err != nil {
		return false
	}
	if record[versionAt] != noteVersion {
		n.following = record
		return false
	}
	n.unread = record[headerSize:]
	return true
}

func (n *noteReader) Read(p []byte) (int, error) {
	for len(n.unread) == 0 {
		if n.advance() {
			continue
		}
		if n.err != nil {
			return 0, n.err
		}
		return 0, io.EOF
	}
	count := copy(p, n.unread)
	n.unread = n.unread[count:]
	return count, nil
}
