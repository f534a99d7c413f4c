package wal

import (
	"bytes"
	"io"
	"testing"
	"time"
)

type notedChanges struct {
	changes
	note []byte
}

func (c notedChanges) Note() *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(c.note), 0, int64(len(c.note)))
}

func TestANoteIsPartOfItsTransaction(t *testing.T) {
	for _, size := range []int{1, 5000, 3 << 20} {
		h, note := &history{}, noise(7, size)
		h.commit(t, filled(1, 2))
		start := h.Length()
		var tx bytes.Buffer
		// No page changes, as when a row is changed and changed back.
		if err := Encode(&tx, h, notedChanges{filled(1, 2), note}, noon); err != nil {
			t.Fatal(err)
		}
		h.log = append(h.log, tx.Bytes()...)
		h.commit(t, filled(2, 3))

		for _, taken := range []int{0, size / 2, size} {
			var got []byte
			r := NewBytesReader(h.log[start:], start)
			read := func(_ time.Time, r io.Reader) (err error) {
				got, err = io.ReadAll(io.LimitReader(r, int64(taken)))
				return err
			}
			_, err := r.NextNoted(read, nil)
			if err == nil {
				_, err = r.NextNoted(read, nil)
			}
			if err != nil || !bytes.Equal(got, note[:taken]) {
				t.Fatalf("%d of a note of %d bytes: got %d, %v", taken, size, len(got), err)
			}
		}
		if file, err := restored(t, h, nil); err != nil || !bytes.Equal(file, h.file) {
			t.Fatalf("a note of %d bytes has changed the database: %v", size, err)
		}
		if _, err := Check(tx.Bytes()[:tx.Len()-headerSize], start); err == nil {
			t.Fatal("a note with no commit passes for a transaction")
		}
	}
}
