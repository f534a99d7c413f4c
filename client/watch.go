package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"math/rand/v2"
	"net/http"

	"github.com/coveydb/covey/internal/call"
)

// Watch yields a query's result now, and again whenever it changes. A slow loop is given the latest, and skips those between.
// It goes on at another node if one fails. An error, which is also the context's, is the last thing yielded.
func (o *Object) Watch(ctx context.Context, query string, args ...any) iter.Seq2[*Rows, error] {
	return func(yield func(*Rows, error) bool) {
		body, err := sqlBody(query, args)
		if err != nil {
			yield(nil, err)
			return
		}
		request := o.route(http.MethodPost, "/watch")
		request.json = body
		var last []byte
		take := func(sent serverEvent) error {
			// Each node begins with the result as it is.
			if sent.data == nil || bytes.Equal(sent.data, last) {
				return nil
			}
			last = sent.data
			rows, err := plainRows(ctx, sent.data)
			if err == nil && !yield(rows, nil) {
				return errStopped
			}
			return err
		}
		// Not the owner first, as for a call: one object's watchers could take all of its connections.
		err = o.client.keepStreaming(ctx, rand.IntN(len(o.client.nodes)), func() adminRequest { return request }, func(stream io.Reader) error {
			if err := readEvents(stream, take); err != nil {
				return err
			}
			return streamCut(io.EOF)
		})
		if !errors.Is(err, errStopped) {
			yield(nil, err)
		}
	}
}

func plainRows(ctx context.Context, text []byte) (*Rows, error) {
	var result tableLine
	if err := json.Unmarshal(text, &result); err != nil {
		return nil, unreadableEvent(err)
	}
	rows := &Rows{ctx: ctx}
	for _, name := range result.Columns {
		rows.columns = append(rows.columns, &call.Column{Name: name})
	}
	for _, row := range result.Rows {
		for _, value := range row {
			rows.values = append(rows.values, value.get())
		}
	}
	return rows, nil
}
