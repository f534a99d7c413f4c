package server

import (
	"context"

	"github.com/coveydb/covey/internal/api/admin"
	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/many/catalog"
	"github.com/coveydb/covey/internal/many/migrate"
	"github.com/coveydb/covey/internal/many/query"
)

// startMany has the node take its part in migrations, and in SQL on many objects.
func (s *Server) startMany(objects *catalog.Catalog) admin.Many {
	many := admin.Many{Migrate: migrate.New(s.schemas, s.node, s.visitor), Cards: cardsIn(objects), Query: query.New(s.node, s.visitor)}
	s.background(many.Migrate.Run)
	return many
}

func cardsIn(objects *catalog.Catalog) migrate.Cards {
	return func(ctx context.Context, prefix string) (map[string]*archive.Migration, error) {
		entries, err := objects.Entries(ctx, prefix)
		cards := make(map[string]*archive.Migration, len(entries))
		for _, e := range entries {
			if cards[e.Name] = e.Migration; !e.Known() {
				cards[e.Name] = &archive.Migration{Error: "its manifest is " + string(e.State)}
			}
		}
		return cards, err
	}
}
