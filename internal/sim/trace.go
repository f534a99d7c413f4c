package sim

import (
	"fmt"
	"strings"

	"github.com/coveydb/covey/internal/protocol"
)

func (w *world) logf(format string, args ...any) {
	if w.trace != nil {
		fmt.Fprintf(w.trace, "%10.6f  %s\n", w.now.Seconds(), fmt.Sprintf(format, args...))
	}
}

// tracing guards the logging on hot paths, whose arguments would be allocated for nothing.
func (t *tenant) tracing() bool { return t.w.trace != nil }

func (t *tenant) logf(format string, args ...any) {
	if t.tracing() {
		t.w.logf("%s %s  %s", t.node.id, t.object.name, fmt.Sprintf(format, args...))
	}
}

// logStep describes one step of a machine: the event, and under it the effects.
func (t *tenant) logStep(role string, event any, effects []protocol.Effect) {
	if !t.tracing() {
		return
	}
	t.logf("%s <- %s", role, describe(event))
	for _, effect := range effects {
		t.logf("    -> %s", describe(effect))
	}
}

func describe(v any) string {
	switch v := v.(type) {
	case string:
		return v
	case protocol.ManifestRead:
		return "ManifestRead " + describe(v.Manifest)
	case protocol.Swap:
		return "Swap " + describe(v.Manifest)
	case protocol.Shipped:
		return "Shipped " + v.Manifest.Position().String()
	case protocol.Activated:
		return fmt.Sprintf("Activated at %v from %v", v.Start.At, v.Start.From)
	case protocol.Manifest:
		return fmt.Sprintf("{fence %d, %v..%v, set %v w=%d, sealed %t, loss %t, by %s}",
			v.Fence, v.Lineage.Base(), v.Position(), v.Set.Members, v.Set.Quorum, v.Sealed, v.LossAccepted, v.Writer)
	case protocol.Answered:
		a := v.Answer
		return fmt.Sprintf("Answered by %s for epoch %d: fence %d, %v..%v, abstains %t",
			a.Node, a.Epoch, a.Fence, a.Lineage.Base(), a.Lineage.Head(), a.Abstains)
	default:
		return strings.TrimPrefix(fmt.Sprintf("%T%+v", v, v), "protocol.")
	}
}
