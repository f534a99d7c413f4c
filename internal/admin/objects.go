package admin

import (
	"net/http"
	"slices"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/node"
	"github.com/coveydb/covey/internal/protocol"
)

const (
	usualPage = 100
	maxPage   = 1000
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
		return nil, err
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
	if err != nil {
		return nil, err
	}
	return h.describe(status), nil
}

func (h *handler) describe(status node.ObjectStatus) client.ObjectInfo {
	m := status.Manifest
	head, released, stored := m.Position(), m.Position(), m.Position()
	if p := status.Progress; p != nil {
		head, released, stored = p.Head, p.Watermark, p.Bucket
	}
	info := client.ObjectInfo{
		Name: m.Name, Epoch: uint64(head.Epoch), Generation: uint64(head.Generation), Sealed: m.Sealed,
		Set: []string{}, Members: h.members(status), Quorum: m.Set.Quorum,
		Position: position(head), Released: position(released), SizeBytes: m.Image.BaseBytes(), Loss: loss(m),
		Bucket: client.BucketCopy{Position: position(stored), LagBytes: lag(head, stored), LastCommit: m.Image.LastCommit().UTC()},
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

func loss(m *archive.Manifest) *client.Loss {
	if m.Loss == nil {
		return nil
	}
	l := &client.Loss{Epoch: uint64(m.Loss.Epoch), Time: m.Loss.Time.UTC(), From: position(m.Loss.From)}
	if m.Lineage.Base().Length == m.Loss.From.Length {
		l.LastCommit = m.Image.Since.UTC()
	}
	for _, segment := range m.Image.Segments {
		if segment.To == m.Loss.From.Length {
			l.LastCommit = segment.Last.UTC()
		}
	}
	return l
}

func (h *handler) recover(_ http.ResponseWriter, r *http.Request, name string) (any, error) {
	var body struct {
		AcceptLoss bool `json:"accept_loss"`
	}
	if err := readBody(r, &body); err != nil {
		return nil, err
	}
	if !body.AcceptLoss {
		return nil, badRequest(`recovery may lose acknowledged writes: to go ahead, send {"accept_loss": true}`)
	}
	before, err := h.existing(r.Context(), name)
	if err == nil {
		err = h.Cluster.Recover(r.Context(), name)
	}
	if err != nil {
		return nil, err
	}
	after, err := h.Cluster.Inspect(r.Context(), name)
	if err != nil {
		return nil, err
	}
	info := h.describe(after)
	if info.Loss != nil && info.Loss.Epoch <= uint64(before.Epoch) {
		info.Loss = nil
	}
	return map[string]any{"name": name, "epoch": info.Epoch, "owner": info.Owner, "loss": info.Loss}, nil
}
