package pack

import (
	"context"
	"errors"
	"fmt"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/protocol"
)

// Notify changes a node's notice, so that it reads its manifests again (P5). nonce is random.
func (s *Store) Notify(ctx context.Context, node protocol.NodeID, nonce uint64) error {
	_, err := s.shelf(node).notices.join(ctx, nonce)
	return err
}

func (s *Store) rewriteNotice(ctx context.Context, node protocol.NodeID, nonce uint64) error {
	revision, err := s.notice(ctx, node)
	if err != nil {
		return err
	}
	_, err = s.bucket.Swap(ctx, noticePrefix+string(node), fmt.Appendf(nil, `{"version":%d,"nonce":%d}`, version, nonce), revision)
	if errors.Is(err, bucket.ErrConflict) {
		// Another claimant may have changed it since the read, which does as well.
		if now, readErr := s.notice(ctx, node); readErr == nil && now != revision {
			return nil
		}
	}
	return err
}

// notice returns the revision of a node's notice. Only a change matters, not the content.
func (s *Store) notice(ctx context.Context, node protocol.NodeID) (bucket.Revision, error) {
	_, revision, err := s.bucket.Get(ctx, noticePrefix+string(node))
	if errors.Is(err, bucket.ErrNotFound) {
		return "", nil
	}
	return revision, err
}
