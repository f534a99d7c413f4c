package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/storage/wal"
)

const (
	vectorDims, vectorBytes          = 384, 4 * vectorDims
	scanRows, insertRows, searchRows = 20_000, 1000, 100_000
	vectorQueries, neighbours        = 50, 10
	// Each number of a vector is its centre's, which is normal, and normal noise of this size.
	centres, clusterNoise = 100, 0.5

	vectorTable  = "CREATE TABLE t (id INTEGER PRIMARY KEY, e F32_BLOB(384))"
	vectorIndex  = "CREATE INDEX near ON t (libsql_vector_idx(e))"
	vectorInsert = "INSERT INTO t VALUES (?, ?)"
	vectorScan   = "SELECT id FROM t ORDER BY vector_distance_cos(e, ?) LIMIT 10"
	vectorSearch = "SELECT id FROM vector_top_k('near', ?, 10)"
	usedPages    = "SELECT page_count - freelist_count FROM pragma_page_count, pragma_freelist_count"
)

// embeddings are the queries, and then the rows.
type embeddings [][]byte

func newEmbeddings() (all embeddings) {
	random, middles := rand.New(rand.NewPCG(1, 0)), make([]float64, centres*vectorDims)
	for i := range middles {
		middles[i] = random.NormFloat64()
	}
	for range vectorQueries + searchRows {
		blob := make([]byte, 0, vectorBytes)
		for _, x := range middles[random.IntN(centres)*vectorDims:][:vectorDims] {
			blob = binary.LittleEndian.AppendUint32(blob, math.Float32bits(float32(x+clusterNoise*random.NormFloat64())))
		}
		all = append(all, blob)
	}
	return all
}

// asked is what the queries gave.
type asked struct {
	Times   []time.Duration
	Answers [][]int64
}

func (a asked) recall(truth asked) float64 {
	found := 0
	for i, ids := range a.Answers {
		for _, id := range ids {
			if slices.Contains(truth.Answers[i], id) {
				found++
			}
		}
	}
	return float64(found) / (vectorQueries * neighbours)
}

// vectorFigures are one system's. All but Scan are for insertRows.
type vectorFigures struct {
	Scan, Search asked
	Inserts      time.Duration
	IndexPages   int
}

// vectors compares Covey, on three nodes and through the driver, with libSQL on a local file.
func (b *bench) vectors(ctx context.Context) error {
	all := newEmbeddings()
	theirs, err := b.vectorsOnLibSQL(ctx, all[:vectorQueries+scanRows])
	if err != nil {
		return fmt.Errorf("libSQL: %w", err)
	}
	c, err := b.startCovey(ctx, 3)
	if err != nil {
		return err
	}
	defer c.close()
	v := &coveyVectors{covey: c, all: all}
	var ours vectorFigures
	v.fill(ctx, "scan", scanRows, vectorTable)
	ours.Scan = v.ask(ctx, vectorScan)
	ours.Inserts = v.fill(ctx, "small", insertRows, vectorTable, vectorIndex)
	ours.Search = v.ask(ctx, vectorSearch)
	smallTruth := v.ask(ctx, vectorScan)
	ours.IndexPages = v.dropIndex(ctx)
	v.fill(ctx, "large", searchRows, vectorTable, vectorIndex)
	large, largeTruth := v.ask(ctx, vectorSearch), v.ask(ctx, vectorScan)
	if v.err != nil {
		return v.err
	} else if agreed := ours.Scan.recall(theirs.Scan); agreed < 0.99 {
		return fmt.Errorf("the scans agree on only %.3f of the rows", agreed)
	}
	fmt.Printf("| %d dimensions | Covey | libSQL |\n| --- | ---: | ---: |\n", vectorDims)
	row := func(what string, cell func(vectorFigures) string) {
		fmt.Printf("| %s | %s | %s |\n", what, cell(ours), cell(theirs))
	}
	search := func(a, truth asked) string {
		return fmt.Sprintf("%s, recall %.3f", ms(median(a.Times)), a.recall(truth))
	}
	row("A scan of 20,000", func(f vectorFigures) string { return ms(median(f.Scan.Times)) })
	row("1,000 inserts with an index", func(f vectorFigures) string { return secondsOrMs(f.Inserts) })
	row("That index, over the vectors' size", func(f vectorFigures) string {
		return fmt.Sprintf("%.3f", float64(f.IndexPages*wal.PageSize)/(insertRows*vectorBytes))
	})
	row("Top 10 of 1,000", func(f vectorFigures) string { return search(f.Search, smallTruth) })
	fmt.Printf("| Top 10 of 100,000 | %s | |\n| A scan of 100,000 | %s | |\n", search(large, largeTruth), ms(median(largeTruth.Times)))
	return nil
}

