package server

import (
	"testing"

	"github.com/coveydb/covey/client"
)

func TestASessionGoesOnAfterItsObjectIsDeleted(t *testing.T) {
	c := must(client.New(client.Config{URLs: []string{start(t).URL()}}))
	defer c.Close()
	s := c.Object("a").Session()
	must(s.Exec(t.Context(), "CREATE TABLE t (x); CREATE TEMP TABLE mine (x)"))
	check(t, c.Admin().Delete(t.Context(), "a", client.DeleteOptions{}))
	for _, want := range []string{client.CodeNotFound, ""} {
		if _, err := s.Exec(t.Context(), "CREATE TABLE t (x)"); client.ErrorCode(err) != want {
			t.Fatalf("got %v, want the code %q", err, want)
		}
	}
}
