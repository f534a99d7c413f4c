package engine

import (
	"sync/atomic"
	"time"
)

const (
	// The statements of an object start in a lane if they use this much on average, and it has neighbours.
	heavyStatement = time.Millisecond
	// While the lanes are busy, so do those of an object that has not yet run so many.
	provenStatements = 8
)

// pace is what an object's statements have been like. An update that is lost does no harm.
type pace struct {
	// average is a moving one of their processor time, or zero while none is suspected of using much.
	average    atomic.Int64
	statements atomic.Int32
}

// note takes a statement's time, and what was measured of its processor time.
func (p *pace) note(ran, used time.Duration) {
	const suspicion = int64(heavyStatement / 8)
	if p.statements.Load() < provenStatements {
		p.statements.Add(1)
	}
	last := p.average.Load()
	next := last + (int64(min(used, timeSlice))-last)/8
	if ran > heavyStatement {
		next = max(next, 2*suspicion)
	} else if next < suspicion {
		next = 0
	}
	if next != last {
		p.average.Store(next)
	}
}

// noteSlow is for a statement that is still running.
func (p *pace) noteSlow() { p.average.Store(max(p.average.Load(), int64(2*heavyStatement))) }

func (p *pace) suspect() bool { return p.average.Load() > 0 }
func (p *pace) heavy() bool   { return p.average.Load() > int64(heavyStatement) }

// mayBeHeavy reports whether the node has long work, and the object's is not known to be short.
// Hundreds of objects that each began outside the lanes would hold up the short calls for seconds.
func (db *DB) mayBeHeavy() bool {
	return (db.pace.heavy() || db.pace.statements.Load() < provenStatements) && db.engine.lanes.Busy()
}
