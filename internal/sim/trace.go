package sim

import (
	"fmt"
	"log/slog"
	"strings"

	"github.com/coveydb/covey/internal/protocol"
)

func (w *world) logf(format string, args ...any) {
	if w.trace != nil {
		fmt.Fprintf(w.trace, "%10.6f  %s\n", w.now.Seconds(), fmt.Sprintf(format, args...))
	}
}

func (p *process) logf(format string, args ...any) {
	if p.w.trace != nil && !p.dead {
		p.w.logf("%s  %s", p.id, fmt.Sprintf(format, args...))
	}
}

// tracingLog puts the node's own log into the trace.
func (p *process) tracingLog() *slog.Logger {
	return slog.New(slog.NewTextHandler(p, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}}))
}

func (p *process) Write(line []byte) (int, error) {
	p.logf("%s", strings.TrimSpace(string(line)))
	return len(line), nil
}

func describe(m protocol.Manifest) string {
	return fmt.Sprintf("{fence %d, %v..%v, set %v w=%d, sealed %t, loss %t, by %s, packs of %q}",
		m.Fence, m.Lineage.Base(), m.Position(), m.Set.Members, m.Set.Quorum, m.Sealed, m.LossAccepted, m.Writer, m.Packer)
}
