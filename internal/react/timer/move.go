package timer

import (
	"context"
	"time"

	"github.com/coveydb/covey/internal/node"
	"github.com/coveydb/covey/internal/object"
	"github.com/coveydb/covey/internal/protocol"
)

const (
	hasTopic    = "timer.has"
	askTime     = 2 * time.Second
	moveTimeout = time.Minute
)

// moveToMethod gives an object an owner that has a method, if any node does.
func (s *Service) moveToMethod(name, method string) {
	ctx, cancel := context.WithTimeout(context.Background(), moveTimeout)
	defer cancel()
	var able []protocol.NodeID
	for _, reply := range node.AskAll[bool](ctx, s.node, askTime, hasTopic, method) {
		if reply.Answer && reply.TakesObjects() {
			able = append(able, reply.ID)
		}
	}
	if able != nil {
		_, err := s.node.Move(ctx, name, object.Move{Heir: protocol.Rank(name, able)[0]})
		s.node.Failures().Note("move an object to a node that has its method", name, err)
	}
}
