package client

import (
	"context"
	"net/http"
	"time"
)

// QueryAt runs one statement that reads an object, even a deleted one, as a restore to a time would leave it. It changes nothing.
func (a Admin) QueryAt(ctx context.Context, name string, at time.Time, sql string, args ...any) (*Table, error) {
	body, err := sqlBody(sql, args)
	if err != nil {
		return nil, err
	}
	body["at"] = stamp(at)
	request := about(http.MethodPost, name, "/sql")
	request.json, request.harmless = body, true
	return a.table(ctx, request, tableWatch{})
}
