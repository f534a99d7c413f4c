package cli

import (
	"bytes"
	"strings"
	"testing"

	"github.com/coveydb/covey/internal/api/auth"
)

func runTokenCommand(args ...string) (string, error) {
	var out bytes.Buffer
	cmd := newTokenCommand()
	cmd.SetArgs(args)
	cmd.SetOut(&out)
	cmd.SetErr(&out)
	err := cmd.Execute()
	return strings.TrimSpace(out.String()), err
}

func TestTokenFromEachKeyOfARotation(t *testing.T) {
	t.Chdir(t.TempDir())
	var tokens []string
	for _, key := range []string{defaultTokenKeyFile, "next.key"} {
		if _, err := runTokenCommand("keygen", "--key", key); err != nil {
			t.Fatal(err)
		}
		token, err := runTokenCommand("--key", key, "--prefix", "acme-", "--read-only", "--expires", "30d")
		if err != nil {
			t.Fatal(err)
		}
		tokens = append(tokens, token)
	}
	verifier, err := auth.Load(defaultTokenPublicKeyFile)
	if err != nil {
		t.Fatal(err)
	}
	for _, token := range tokens {
		grant, _ := verifier.Verify(token)
		if readOnly, err := grant.Object("acme-1"); err != nil || !readOnly {
			t.Errorf("read-only %v, %v", readOnly, err)
		}
	}

	for args, want := range map[string]string{
		"keygen": "exists", "--read-only": "required", "--all --admin": "exactly one", "--all --expires 0d": "--expires",
		"--all --key none": "keygen", "--all --key token.pub": "private key", "--object a/b": "object name",
	} {
		if _, err := runTokenCommand(strings.Fields(args)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}
