package archive

import (
	"testing"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/format"
)

func TestA1_ManifestHasUsageOnlyFromLevel2(t *testing.T) {
	w, total := newWorld(t), call.Usage{Calls: 1, RowsWritten: 2, PagesRead: 3, Run: 4}
	o := w.own("a")
	o.writer.Count(total)
	if o.write(1, 1); w.manifest("a").Usage != (call.Usage{}) {
		t.Fatalf("at level 1 the manifest has %+v", w.manifest("a").Usage)
	}
	w.level.Raise(format.Packed)
	if o.seal(); w.manifest("a").Usage != total {
		t.Fatalf("at level 2 the manifest has %+v", w.manifest("a").Usage)
	}
	if w.remove("a", true); w.manifest("a").Usage != (call.Usage{}) {
		t.Fatalf("a purge leaves %+v", w.manifest("a").Usage)
	}
}