func (b *bench) vectorsOnLibSQL(ctx context.Context, some embeddings) (figures vectorFigures, err error) {
	path := filepath.Join(b.dir, "vectors")
	if err := os.WriteFile(path, bytes.Join(some, nil), 0o600); err != nil {
		return figures, err
	}
	plan, err := json.Marshal(map[string]any{
		"vectors": path, "database": path + ".db", "vectorBytes": vectorBytes, "queries": vectorQueries, "scanRows": scanRows, "insertRows": insertRows,
		"table": vectorTable, "index": vectorIndex, "insert": vectorInsert, "scan": vectorScan, "search": vectorSearch, "usedPages": usedPages,
	})
	if err != nil {
		return figures, err
	}
	command := exec.CommandContext(ctx, "sh", "-c", `test/clients/install >&2 && node test/clients/measure-libsql.mjs "$0"`, string(plan))
	command.Stderr = os.Stderr
	printed, err := command.Output()
	if err == nil {
		err = json.Unmarshal(printed, &figures)
	}
	return figures, err
}

// coveyVectors works on the object that it filled last, and does nothing after an error.
type coveyVectors struct {
	*covey
	all    embeddings
	object *client.Object
	err    error
}

func (v *coveyVectors) run(ctx context.Context, statements ...client.Statement) (results []client.Result, took time.Duration) {
	began := time.Now()
	if v.err == nil {
		results, v.err = v.object.Batch(ctx, statements...)
	}
	return results, time.Since(began)
}

// fill inserts in transactions of insertRows.
func (v *coveyVectors) fill(ctx context.Context, name string, rows int, schema ...string) (took time.Duration) {
	v.object = v.driver.Object(name)
	for _, sql := range schema {
		v.run(ctx, client.Statement{SQL: sql})
	}
	inserts := make([]client.Statement, rows)
	for i := range inserts {
		inserts[i] = client.Statement{SQL: vectorInsert, Args: []any{i, v.all[vectorQueries+i]}}
	}
	for some := range slices.Chunk(inserts, insertRows) {
		_, one := v.run(ctx, some...)
		took += one
	}
	if v.err == nil {
		v.err = v.awaitRest(ctx)
	}
	return took
}

// awaitRest waits until the nodes have shipped and folded what was written, and use under a tenth of a core.
func (v *coveyVectors) awaitRest(ctx context.Context) error {
	var before cpuTime
	for ; ctx.Err() == nil; clock.Sleep(ctx, clock.Real, time.Second) {
		now, err := readCPU(v.processes())
		if err != nil || before.servers > 0 && now.since(before).servers < time.Second/10 {
			return err
		}
		before = now
	}
	return ctx.Err()
}

func (v *coveyVectors) ask(ctx context.Context, sql string) (a asked) {
	for i := 0; v.err == nil && i < vectorQueries; i++ {
		var result client.Result
		began := time.Now()
		result, v.err = v.object.Exec(ctx, sql, v.all[i])
		a.Times, a.Answers = append(a.Times, time.Since(began)), append(a.Answers, nil)
		for _, row := range result.Rows {
			a.Answers[i] = append(a.Answers[i], row[0].(int64))
		}
	}
	return a
}

// dropIndex returns the pages that this frees.
func (v *coveyVectors) dropIndex(ctx context.Context) int {
	results, _ := v.run(ctx, client.Statement{SQL: usedPages}, client.Statement{SQL: "DROP INDEX near"}, client.Statement{SQL: usedPages})
	if v.err != nil {
		return 0
	}
	return int(results[0].Rows[0][0].(int64) - results[2].Rows[0][0].(int64))
}
