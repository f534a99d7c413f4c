package wal

import (
	"context"
	"io"

	"github.com/coveydb/covey/internal/protocol"
)

// Log is the part of a Source that holds WAL.
type Log interface {
	Lineage() protocol.Lineage
	WriteWAL(ctx context.Context, w io.Writer, from, to uint64) error
}

// Join returns first, with its WAL continued by that of rest, unless that is nil. Only
// WAL beyond first's end is read from rest.
func Join(first Source, rest Log) Source {
	if rest == nil {
		return first
	}
	return joined{first, rest}
}

type joined struct {
	Source
	rest Log
}

func (j joined) Lineage() protocol.Lineage {
	l, _, _ := j.Source.Lineage().Graft(j.rest.Lineage())
	return l
}

func (j joined) WriteWAL(ctx context.Context, w io.Writer, from, to uint64) error {
	seam := min(max(j.Source.Lineage().Length, from), to)
	if from < seam {
		if err := j.Source.WriteWAL(ctx, w, from, seam); err != nil {
			return err
		}
	}
	if seam == to {
		return nil
	}
	return j.rest.WriteWAL(ctx, w, seam, to)
}
