package object

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/cluster/peer"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/cluster/placement"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/tenant/usage"
)

const (
	saveInterval = 5 * time.Second
	saveUsage    = "save the objects' usage"
)

// accountant carries the node's book of usage to other nodes, and to its disk.
type accountant struct {
	*usage.Book
	table *Table

	mu    sync.Mutex
	lines map[protocol.NodeID]*line
}

// line is the way to one node.
type line struct {
	// turn lets one letter be under way, so that whoever has it knows that the earlier ones have arrived.
	turn clock.Slots
	// slowUntil keeps a node that does not answer from holding up one seal after another.
	slowUntil time.Duration
}

// newAccountant waits for the disk.
func newAccountant(t *Table) *accountant {
	a := &accountant{Book: usage.NewBook(), table: t, lines: map[protocol.NodeID]*line{}}
	saved := new(pb.Letter)
	data, err := t.Disk.LoadUsage()
	if err == nil {
		err = saved.UnmarshalVT(data)
	}
	if t.Failures.Note("load the objects' usage", "", err); err != nil {
		return a
	}
	found := usage.LetterOf(saved)
	for _, e := range found.Totals {
		a.Hear(t.Clock.Now(), "", e)
	}
	// What is owed leaves the disk first, or a crash would have it reported again.
	if len(found.Served) > 0 && a.write(usage.Letter{Totals: found.Totals}) == nil {
		a.Return(t.Clock.Now(), "", found.Served, false)
	}
	return a
}

// run saves the book, for the case that every member is killed at once.
func (a *accountant) run() {
	for t := a.table; clock.Sleep(t.ctx, t.Clock, saveInterval); {
		a.Expire(t.Clock.Now())
		a.save(false)
	}
}

func (a *accountant) save(stopping bool) {
	if saved, changed := a.Saved(stopping); changed && a.write(saved) != nil {
		a.Unsaved()
	}
}

func (a *accountant) write(saved usage.Letter) error {
	t := a.table
	// A disk that is failing has been reported once for the whole node.
	if err := t.Disk.Health(); err != nil {
		return err
	}
	data, err := saved.Message(t.Self).MarshalVT()
	if err == nil {
		err = t.Disk.SaveUsage(data)
	}
	t.Failures.Note(saveUsage, "", err)
	return err
}

func (a *accountant) lineTo(id protocol.NodeID) *line {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.lines[id] == nil {
		a.lines[id] = &line{turn: clock.NewSlots(1)}
	}
	return a.lines[id]
}

func (a *accountant) markSlow(id protocol.NodeID) {
	l := a.lineTo(id)
	a.mu.Lock()
	defer a.mu.Unlock()
	l.slowUntil = a.table.Clock.Now() + patience
}

func (a *accountant) slow(id protocol.NodeID) bool {
	l, suspected := a.lineTo(id), a.table.Members.Suspects(id)
	a.mu.Lock()
	defer a.mu.Unlock()
	return suspected || a.table.Clock.Now() < l.slowUntil
}

// postDue starts a letter to each node that has one due and none under way. It never waits.
func (a *accountant) postDue() {
	for _, to := range a.Due() {
		select {
		case <-a.lineTo(to).turn:
			a.table.chore(func() { a.send(to) })
		default:
		}
	}
}

// postAll waits, until ctx ends, for all that is due to arrive.
func (a *accountant) postAll(ctx context.Context) {
	nodes := a.table.Members.Nodes()
	clock.Each(a.table.Clock, len(nodes), nodes, func(n placement.Node) {
		if n.ID == a.table.Self || !a.slow(n.ID) {
			a.post(ctx, n.ID)
		}
	})
}

// post waits, until ctx ends, for all that is due to a node to arrive.
func (a *accountant) post(ctx context.Context, to protocol.NodeID) {
	c, sent := a.table.Clock, make(chan struct{})
	if c.Wait(ctx, a.lineTo(to).turn) != nil {
		return
	}
	// To give up on a letter would lose what is in it.
	c.Go(func() {
		defer close(sent)
		a.send(to)
	})
	_ = c.Wait(ctx, sent)
}

// send waits for one letter's answer, and then gives up the turn. Reads that may have been counted are not offered again.
func (a *accountant) send(to protocol.NodeID) {
	t := a.table
	defer a.lineTo(to).turn.Free()
	letter := a.Take(to)
	if len(letter.Served)+len(letter.Totals) == 0 {
		return
	}
	refused, err := a.deliver(to, letter)
	if errors.Is(err, peer.ErrNotSent) {
		a.Return(t.Clock.Now(), to, letter.Served, t.Members.Has(to))
	} else if err == nil {
		a.Return(t.Clock.Now(), to, refused, false)
	}
}

func (a *accountant) deliver(to protocol.NodeID, letter usage.Letter) (refused []usage.Entry, err error) {
	t := a.table
	switch {
	case to == t.Self:
		return t.TakeLetter(to, letter), nil
	case t.Members.Suspects(to):
		return nil, peer.ErrNotSent
	}
	ctx, cancel := t.Clock.WithTimeout(t.ctx, patience)
	defer cancel()
	order := &pb.Control{Kind: pb.Control_KIND_LETTER, Letter: letter.Message(t.Self)}
	answer, err := t.Peers.Request(ctx, to, peer.CallLane, &pb.Message{Body: &pb.Message_Control{Control: order}})
	switch {
	case err != nil:
		return nil, err
	case answer.GetControlled().GetFailure() != nil:
		// The first release counts nothing.
		return letter.Served, nil
	}
	err = json.Unmarshal(answer.GetControlled().GetJson(), &refused)
	return refused, err
}

// TakeLetter takes a node's letter, and returns the reads in it that are not for this node to count.
func (t *Table) TakeLetter(from protocol.NodeID, letter usage.Letter) (refused []usage.Entry) {
	for _, e := range letter.Totals {
		t.accountant.Hear(t.Clock.Now(), from, e)
	}
	for _, e := range letter.Served {
		taken := false
		if o := t.find(e.Object); o != nil {
			o.handle(func() { taken = o.residency != nil && o.residency.addServed(e) })
			o.Release()
		}
		if !taken {
			refused = append(refused, e)
		}
	}
	return refused
}

// ToldUsage returns the last total that this node has heard from an owner of the object.
func (t *Table) ToldUsage(name string) usage.Entry { return t.accountant.Total(name) }
