package pki

import (
	"crypto/tls"
	"log/slog"
	"path/filepath"
	"testing"

	"github.com/coveydb/covey/internal/background"
)

func TestAFailedReloadIsCountedAndKeepsTheCertificate(t *testing.T) {
	gone, last, counted := filepath.Join(t.TempDir(), "gone"), new(tls.Certificate), 0
	p := &Pair{certFile: gone, keyFile: gone, current: last}
	p.ReportTo(background.NewFailures(slog.New(slog.DiscardHandler), func() { counted++ }))
	if p.Current() != last || counted != 1 {
		t.Errorf("%d failures were counted", counted)
	}
}
