package btree

import "errors"

// ErrUnread is for a schema that is damaged, or has more pages than were to be read.
var ErrUnread = errors.New("the pages of sqlite_schema do not fit together")

// Piece is some of a row of sqlite_schema. Bytes are valid only during its visit.
type Piece struct {
	Rowid int64
	Bytes []byte
	// Left is how many bytes of the row follow.
	Left int
	// Page and At say where it lies.
	Page uint32
	At   int
}

// EachSchemaPiece visits the pieces of each row in order, but those of long rows not together. read may reuse its buffer.
func EachSchemaPiece(read func(number uint32) ([]byte, error), maxPages int, visit func(Piece)) error {
	// A Piece in the queue is a page to read: of the tree, or with Left of an overflow.
	queue, usable := append(make([]Piece, 0, 4), Piece{Page: 1}), 0
	for i := 0; i < len(queue); i++ {
		next := queue[i]
		if len(queue) > maxPages {
			return ErrUnread
		}
		data, err := read(next.Page)
		if err != nil {
			return err
		} else if i == 0 {
			usable = UsableBytes(data)
		}
		if next.Left > 0 {
			next.At, next.Bytes = PointerBytes, data[PointerBytes:min(usable, PointerBytes+next.Left)]
			next.Left -= len(next.Bytes)
			if visit(next); next.Left > 0 {
				queue = append(queue, Piece{Rowid: next.Rowid, Left: next.Left, Page: order.Uint32(data)})
			}
		} else if queue, err = visitTree(next.Page, data[:usable], queue, visit); err != nil {
			return err
		}
	}
	return nil
}

func visitTree(number uint32, data []byte, queue []Piece, visit func(Piece)) ([]Piece, error) {
	p, ok := Open(number, data)
	if !ok {
		return nil, ErrUnread
	} else if p.IsInterior() {
		queue = append(queue, Piece{Page: p.LastChild})
	}
	for i := range p.Cells {
		c, ok := p.Cell(i)
		switch {
		case !ok:
			return nil, ErrUnread
		case p.IsInterior():
			queue = append(queue, Piece{Page: c.Child})
			continue
		case c.Spilled > 0:
			queue = append(queue, Piece{Rowid: c.Rowid, Left: int(c.Spilled), Page: c.Overflow})
		}
		visit(Piece{c.Rowid, c.Local, int(c.Spilled), number, c.Payload})
	}
	return queue, nil
}
