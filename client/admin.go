package client

import (
	"context"
	"iter"
	"net/http"
	"net/url"
	"strconv"
)

// CodeExists means that a create, an import or a fork was given a name that is taken.
const CodeExists = "ALREADY_EXISTS"

// listPage is how many names Objects asks for at once.
const listPage = 1000

// Admin looks at a cluster and manages its objects. It needs an admin token, if
// the cluster asks for tokens. One that manages a prefix can create, fork,
// restore, export and delete within it.
//
// A call tries each node once, and goes on to the next only if it is known not
// to have run. One that changes something and gets no answer fails with
// [CodeOutcomeUnknown].
type Admin struct{ client *Client }

// Admin returns the client's administrative side. It makes no call.
func (c *Client) Admin() Admin { return Admin{c} }

// NodesOptions adjusts [Admin.Nodes].
type NodesOptions struct {
	// Load asks each node for its health and load, which takes up to a second.
	Load bool
}

// Nodes lists the live nodes, by name.
func (a Admin) Nodes(ctx context.Context, options NodesOptions) ([]NodeInfo, error) {
	status, err := a.Status(ctx, options)
	return status.Nodes, err
}

// Status is Nodes, with what else is known of the cluster.
func (a Admin) Status(ctx context.Context, options NodesOptions) (ClusterStatus, error) {
	answer := ClusterStatus{FormatLevel: 1} // the first release does not say
	query := url.Values{"load": {strconv.FormatBool(options.Load)}}
	err := a.call(ctx, adminRequest{method: http.MethodGet, path: "/nodes", query: query}, &answer)
	return answer, err
}

// Objects yields the names that begin with prefix, in order, a page at a time.
// An error ends the sequence.
func (a Admin) Objects(ctx context.Context, prefix string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		query := url.Values{"prefix": {prefix}, "limit": {strconv.Itoa(listPage)}}
		for {
			var page struct {
				Objects []struct{ Name string }
				Next    string
			}
			if err := a.call(ctx, adminRequest{method: http.MethodGet, path: "/objects", query: query}, &page); err != nil {
				yield("", err)
				return
			}
			for _, object := range page.Objects {
				if !yield(object.Name, nil) {
					return
				}
			}
			if page.Next == "" {
				return
			}
			query.Set("after", page.Next)
		}
	}
}

// Inspect describes an object without waking it.
func (a Admin) Inspect(ctx context.Context, name string) (info ObjectInfo, err error) {
	err = a.call(ctx, about(http.MethodGet, name, ""), &info)
	return info, err
}

// HistoryOptions adjusts [Admin.History].
type HistoryOptions struct {
	// Limit is the most records to list. Zero means 100.
	Limit int
	// Verify also checks the records past the limit, and lists those that fail.
	Verify bool
}

// History returns the records of an object's takeovers. A record that fails its
// check is no error: see [History.Failed].
func (a Admin) History(ctx context.Context, name string, options HistoryOptions) (history History, err error) {
	request := about(http.MethodGet, name, "/history")
	request.query.Set("verify", strconv.FormatBool(options.Verify))
	if options.Limit != 0 {
		request.query.Set("limit", strconv.Itoa(options.Limit))
	}
	err = a.call(ctx, request, &history)
	return history, err
}
