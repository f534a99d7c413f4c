package receipt

import (
	"bytes"
	"encoding/binary"
	"errors"
	"iter"
	"slices"
	"time"
)

// Numbers are big-endian, and zeros fill the last page.
//
//	sheet:   | magic 8 | version 1 | spilled 8 | receipts |
//	receipt: | size of the whole 2 | ID 24 | expires, in Unix seconds 5 | answer |
const (
	magic       = "receipts"
	version     = 1
	spilledAt   = len(magic) + 1
	headerBytes = spilledAt + 8

	expiresAt = 2 + idBytes
	answerAt  = expiresAt + 5

	// pageBytes is as far as Put lets a sheet grow. Only Merge makes a larger one.
	pageBytes = 4096
	// MaxAnswerBytes keeps one answer from taking the room of many.
	MaxAnswerBytes = 512
)

// The ways in which Open fails.
var (
	ErrNewer     = errors.New("the object's receipts were stored by a newer version of Covey")
	ErrMalformed = errors.New("the object's receipts are malformed")
)

// Sheet is an object's receipts. An empty one stands for an object that has no sheet.
type Sheet []byte

// New appends a sheet with no receipts to buffer.
func New(buffer []byte, spilled uint64) Sheet {
	return binary.BigEndian.AppendUint64(append(append(buffer, magic...), version), spilled)
}

// Open reads the pages that follow SQLite's. The sheet is a part of them.
func Open(pages []byte) (Sheet, error) {
	switch {
	case len(pages) < headerBytes || !bytes.HasPrefix(pages, []byte(magic)):
		return pages[:0], nil
	case pages[len(magic)] != version:
		return nil, ErrNewer
	}
	end := headerBytes
	for end+2 <= len(pages) {
		size := int(binary.BigEndian.Uint16(pages[end:]))
		if size == 0 {
			break
		}
		if end += size; size < answerAt || end > len(pages) {
			return nil, ErrMalformed
		}
	}
	return pages[:end], nil
}

// Spilled is at least the highest number whose answer is in the table of keys instead.
func (s Sheet) Spilled() uint64 { return binary.BigEndian.Uint64(s[spilledAt:]) }

// Spill notes that an answer has gone to the table of keys.
func (s Sheet) Spill(number uint64) {
	binary.BigEndian.PutUint64(s[spilledAt:], max(number, s.Spilled()))
}

type entry []byte

func (e entry) id() ID { return readID(e[2:]) }

func (e entry) expired(now time.Time) bool {
	return int64(e[expiresAt])<<32|int64(binary.BigEndian.Uint32(e[expiresAt+1:])) <= now.Unix()
}

func (s Sheet) entries() iter.Seq[entry] {
	return func(yield func(entry) bool) {
		for rest := s[min(headerBytes, len(s)):]; len(rest) > 0; {
			size := binary.BigEndian.Uint16(rest)
			if !yield(entry(rest[:size])) {
				return
			}
			rest = rest[size:]
		}
	}
}

// Finding is what a sheet knows of a write.
type Finding int

const (
	// Unknown says that it has not run, unless the table of keys has it.
	Unknown Finding = iota
	// Answered comes with its answer.
	Answered
	// Settled says that its driver has done with it. It may have run, so it must not run now.
	Settled
)

// Find looks a write up. The answer is a part of the sheet.
func (s Sheet) Find(id ID, now time.Time) (answer []byte, found Finding) {
	for e := range s.entries() {
		switch other := e.id(); {
		case other.Session != id.Session || e.expired(now):
		case other.Number == id.Number && other.Nonce == id.Nonce:
			return e[answerAt:], Answered
		case other.settles(id):
			found = Settled
		}
	}
	return nil, found
}

// Put appends to buffer the sheet with one more receipt, and without those that this settles or that
// have expired. It reports false if there is no room. The receipt takes the place of the first that goes,
// so that few bytes of the page change.
func (s Sheet) Put(buffer []byte, id ID, answer []byte, now time.Time, lifetime time.Duration) (Sheet, bool) {
	if len(answer) > MaxAnswerBytes {
		return nil, false
	}
	next, placed := append(buffer, s[:headerBytes]...), false
	place := func() {
		expires := now.Add(lifetime).Unix() + 1
		next = id.append(binary.BigEndian.AppendUint16(next, uint16(answerAt+len(answer))))
		next = binary.BigEndian.AppendUint32(append(next, byte(expires>>32)), uint32(expires))
		next, placed = append(next, answer...), true
	}
	for e := range s.entries() {
		if !id.settles(e.id()) && !e.expired(now) {
			next = append(next, e...)
		} else if !placed {
			place()
		}
	}
	if !placed {
		place()
	}
	return next, len(next) <= max(pageBytes, len(s))
}

// Merge returns s with what another sheet knows besides. Neither may be empty.
func (s Sheet) Merge(other Sheet) Sheet {
	merged := slices.Clone(s)
	merged.Spill(other.Spilled())
	for e := range other.entries() {
		// At the zero time nothing has expired: that is for the owner's clock to say.
		if _, found := s.Find(e.id(), time.Time{}); found == Unknown {
			merged = append(merged, e...)
		}
	}
	return merged
}
