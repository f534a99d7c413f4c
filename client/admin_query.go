package client

import (
	"context"
	"net/http"
)

// QueryAllOptions adjusts [Admin.QueryAll].
type QueryAllOptions struct {
	// Args are the statement's, as for [Object.Query].
	Args []any
	// Then is run on a table `results` of all rows, and only its rows are returned. If an
	// object has failed it is not run, unless Partial is set.
	Then    string
	Partial bool
	// Write lets the SQL write, and be several statements. It is one transaction on each object.
	Write bool
	// Key makes a write safe to repeat for IDEMPOTENCY_KEY_HOURS: an object that has had it gives the same answer again.
	Key string
	// Progress and Failed, unless nil, are called from QueryAll and [Table.Next].
	Progress func(done, total int)
	Failed   func(ObjectFailure)
}

// QueryAll runs SQL on every object whose name begins with prefix. The first column, "object", has the
// name. A read wakes no object. If one fails, the others go on, and [Table.Err] is [CodeIncomplete] at the end.
func (a Admin) QueryAll(ctx context.Context, prefix, sql string, options QueryAllOptions) (*Table, error) {
	body, err := sqlBody(sql, options.Args)
	if err != nil {
		return nil, err
	}
	body["then"], body["partial"], body["write"], body["key"] = options.Then, options.Partial, options.Write, options.Key
	request := underPrefix(http.MethodPost, prefix, "/sql")
	request.json, request.harmless = body, !options.Write
	return a.table(ctx, request, tableWatch{options.Progress, options.Failed})
}
