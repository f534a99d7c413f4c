package activity

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/engine"
)

func names(objects []client.ObjectLoad) (all []string) {
	for _, o := range objects {
		all = append(all, o.Name)
	}
	return all
}

func TestRatesComeFromTwoReadingsOfOneOpening(t *testing.T) {
	before := []engine.Load{
		{Object: "steady", Opening: 1, Usage: call.Usage{Calls: 100, RowsWritten: 10, PagesRead: 1000, Run: time.Second}},
		{Object: "reopened", Opening: 2, Usage: call.Usage{Calls: 5000}},
		{Object: "idle", Opening: 3, Usage: call.Usage{Calls: 9}},
		{Object: "between", Opening: 4, Usage: call.Usage{Run: time.Minute}},
	}
	after := []engine.Load{
		{Object: "steady", Opening: 1, Usage: call.Usage{Calls: 120, RowsWritten: 16, PagesRead: 1400, Run: 2 * time.Second}, Calls: 2, Sessions: 1, MemoryBytes: 100},
		{Object: "steady", Opening: 6, Usage: call.Usage{Calls: 2}, MemoryBytes: 10},
		{Object: "reopened", Opening: 5, Usage: call.Usage{Calls: 8}},
		{Object: "idle", Opening: 3, Usage: call.Usage{Calls: 9}, MemoryBytes: 1000},
		{Object: "between", Opening: 4, Calls: 1},
	}
	top := compare(before, after, 2*time.Second, "n1", TopQuestion{Sort: "calls", Limit: 10})
	want := []client.ObjectLoad{
		{Name: "steady", Nodes: []string{"n1"}, Workload: client.Workload{
			CallsPerSec: 11, RowsWrittenPerSec: 3, PagesReadPerSec: 200, RunSecondsPerSec: 0.5, RunningCalls: 2, OpenTransactions: 1, MemoryBytes: 110,
		}},
		{Name: "reopened", Nodes: []string{"n1"}, Workload: client.Workload{CallsPerSec: 4}},
		{Name: "between", Nodes: []string{"n1"}, Workload: client.Workload{RunningCalls: 1}},
	}
	if !reflect.DeepEqual(top.Objects, want) {
		t.Errorf("got %+v\nwant %+v", top.Objects, want)
	}
	top = compare(before, after, 2*time.Second, "n1", TopQuestion{Sort: "memory", Limit: 1})
	if fmt.Sprint(names(top.Objects)) != "[idle]" || top.Total.MemoryBytes != 1110 || top.Total.CallsPerSec != 15 {
		t.Errorf("by memory: %+v", top)
	}
}

func TestEachSortHasItsOwnFigure(t *testing.T) {
	loads := []engine.Load{
		{Object: "run", Usage: call.Usage{Run: 1}}, {Object: "calls", Usage: call.Usage{Calls: 1}},
		{Object: "rows", Usage: call.Usage{RowsWritten: 1}}, {Object: "pages", Usage: call.Usage{PagesRead: 1}},
		{Object: "running", Calls: 1}, {Object: "transactions", Sessions: 1}, {Object: "memory", MemoryBytes: 1},
	}
	for _, sort := range Sorts() {
		if got := names(compare(nil, loads, time.Second, "n1", TopQuestion{Sort: sort, Limit: 1}).Objects); len(got) != 1 || got[0] != sort {
			t.Errorf("by %s: %v", sort, got)
		}
	}
}

func BenchmarkCompare20000BusyObjects(b *testing.B) {
	before, after := make([]engine.Load, 20_000), make([]engine.Load, 20_000)
	for i := range before {
		before[i] = engine.Load{Object: fmt.Sprint("tenant-", i), Opening: uint64(i)}
		after[i] = before[i]
		after[i].Usage = call.Usage{Calls: 1, Run: time.Duration(i)}
	}
	for b.Loop() {
		if top := compare(before, after, time.Second, "n1", TopQuestion{Sort: "run", Limit: 220}); len(top.Objects) != 220 {
			b.Fatal(len(top.Objects))
		}
	}
}
