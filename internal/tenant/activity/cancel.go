package activity

import (
	"context"
	"fmt"
	"regexp"
	"strconv"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/node"
	"github.com/coveydb/covey/internal/protocol"
)

// An id begins with its node's, so that a cancel depends on no other node.
var idPattern = regexp.MustCompile(`^([0-9a-f]{8})-([0-9a-f]{16})$`)

func formatID(node protocol.NodeID, activity uint64) string {
	return fmt.Sprintf("%s-%016x", node.Short(), activity)
}

// Cancel ends the call or the stream that has an id, and rolls back its transaction.
func (s *Service) Cancel(ctx context.Context, id string) error {
	parts := idPattern.FindStringSubmatch(id)
	if parts == nil {
		return call.Fail(call.CodeBadRequest, "%.40q is not the id of a query, which looks like 1a2b3c4d-0123456789abcdef", id)
	}
	activity, _ := strconv.ParseUint(parts[2], 16, 64)
	for _, n := range s.node.Nodes() {
		if n.ID.Short() != parts[1] {
			continue
		}
		found := node.AskOne[bool](ctx, s.node, n, patience, topicCancel, activity)
		if found.Err != nil {
			return call.Fail(call.CodeOutcomeUnknown, "node %s has the query, and did not answer: %v", n.Name, found.Err)
		}
		if found.Answer {
			return nil
		}
	}
	return call.Fail(call.CodeNotFound, "there is no query %s: it may have ended already", id)
}

func (s *Service) localCancel(_ context.Context, activity uint64) (found bool, _ error) {
	return s.node.Engine().Cancel(activity), nil
}
