package cli

import (
	"fmt"
	"io"
	"time"

	"github.com/coveydb/covey/client"
)

func printOperations(w io.Writer, found client.Operations) {
	if len(found.Operations) == 0 {
		return
	}
	t := newTable(w)
	t.row("TIME", "OPERATION", "TO UNDO IT")
	for _, o := range found.Operations {
		what, undo := o.Kind, "-"
		if o.Parent != "" {
			what += " of " + o.Parent
		} else if !o.RestoredTo.IsZero() {
			what += " to " + timeText(o.RestoredTo)
		}
		if !o.UndoAt.IsZero() {
			undo = "covey restore " + found.Name + " --at " + o.UndoAt.Format(time.RFC3339Nano)
		}
		t.row(timeText(o.Time), what, undo)
	}
	t.Flush()
	if found.More {
		fmt.Fprintln(w, "There are older operations: see --limit.")
	}
	fmt.Fprintln(w)
}
