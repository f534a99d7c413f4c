package nodetest

import (
	"context"
	"fmt"
	"strings"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/node"
)

// Request makes a request of one op for each statement, which leaves its stream open.
func Request(object string, statements ...string) *call.Request {
	request := &call.Request{Object: object, SeesAutocommit: true}
	for _, sql := range statements {
		request.Ops = append(request.Ops, &call.Op{Kind: call.Op_KIND_EXECUTE, Statement: &call.Statement{Sql: []byte(sql)}})
	}
	return request
}

// Send runs a request, and returns the first failure in its response as an error.
func (n *Node) Send(ctx context.Context, request *call.Request) (*call.Response, error) {
	response, err := n.Call(ctx, request, nil)
	for _, result := range response.GetResults() {
		if failure := result.GetFailure(); failure != nil {
			return response, failure
		}
	}
	return response, err
}

// Try runs statements on a stream of their own.
func (n *Node) Try(object string, statements ...string) (*call.Response, error) {
	request := Request(object, statements...)
	request.Close = true
	return n.Send(n.cluster.t.Context(), request)
}

// Exec is Try that fails the test on an error.
func (n *Node) Exec(object string, statements ...string) *call.Response {
	n.cluster.t.Helper()
	response, err := n.Try(object, statements...)
	if err != nil {
		n.cluster.t.Fatalf("%.80q on %s through %s: %v", statements, object, n.Name, err)
	}
	return response
}

// Query returns a statement's values as Text does.
func (n *Node) Query(object, sql string) string {
	n.cluster.t.Helper()
	return Text(n.Exec(object, sql))
}

// Want fails the test unless Query gives want.
func (n *Node) Want(object, sql, want string) {
	n.cluster.t.Helper()
	if got := n.Query(object, sql); got != want {
		n.cluster.t.Fatalf("%s on %s through %s gave %q, want %q", sql, object, n.Name, got, want)
	}
}

// Text joins the values of a response's last result with spaces.
func Text(response *call.Response) string {
	var words []string
	results := response.GetResults()
	for _, v := range results[len(results)-1].GetRows().GetValues() {
		switch v.GetType() {
		case call.Value_TYPE_NULL:
			words = append(words, "NULL")
		case call.Value_TYPE_INTEGER:
			words = append(words, fmt.Sprint(v.GetInteger()))
		case call.Value_TYPE_REAL:
			words = append(words, fmt.Sprint(v.GetReal()))
		default:
			words = append(words, string(v.GetBytes()))
		}
	}
	return strings.Join(words, " ")
}

// Status inspects an object through any running node.
func (c *Cluster) Status(object string) node.ObjectStatus {
	c.t.Helper()
	status, err := c.Running()[0].Inspect(c.t.Context(), object)
	c.check(err)
	return status
}

// Owner returns the running node that owns an object, or nil.
func (c *Cluster) Owner(object string) *Node {
	c.t.Helper()
	owner := c.Status(object).Owner
	for _, n := range c.Running() {
		if n.ID() == owner {
			return n
		}
	}
	return nil
}

// AwaitReplicated waits until an object's set has the given size, and every member holds all of it.
func (c *Cluster) AwaitReplicated(object string, members int) {
	c.t.Helper()
	c.Eventually(fmt.Sprintf("%d members hold all of %s", members, object), func() bool {
		progress := c.Status(object).Progress
		if progress == nil || len(progress.Members) != members {
			return false
		}
		for _, member := range progress.Members {
			if member.Position != progress.Head {
				return false
			}
		}
		return true
	})
}
