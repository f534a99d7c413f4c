package engine_test

import (
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/engine/enginetest"
)

const benchTable = "CREATE TABLE t(id INTEGER PRIMARY KEY, v TEXT);"

var benchInsert = []*call.Op{execute("INSERT INTO t(v) VALUES (?)", strings.Repeat("x", 100))}

func (o *object) mustRun(r *call.Request) {
	if response, err := o.call(r); err != nil || response.GetResults()[0].GetFailure() != nil {
		o.t.Error(response, err)
	}
}

func BenchmarkLoneInsert(b *testing.B) {
	o := newObject(b, benchTable)
	b.ReportAllocs()
	for b.Loop() {
		o.mustRun(&call.Request{Ops: benchInsert, Close: true})
	}
}

func BenchmarkKeyedInsertsFrom64(b *testing.B) {
	o := newObject(b, benchTable)
	var key atomic.Int64
	b.SetParallelism(max(1, 64/runtime.GOMAXPROCS(0)))
	b.ReportAllocs()
	b.ResetTimer()
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			o.mustRun(&call.Request{Ops: benchInsert, Close: true, IdempotencyKey: fmt.Sprintf("%024x", key.Add(1))})
		}
	})
	b.ReportMetric(float64(b.N)/float64(o.host.Commits()), "calls/commit")
}

func BenchmarkPointRead(b *testing.B) {
	o := newObject(b, benchTable+"INSERT INTO t SELECT value, hex(randomblob(50)) FROM generate_series(1, 10000)")
	r := &call.Request{Ops: []*call.Op{execute("SELECT v FROM t WHERE id = ?", 0)}, Close: true}
	id := r.Ops[0].Statement.Args[0]
	b.ReportAllocs()
	for b.Loop() {
		id.Integer = (id.Integer+7919)%10000 + 1
		o.mustRun(r)
	}
}

func BenchmarkNewObjectAndFirstRow(b *testing.B) {
	e := newObject(b, "").engine
	b.ReportAllocs()
	for b.Loop() {
		o := &object{t: b, db: e.Open("new", enginetest.NewHost())}
		o.mustRun(&call.Request{Ops: append([]*call.Op{execute(benchTable)}, benchInsert...), Close: true})
		o.db.Close()
	}
}
