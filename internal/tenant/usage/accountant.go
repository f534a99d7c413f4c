package usage

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/coveydb/covey/internal/background"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/cluster/membership"
	"github.com/coveydb/covey/internal/cluster/peer"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/cluster/placement"
	"github.com/coveydb/covey/internal/protocol"
)

const saveInterval = 5 * time.Second

// Disk is a store.Store.
type Disk interface {
	Health() error
	// These wait.
	LoadUsage() ([]byte, error)
	SaveUsage([]byte) error
}

// Options are what an Accountant needs of its node.
type Options struct {
	Self     protocol.NodeID
	Clock    clock.Clock
	Disk     Disk
	Members  *membership.Members
	Peers    peer.Requester
	Failures *background.Failures
	// Patience is how long a node has to answer.
	Patience time.Duration
	// Credit adds a replica's reads to an object that this node owns, or reports that they are for another owner.
	Credit func(Entry) (taken bool)
	// Start runs work that the node waits for when it stops.
	Start func(work func())
}

// Accountant carries a node's book to other nodes, and to its disk.
type Accountant struct {
	*Book
	Options
	ctx context.Context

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

// NewAccountant waits while it reads the saved book. It works until ctx ends.
func NewAccountant(ctx context.Context, options Options) *Accountant {
	a := &Accountant{Book: NewBook(), Options: options, ctx: ctx, lines: map[protocol.NodeID]*line{}}
	saved := new(pb.Letter)
	data, err := a.Disk.LoadUsage()
	if err == nil {
		err = saved.UnmarshalVT(data)
	}
	if a.Failures.Note("load the objects' usage", "", err); err != nil {
		return a
	}
	found := LetterOf(saved)
	for _, e := range found.Totals {
		a.Hear(a.Clock.Now(), "", e)
	}
	// What is owed leaves the disk first, or a crash would have it reported again.
	if len(found.Served) > 0 && a.write(Letter{Totals: found.Totals}) == nil {
		a.Return(a.Clock.Now(), "", found.Served, false)
	}
	return a
}

// Run keeps saving the book, for the case that every member is killed at once.
func (a *Accountant) Run() {
	for clock.Sleep(a.ctx, a.Clock, saveInterval) {
		a.Expire(a.Clock.Now())
		a.save(false)
	}
}

// Close saves the book, once no more can be entered in it.
func (a *Accountant) Close() { a.save(true) }

func (a *Accountant) save(stopping bool) {
	if saved, changed := a.Saved(stopping); changed && a.write(saved) != nil {
		a.Unsaved()
	}
}

func (a *Accountant) write(saved Letter) error {
	// A disk that is failing has been reported once for the whole node.
	if err := a.Disk.Health(); err != nil {
		return err
	}
	data, err := saved.Message(a.Self).MarshalVT()
	if err == nil {
		err = a.Disk.SaveUsage(data)
	}
	a.Failures.Note("save the objects' usage", "", err)
	return err
}

func (a *Accountant) lineTo(id protocol.NodeID) *line {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.lines[id] == nil {
		a.lines[id] = &line{turn: clock.NewSlots(1)}
	}
	return a.lines[id]
}

// MarkSlow notes that a node has not answered in time.
func (a *Accountant) MarkSlow(id protocol.NodeID) {
	l := a.lineTo(id)
	a.mu.Lock()
	defer a.mu.Unlock()
	l.slowUntil = a.Clock.Now() + a.Patience
}

// Slow reports whether a node is not worth waiting for.
func (a *Accountant) Slow(id protocol.NodeID) bool {
	l, suspected := a.lineTo(id), a.Members.Suspects(id)
	a.mu.Lock()
	defer a.mu.Unlock()
	return suspected || a.Clock.Now() < l.slowUntil
}

// PostDue starts a letter to each node that has one due and none under way. It never waits.
func (a *Accountant) PostDue() {
	for _, to := range a.Due() {
		select {
		case <-a.lineTo(to).turn:
			a.Start(func() { a.send(to) })
		default:
		}
	}
}

// PostAll waits, until ctx ends, for all that is due to arrive.
func (a *Accountant) PostAll(ctx context.Context) {
	nodes := a.Members.Nodes()
	clock.Each(a.Clock, len(nodes), nodes, func(n placement.Node) {
		if n.ID == a.Self || !a.Slow(n.ID) {
			a.Post(ctx, n.ID)
		}
	})
}

// Post waits, until ctx ends, for all that is due to a node to arrive.
func (a *Accountant) Post(ctx context.Context, to protocol.NodeID) {
	if a.Clock.Wait(ctx, a.lineTo(to).turn) != nil {
		return
	}
	// To give up on a letter would lose what is in it.
	sent := make(chan struct{})
	a.Clock.Go(func() {
		defer close(sent)
		a.send(to)
	})
	_ = a.Clock.Wait(ctx, sent)
}

// send waits for one letter's answer, and then gives up the turn. Reads that may have been counted are not offered again.
func (a *Accountant) send(to protocol.NodeID) {
	defer a.lineTo(to).turn.Free()
	letter := a.Take(to)
	if len(letter.Served)+len(letter.Totals) == 0 {
		return
	}
	refused, err := a.deliver(to, letter)
	if errors.Is(err, peer.ErrNotSent) {
		a.Return(a.Clock.Now(), to, letter.Served, a.Members.Has(to))
	} else if err == nil {
		a.Return(a.Clock.Now(), to, refused, false)
	}
}

func (a *Accountant) deliver(to protocol.NodeID, letter Letter) (refused []Entry, err error) {
	switch {
	case to == a.Self:
		return a.Receive(to, letter), nil
	case a.Members.Suspects(to):
		return nil, peer.ErrNotSent
	}
	ctx, cancel := a.Clock.WithTimeout(a.ctx, a.Patience)
	defer cancel()
	order := &pb.Control{Kind: pb.Control_KIND_LETTER, Letter: letter.Message(a.Self)}
	answer, err := a.Peers.Request(ctx, to, peer.CallLane, &pb.Message{Body: &pb.Message_Control{Control: order}})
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

// Receive takes a node's letter, and returns the reads in it that are not for this node to count.
func (a *Accountant) Receive(from protocol.NodeID, letter Letter) (refused []Entry) {
	for _, e := range letter.Totals {
		a.Hear(a.Clock.Now(), from, e)
	}
	for _, e := range letter.Served {
		if !a.Credit(e) {
			refused = append(refused, e)
		}
	}
	return refused
}
