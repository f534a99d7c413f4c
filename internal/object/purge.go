package object

import (
	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/protocol"
)

// noticePurge acts on a purge that m shows, of which no word may come. held is the epoch of the node's copy.
func (o *Object) noticePurge(m *archive.Manifest, held protocol.Epoch) {
	if m.Purged != 0 && held < m.LastDeletion {
		o.Purger.Notice(o.name, m.LastDeletion)
	}
}

// erase is the purger's Erase. The files go as their last holders do.
func (t *Table) erase(name string, before protocol.Epoch) (done bool) {
	o, err := t.visit(name)
	if err != nil {
		return false
	}
	defer o.Release()
	defer o.contain(nil)
	if o.awaitCopy(o.ctx) != nil {
		return false
	}
	o.handle(func() {
		o.closeReaders(func(rd *reader) bool { return rd.epoch < before })
		// With no fence, the node has never held a byte of it.
		if done = o.copy.Member().Fence == 0; done {
			return
		}
		// The manifest has this fence. Without it, a late flight or lay could bring the bytes back.
		o.copy.Promise(before)
		if o.residency != nil {
			o.residency.checkCopy()
		}
		held := o.copy.Member().Lineage
		if done = held.Empty() || held.Head().Epoch >= before || o.forget(protocol.Position{Epoch: before}, false); done {
			o.Disk.Wipe()
		}
	})
	return done
}
