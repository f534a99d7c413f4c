package client_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/api/mux"
	"github.com/coveydb/covey/internal/api/mux/muxtest"
	"github.com/coveydb/covey/internal/call"
)

// answerAtOnce leaves only the cost of the driver and its server to measure.
func answerAtOnce(_ context.Context, request *call.Request, emit call.Emit) (*call.Response, error) {
	response := &call.Response{ServedBy: "n"}
	if !request.Close {
		response.Stream = new(call.Stream)
	}
	if emit == nil {
		response.Results = []*call.Result{{Rows: &call.Rows{Affected: 1}}}
		return response, nil
	}
	_ = emit(&call.Entry{Kind: call.Entry_KIND_BEGIN, Rows: &call.Rows{Columns: []*call.Column{{Name: "body"}}}})
	_ = emit(&call.Entry{Kind: call.Entry_KIND_ROWS, Rows: &call.Rows{Values: []*call.Value{{Type: call.Value_TYPE_TEXT, Bytes: make([]byte, 100)}}}})
	return response, emit(&call.Entry{Kind: call.Entry_KIND_END})
}

func BenchmarkCall(b *testing.B) {
	node := muxtest.Start(b, mux.Options{Caller: muxtest.CallerFunc(answerAtOnce), Name: "n"})
	c := must(client.New(client.Config{URLs: []string{node.URL}}))
	defer c.Close()
	ctx, o, body := context.Background(), c.Object("a"), string(make([]byte, 100))
	db := o.DB()
	const insert, query = "INSERT INTO t (body) VALUES (?)", "SELECT body FROM t WHERE id = ?"
	for _, kind := range []struct {
		name string
		call func() error
	}{
		{"exec", func() error { return errOf(o.Exec(ctx, insert, body)) }},
		{"query", func() error { return o.QueryRow(ctx, query, 1000).Scan(new(string)) }},
		{"sql-exec", func() error { return errOf(db.ExecContext(ctx, insert, body)) }},
		{"sql-query", func() error { return db.QueryRowContext(ctx, query, 1000).Scan(new(string)) }},
	} {
		for _, callers := range []int{1, 64} {
			b.Run(fmt.Sprint(kind.name, "/", callers), func(b *testing.B) {
				b.ReportAllocs()
				writes := node.Writes()
				var wg sync.WaitGroup
				for first := range callers {
					wg.Go(func() {
						for i := first; i < b.N; i += callers {
							if err := kind.call(); err != nil {
								b.Error(err)
								return
							}
						}
					})
				}
				wg.Wait()
				b.ReportMetric(float64(node.Writes()-writes)/float64(b.N), "node-writes/op")
			})
		}
	}
}
