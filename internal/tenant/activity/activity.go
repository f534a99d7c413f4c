// Package activity shows an operator what a cluster's objects are doing.
package activity

import "github.com/coveydb/covey/internal/node"

// Service asks every node, and answers the others for this one.
type Service struct{ node *node.Node }

// New returns the service of a node.
func New(n *node.Node) *Service { return &Service{n} }
