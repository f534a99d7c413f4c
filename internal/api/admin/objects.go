package admin

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/maintain/rescue"
	"github.com/coveydb/covey/internal/node"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
)

const (
	usualPage = 100
	maxPage   = 1000

	detailTimeout = 3 * time.Second
)

type listed struct {
	Name string `json:"name"`
}

type listing struct {
	Objects []listed `json:"objects"`
	// Next is the next page's "after", or nil on the last page.
	Next *string `json:"next"`
}

func (h *handler) list(_ http.ResponseWriter, r *http.Request) (any, error) {
	q := readQuery(r)
	prefix, after, limit := q.partialName("prefix"), q.partialName("after"), q.limit(usualPage, maxPage)
	if err := q.done(); err != nil {
		return nil, err
	}
	names, more, err := h.Cluster.Archive().Names(r.Context(), prefix, after, limit)
	if err != nil {
		return nil, unread(err)
	}
	page := listing{Objects: make([]listed, len(names))}
	for i, name := range names {
		page.Objects[i].Name = name
	}
	if more {
		page.Next = &names[len(names)-1]
	}
	return page, nil
}

func (h *handler) inspect(_ http.ResponseWriter, r *http.Request, name string) (any, error) {
	if err := readQuery(r).done(); err != nil {
		return nil, err
	}
	status, err := h.Cluster.Inspect(r.Context(), name)
	if err != nil && !call.HasCode(err, call.CodeNotFound) {
		return nil, unread(err)
	}
	// Damage in the bucket must not hide who owns the object.
	ctx, cancel := context.WithTimeout(r.Context(), detailTimeout)
	defer cancel()
	var restorable *client.TimeRange
	if from, to, err := h.History.Range(ctx, name); err == nil {
		restorable = &client.TimeRange{From: from, To: to}
	}
	switch {
	case err != nil && restorable != nil:
		return nil, call.Fail(call.CodeNotFound, "%s was deleted; a restore can bring it back as it was from %s to %s",
			name, restorable.From.Format(time.RFC3339Nano), restorable.To.Format(time.RFC3339Nano))
	case err != nil:
		return nil, err
	}
	info := h.describe(status)
	info.Restorable, info.Settings = restorable, h.Policy.Settings(name)
	if before := h.Policy.IssuedBefore(name); before != 0 {
		info.TokensRevokedBefore = time.Unix(before, 0).UTC()
	}
	info.Usage = client.Usage{
		Calls: status.Usage.Calls, RowsWritten: status.Usage.RowsWritten, PagesRead: status.Usage.PagesRead, RunSeconds: status.Usage.Run.Seconds(),
	}
	h.measure(ctx, status, &info)
	info.Calls = h.scheduledCalls(ctx, status)
	return info, nil
}

// measure gives info the object's size.
func (h *handler) measure(ctx context.Context, status node.ObjectStatus, info *client.ObjectInfo) {
	if p := status.Progress; p != nil && p.Pages != nil {
		info.SizeBytes = uint64(*p.Pages) * wal.PageSize
	} else {
		info.SizeBytes = h.Cluster.Archive().Size(ctx, status.Manifest)
	}
	if status.Progress == nil {
		h.countPacks(ctx, status.Manifest, info)
	}
}

// countPacks describes an object with no owner as a recovery would find it. If the
// packs cannot be read in time, it leaves the manifest's figures.
func (h *handler) countPacks(ctx context.Context, m *archive.Manifest, info *client.ObjectInfo) {
	tail, err := h.Cluster.Archive().Packs.Tail(ctx, m.Name, m.Manifest)
	if err != nil {
		return
	}
	if last, head := tail.Last(), position(tail.Lineage().Head()); last.End > 0 {
		info.Position, info.Released, info.Generation = head, head, head.Generation
		info.Bucket = client.BucketCopy{Position: head, LastCommit: last.Time.UTC()}
		info.SizeBytes = uint64(last.Pages) * wal.PageSize
	}
}

func (h *handler) describe(status node.ObjectStatus) client.ObjectInfo {
	m := status.Manifest
	head, released, stored := m.Position(), m.Position(), m.Position()
	lastCommit, migration := m.Image.LastCommit(), m.Card.Migration
	if p := status.Progress; p != nil {
		head, released, stored = p.Head, p.Watermark, p.Bucket
		migration = cmp.Or(p.Migration, migration)
		if m.Position().Before(stored) && p.PackedCommit.After(lastCommit) {
			lastCommit = p.PackedCommit
		}
	}
	info := client.ObjectInfo{
		Name: m.Name, Epoch: uint64(head.Epoch), Generation: uint64(head.Generation), Sealed: m.Sealed, LastOperation: m.Operation,
		Set: []string{}, Members: h.members(status), Quorum: m.Set.Quorum,
		Position: position(head), Released: position(released), Loss: rescue.LastLoss(m),
		Bucket: client.BucketCopy{Position: position(stored), LagBytes: lag(head, stored), LastCommit: lastCommit.UTC()},
	}
	info.Created, info.Parent, info.Expires = m.Created().UTC(), m.Card.Parent, m.Card.Expires
	if migration != nil {
		info.Migration = &client.ObjectMigration{Name: migration.Name, Error: migration.Error}
	}
	if status.Owner != "" {
		info.Owner = new(h.Cluster.NodeName(status.Owner))
	}
	for _, member := range info.Members {
		info.Set = append(info.Set, member.Name)
	}
	return info
}

func (h *handler) members(status node.ObjectStatus) []client.Member {
	live, members := h.Cluster.Nodes(), []client.Member{}
	member := func(id protocol.NodeID) client.Member {
		m := client.Member{Name: h.Cluster.NodeName(id), ID: string(id), Role: "replica"}
		m.Live = slices.ContainsFunc(live, func(n node.NodeStatus) bool { return n.ID == id && n.Reachable })
		if id == status.Owner {
			m.Role = "owner"
		}
		return m
	}
	if status.Progress == nil {
		for _, id := range status.Manifest.Set.Members {
			members = append(members, member(id))
		}
		return members
	}
	for _, reported := range status.Progress.Members {
		m := member(reported.ID)
		m.Position, m.LagBytes = new(position(reported.Position)), lag(status.Progress.Head, reported.Position)
		members = append(members, m)
	}
	return members
}

func position(p protocol.Position) client.Position {
	return client.Position{Epoch: uint64(p.Epoch), Generation: uint64(p.Generation), Length: p.Length}
}

func lag(head, p protocol.Position) uint64 { return head.Length - min(head.Length, p.Length) }
