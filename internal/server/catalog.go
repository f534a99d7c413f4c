package server

import "github.com/coveydb/covey/internal/many/catalog"

// startCatalog costs nothing until the catalog of some node is used. Call it once.
func (s *Server) startCatalog() *catalog.Catalog {
	c := catalog.New(s.node, s.policy)
	s.closers = append(s.closers, c.Close)
	return c
}
