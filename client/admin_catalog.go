package client

import (
	"context"
	"net/http"
)

// Catalog runs one statement that reads the table objects, which has a row for each object and may lag
// by seconds. It wakes none of them. The first query on a node waits while that reads every manifest.
func (a Admin) Catalog(ctx context.Context, sql string, args ...any) (*Table, error) {
	body, err := sqlBody(sql, args)
	if err != nil {
		return nil, err
	}
	return a.table(ctx, adminRequest{method: http.MethodPost, path: "/catalog", json: body, harmless: true}, tableWatch{})
}
