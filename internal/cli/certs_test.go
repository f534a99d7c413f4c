package cli

import (
	"io"
	"path/filepath"
	"slices"
	"testing"

	"github.com/coveydb/covey/internal/cluster/pki"
)

func TestARenewedCertificateKeepsItsNames(t *testing.T) {
	dir := t.TempDir()
	for _, args := range [][]string{{"10.0.0.1,db.example.com"}, {"--renew", "10.0.0.1"}, {"--renew", "10.0.0.1,db2.example.com"}} {
		command := certsCommand()
		command.SetArgs(append(args, "--dir", dir))
		command.SetOut(io.Discard)
		if err := command.Execute(); err != nil {
			t.Fatal(err)
		}
	}
	got := slices.Sorted(slices.Values(pki.HostsOf(filepath.Join(dir, "10.0.0.1"))))
	if want := []string{"10.0.0.1", "127.0.0.1", "::1", "db.example.com", "db2.example.com", "localhost"}; !slices.Equal(got, want) {
		t.Errorf("it is for %v, want %v", got, want)
	}
}
