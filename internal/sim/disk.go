package sim

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/coveydb/covey/internal/object"
	"github.com/coveydb/covey/internal/protocol"
)

var (
	errDisk        = errors.New("the disk failed")
	errDiskStalled = errors.New("the disk has stalled")
)

// disk is one process's object.Disk: copies in memory, and a journal that makes them durable.
type disk struct {
	p        *process
	copies   []*diskCopy
	unsynced []record
	syncing  bool
	// pending has, oldest first, when each operation began that has not returned.
	pending []*time.Duration
}

// record is an entry of the journal: a new state of one copy, or something that
// waits for the entries before it.
type record struct {
	copy  *diskCopy
	state state
	then  func()
}

func newDisk(p *process) *disk {
	d := &disk{p: p}
	for _, db := range p.w.databases {
		d.copies = append(d.copies, &diskCopy{disk: d, db: db, state: p.durable[db.index], changed: p.w.now})
	}
	return d
}

// operate has done happen once the disk has served one operation.
func (d *disk) operate(usual time.Duration, slow float64, done func()) {
	w, began := d.p.w, new(d.p.w.now)
	d.pending = append(d.pending, began)
	d.p.diskTrouble.delay(w, func() {
		d.p.after(w.latency(usual, slow), func() {
			d.pending = slices.DeleteFunc(d.pending, func(other *time.Duration) bool { return other == began })
			done()
		})
	})
}

// await waits for one operation. As with a real disk, nothing can interrupt that.
func (d *disk) await(usual time.Duration, slow float64) {
	done := make(chan struct{})
	d.operate(usual, slow, func() { close(done) })
	_ = d.p.Wait(context.Background(), done)
}

// read is an operation that the page cache mostly serves at once.
func (d *disk) read(context.Context) error {
	if w := d.p.w; w.now < d.p.diskTrouble.until || w.chance(0.3) {
		d.await(time.Millisecond, w.weather.slowDisk/4)
	}
	return nil
}

func (d *disk) Health() error {
	if len(d.pending) > 0 && d.p.w.now-*d.pending[0] > diskStallTime {
		return errDiskStalled
	}
	return nil
}

func (*disk) Sign(string, protocol.Answer) []byte { return nil }

func (*disk) ResetFence(string, protocol.Epoch) error { return errors.ErrUnsupported }

func (*disk) Wipe() {}

func (d *disk) LoadUsage() ([]byte, error) { return d.p.usage, nil }

func (d *disk) SaveUsage(book []byte) error {
	if !d.p.dead {
		d.p.usage = book
	}
	return nil
}

func (d *disk) Copy(name string) (object.Copy, error) {
	return d.copies[d.p.w.database(name).index], d.read(context.Background())
}

func (d *disk) Names() (names []string, err error) {
	for _, c := range d.copies {
		if !c.state.Lineage.Empty() {
			names = append(names, c.db.name)
		}
	}
	return names, nil
}

func (d *disk) AfterSync(then func()) {
	switch {
	case d.p.dead:
	case len(d.unsynced) == 0:
		then()
	default:
		d.unsynced = append(d.unsynced, record{then: then})
	}
}

func (d *disk) journal(c *diskCopy) {
	if !d.p.dead {
		d.unsynced = append(d.unsynced, record{copy: c, state: c.state})
		d.sync()
	}
}

// sync starts an fsync, which covers only what was written before it began.
func (d *disk) sync() {
	if d.syncing || len(d.unsynced) == 0 {
		return
	}
	d.syncing = true
	covered := len(d.unsynced)
	d.operate(2*time.Millisecond, d.p.w.weather.slowDisk, func() {
		for covered < len(d.unsynced) && d.unsynced[covered].then != nil {
			covered++
		}
		synced := d.unsynced[:covered]
		d.unsynced, d.syncing = d.unsynced[covered:], false
		d.persist(synced)
		for _, r := range synced {
			if r.then != nil {
				r.then()
			}
		}
		d.sync()
	})
}

func (d *disk) persist(records []record) {
	for _, r := range records {
		if r.copy == nil {
			continue
		}
		if d.p.durable[r.copy.db.index] = r.state; !r.state.Damaged {
			d.p.madeDurable[r.copy.db.index] = r.state
		}
	}
}

// losePower keeps some prefix of what was not synced.
func (d *disk) losePower() {
	kept := d.p.w.rng.IntN(len(d.unsynced) + 1)
	d.p.logf("crashes, keeping %d of %d unsynced records", kept, len(d.unsynced))
	d.p.reachIf(kept < len(d.unsynced), unsyncedLost)
	d.persist(d.unsynced[:kept])
}
