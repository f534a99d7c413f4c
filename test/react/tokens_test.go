package react_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coveydb/covey/client"
)

func TestTokensApplyAsForSQL(test *testing.T) {
	test.Parallel()
	keys := test.TempDir()
	token := func(args ...string) string {
		command := exec.Command(shared.Binary, append([]string{"token"}, args...)...)
		command.Dir, command.Env = keys, []string{withoutMethods}
		return strings.TrimSpace(string(must(command.Output())))
	}
	token("keygen")
	s := startSite(token("--admin"), "COVEY_AUTH_KEYS="+filepath.Join(keys, "token.pub"))
	test.Cleanup(s.close)
	t := s.tenants(test)
	t.accounts("a")
	name := t.prefix + "a"
	holding := func(token string) *client.Client {
		c := must(client.New(client.Config{URLs: []string{t.Nodes[1].URL}, Token: token}))
		t.Cleanup(func() { c.Close() })
		return c
	}

	for _, c := range []struct{ token, want string }{
		{"", "[UNAUTHORIZED UNAUTHORIZED UNAUTHORIZED UNAUTHORIZED UNAUTHORIZED UNAUTHORIZED]"},
		{token("--object", "other"), "[FORBIDDEN FORBIDDEN FORBIDDEN FORBIDDEN FORBIDDEN FORBIDDEN]"},
		{token("--object", name, "--read-only"), "[  FORBIDDEN FORBIDDEN FORBIDDEN FORBIDDEN]"},
		{token("--prefix", t.prefix), "[    FORBIDDEN FORBIDDEN]"},
	} {
		var codes []string
		holder, note := holding(c.token), func(err error) { codes = append(codes, client.ErrorCode(err)) }
		o := holder.Object(name)
		note(firstError(o.Changes(t.ctx, client.ChangesOptions{})))
		note(firstError(o.Watch(t.ctx, "SELECT * FROM account")))
		note(o.Call(t.ctx, "deposit", 1, nil))
		// It only schedules.
		note(o.Call(t.ctx, "pay", payment{To: name}, nil))
		note(firstError(holder.Admin().Changes(t.ctx, t.prefix, client.PrefixChangesOptions{})))
		_, err := holder.Admin().Calls(t.ctx, name, client.CallsOptions{})
		note(err)
		t.equal(codes, c.want)
	}

	revoked := token("--object", name)
	results := 0
	for _, err := range holding(revoked).Object(name).Watch(t.ctx, "SELECT * FROM account") {
		if results++; results > 1 {
			t.equal(client.ErrorCode(err), client.CodeUnauthorized)
			break
		}
		_, err = t.admin.RevokeToken(t.ctx, revoked)
		t.check(err)
		t.exec("a", "UPDATE account SET cents = 0")
	}
}

func firstError[T any](stream func(func(T, error) bool)) (first error) {
	stream(func(_ T, err error) bool {
		first = err
		return false
	})
	return first
}
