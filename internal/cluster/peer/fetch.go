package peer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
)

const (
	fetchPieceBytes = 1 << 20
	hashBytes       = len(wal.Hash{})
)

func (s *service) Fetch(stream pb.Peer_FetchServer) error {
	if _, err := sender(stream.Context(), s.network.Self); err != nil {
		return err
	}
	request, err := stream.Recv()
	if err != nil {
		return err
	}
	snapshot, err := s.network.handler.Snapshot(stream.Context(), request.GetObject())
	if err != nil {
		return err
	}
	defer snapshot.Release()
	base := snapshot.Base()
	header := &pb.FetchResponse{Lineage: pb.NewLineage(snapshot.Lineage()), Pages: base.Pages}
	for _, hash := range base.Chunks {
		header.ChunkHashes = append(header.ChunkHashes, hash[:]...)
	}
	for response := header; ; response = new(pb.FetchResponse) {
		if err := stream.Send(response); err != nil {
			return err
		}
		if request, err = stream.Recv(); err != nil {
			return err
		}
		if err := serveRange(stream.Context(), snapshot, len(base.Chunks), request, pieceWriter{stream}); err != nil {
			return err
		}
	}
}

func serveRange(ctx context.Context, snapshot wal.Source, chunks int, request *pb.FetchRequest, w io.Writer) error {
	if request.Chunk == nil {
		l, from, to := snapshot.Lineage(), request.GetFrom(), request.GetTo()
		if from < l.Base().Length || to < from || to > l.Length {
			return fmt.Errorf("the copy does not hold WAL bytes %d to %d", from, to)
		}
		return snapshot.WriteWAL(ctx, w, from, to)
	}
	i := int(request.GetChunk())
	if i >= chunks {
		return fmt.Errorf("the copy has no chunk %d", i)
	}
	chunk, err := snapshot.ReadChunk(ctx, i)
	if err == nil {
		_, err = w.Write(chunk)
	}
	return err
}

type pieceWriter struct{ stream pb.Peer_FetchServer }

func (w pieceWriter) Write(p []byte) (int, error) {
	for piece := range slices.Chunk(p, fetchPieceBytes) {
		if err := w.stream.Send(&pb.FetchResponse{Data: piece}); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// Copy is a snapshot of another node's copy of an object. It is a wal.Source
// whose reader checks what arrives.
type Copy struct {
	lineage protocol.Lineage
	base    wal.Base
	close   context.CancelFunc

	mu     sync.Mutex
	stream pb.Peer_FetchClient
}

// Fetch opens a node's copy of an object. Reads fail once the node is suspected.
func (n *Network) Fetch(ctx context.Context, from protocol.NodeID, object string) (wal.Snapshot, error) {
	r := n.remote(from)
	if r == nil || n.suspects(r) {
		return nil, ErrNotSent
	}
	ctx, cancel := context.WithCancel(addressed(ctx, n.Self, from))
	go n.cancelOnSuspicion(ctx, r, cancel)
	c := &Copy{close: cancel}
	if err := c.open(ctx, r.client, object); err != nil {
		cancel()
		return nil, fmt.Errorf("open the copy on node %s: %w", from.Short(), err)
	}
	return c, nil
}

func (n *Network) cancelOnSuspicion(ctx context.Context, r *remote, cancel func()) {
	defer cancel()
	for !n.suspects(r) {
		select {
		case <-time.After(n.Silence):
		case <-ctx.Done():
			return
		}
	}
}

func (c *Copy) open(ctx context.Context, client pb.PeerClient, object string) (err error) {
	if c.stream, err = client.Fetch(ctx); err != nil {
		return err
	}
	// If the send fails, the receive says why.
	_ = c.stream.Send(&pb.FetchRequest{Object: object})
	header, err := c.stream.Recv()
	if err != nil {
		return err
	}
	c.lineage, c.base.Pages = header.GetLineage().Value(), header.GetPages()
	chunks := (int(c.base.Pages) + wal.ChunkPages - 1) / wal.ChunkPages
	if c.lineage.Empty() || !c.lineage.Valid() || len(header.GetChunkHashes()) != chunks*hashBytes {
		return errors.New("its description is malformed")
	}
	for hash := range slices.Chunk(header.GetChunkHashes(), hashBytes) {
		c.base.Chunks = append(c.base.Chunks, wal.Hash(hash))
	}
	return nil
}

// Release lets the other node drop the snapshot.
func (c *Copy) Release() { c.close() }

// Lineage implements wal.Source.
func (c *Copy) Lineage() protocol.Lineage { return c.lineage }

// Base implements wal.Source.
func (c *Copy) Base() wal.Base { return c.base }

// ReadChunk implements wal.Source.
func (c *Copy) ReadChunk(_ context.Context, i int) ([]byte, error) {
	var chunk bytes.Buffer
	err := c.read(&pb.FetchRequest{Chunk: new(uint32(i))}, &chunk)
	return chunk.Bytes(), err
}

// WriteWAL implements wal.Source.
func (c *Copy) WriteWAL(_ context.Context, w io.Writer, from, to uint64) error {
	return c.read(&pb.FetchRequest{From: from, To: to}, w)
}

func (c *Copy) read(request *pb.FetchRequest, w io.Writer) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = c.stream.Send(request)
	for {
		response, err := c.stream.Recv()
		if err == nil && len(response.GetData()) == 0 {
			return nil
		}
		if err == nil {
			_, err = w.Write(response.GetData())
		}
		if err != nil {
			// The rest of this range must not be taken for the next.
			c.close()
			return err
		}
	}
}
