// Package capture records what a transaction does to rows and to the schema, as a
// note for its WAL, and reads such notes.
//
//	note:        | version 1 | entries |
//	table:       | 'T' | number | name | count | column names |
//	insert:      | 'I' | table's number | new values |
//	update:      | 'U' | table's number | old values | new values |
//	delete:      | 'D' | table's number | old values |
//	schema:      | 'S' | table's name | SQL |
//	transaction: | 'E' |
//	value:       | 0: NULL |, | 1 | varint |, | 2 | float64 |, | 3 | text |, | 4 | blob | or | 5: as in the old row |
//
// Numbers are uvarints, and texts and blobs follow their size. Transactions that have shared a commit have an 'E' between them.
package capture

const version = 1

const (
	entryTable  = 'T'
	entryInsert = 'I'
	entryUpdate = 'U'
	entryDelete = 'D'
	entrySchema = 'S'
	entryEnd    = 'E'
)

const (
	tagNull = iota
	tagInteger
	tagReal
	tagText
	tagBlob
	tagUnchanged
)

// Empty is the note of a commit that was captured, and changed nothing that a note shows.
const Empty = "\x01"
