package node_test

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/config"
	"github.com/coveydb/covey/internal/node/nodetest"
	"github.com/coveydb/covey/internal/storage/disk"
)

const scan = "SELECT sum(length(hex(body))) / 2 / (1<<20) FROM t"

// coldObject leaves db, of 12 MB, sealed and on no disk. It returns the key of a chunk that only a scan needs.
func coldObject(t *testing.T) (cluster *nodetest.Cluster, middle string) {
	cluster, middle = sealedObject(t)
	wipeAll(cluster)
	return cluster, middle
}

// sealedObject is coldObject with the copies left as they are, and the first node stopped.
func sealedObject(t *testing.T) (cluster *nodetest.Cluster, middle string) {
	cluster, a, _, _ := three(t, func(s *config.Settings) { s.RotateBytes = 1 << 40 })
	a.Exec("db", create, insertMegabytes(12), "CREATE TABLE small (x)")
	cluster.AwaitReplicated("db", 3)
	a.Stop()
	m := cluster.Status("db").Manifest
	if !m.Sealed || m.Lineage.Base() != m.Position() {
		t.Fatalf("a drain has left WAL from %v to %v for the next owner to fetch", m.Lineage.Base(), m.Position())
	}
	return cluster, m.Image.Chunks[5].Key("db")
}

func failReadsOf(cluster *nodetest.Cluster, failing string, fault buckettest.Fault) (tried *atomic.Bool) {
	tried = new(atomic.Bool)
	cluster.Bucket.SetFaults(func(op, key string) buckettest.Fault {
		if op == bucket.OpGet && key == failing {
			tried.Store(true)
			return fault
		}
		return buckettest.Healthy
	})
	return tried
}

func TestQ2_ColdObjectTakesAWriteBeforeItsBaseIsThere(t *testing.T) {
	cluster, middle := coldObject(t)
	a, b := cluster.Nodes[0], cluster.Nodes[1]
	failReadsOf(cluster, middle, buckettest.Freeze)
	a.Exec("db", "INSERT INTO small VALUES ('early')")
	if status := cluster.Status("db"); status.Manifest.Position() != status.Progress.Head {
		t.Errorf("with no replica laid, the bucket has %v of %v", status.Manifest.Position(), status.Progress.Head)
	}

	cluster.Bucket.SetFault(buckettest.Healthy)
	cluster.AwaitReplicated("db", 3)
	// By then the owner has it all too, and nobody needs the bucket.
	cluster.Bucket.SetFault(buckettest.Refuse)
	a.Want("db", scan, "12")
	b.Want("db", "SELECT x FROM small", "early")
	cluster.Bucket.SetFault(buckettest.Healthy)
}

func TestQ3_CallThatNeedsAChunkWhichCannotBeHadChangesNothing(t *testing.T) {
	cluster, middle := coldObject(t)
	a := cluster.Nodes[0]
	failReadsOf(cluster, middle, buckettest.Refuse)
	_, err := a.Try("db", "INSERT INTO small SELECT length(hex(body)) FROM t")
	wantCode(t, err, call.CodeUnavailable, "the bucket did not supply it")
	a.Want("db", "SELECT count(*) FROM small", "0")

	// It restarts with the chunk still missing, and votes all the same.
	a.Exec("db", "INSERT INTO small VALUES (1)")
	a.Crash()
	a.Start()
	a.Want("db", "SELECT count(*) FROM small", "1")
	cluster.Bucket.SetFault(buckettest.Healthy)
	if a.Want("db", scan, "12"); a.Metric("covey_damaged_copies_total") != 0 {
		t.Error("a missing chunk was taken for damage")
	}
}

// chunksDoNotFit is a disk that, while full, takes everything but a chunk.
type chunksDoNotFit struct {
	disk.FS
	full atomic.Bool
}

func (d *chunksDoNotFit) Open(path string, flag int) (disk.File, error) {
	if d.full.Load() && flag&os.O_CREATE != 0 && filepath.Base(filepath.Dir(path)) == "chunks" {
		return nil, &os.PathError{Op: "open", Path: path, Err: syscall.ENOSPC}
	}
	return d.FS.Open(path, flag)
}

func TestQ3_ChunkThatTheDiskRefusesMakesTheCallUnavailable(t *testing.T) {
	cluster, middle := coldObject(t)
	a, fs := cluster.Nodes[0], &chunksDoNotFit{FS: disk.OS}
	a.Stop()
	a.FS = fs
	a.Start()
	failReadsOf(cluster, middle, buckettest.Refuse)
	a.Want("db", "SELECT count(*) FROM small", "0")
	fs.full.Store(true)
	cluster.Bucket.SetFault(buckettest.Healthy)
	_, err := a.Try("db", "INSERT INTO small SELECT length(hex(body)) FROM t")
	wantCode(t, err, call.CodeUnavailable, "its disk did not take it: "+syscall.ENOSPC.Error())
	fs.full.Store(false)
	a.Want("db", scan, "12")
}

func TestQ3_DamagedChunkInTheBucketIsNamedAndSparesTheCopy(t *testing.T) {
	cluster, middle := coldObject(t)
	a := cluster.Nodes[0]
	if err := cluster.Bucket.Delete(t.Context(), middle); err != nil {
		t.Fatal(err)
	}
	_, err := a.Try("db", scan)
	wantCode(t, err, call.CodeDamaged, middle)
	if a.Want("db", "SELECT count(*) FROM small", "0"); a.Metric("covey_damaged_copies_total") != 0 {
		t.Error("the copy was blamed")
	}
}

func TestQ3_ChunkThatIsDamagedInTheBucketComesFromAReplica(t *testing.T) {
	cluster, middle := sealedObject(t)
	a, b := cluster.Nodes[0], cluster.Nodes[1]
	base := cluster.Status("db").Manifest.Lineage.Base()
	cluster.Eventually("a replica has the newest base", func() bool {
		member, _ := heldBy(t, b, "db")
		return member.Lineage.Base() == base
	})
	if err := cluster.Bucket.Delete(t.Context(), middle); err != nil {
		t.Fatal(err)
	}
	a.Wipe()
	a.Start()
	if a.Want("db", scan, "12"); cluster.Owner("db") != a || a.Metric("covey_lazy_chunks_total") == 0 {
		t.Fatal("the story needs an owner with a lazy base")
	}
}

func TestQ2_WaitForChunksUsesNoneOfAStatementsTime(t *testing.T) {
	const limit = 3 * time.Second
	cluster, middle := coldObject(t)
	a := cluster.Nodes[0]
	a.Crash()
	a.Settings.Limits.StatementTime = limit
	a.Start()
	failReadsOf(cluster, middle, buckettest.Freeze)
	a.Want("db", "SELECT count(*) FROM small", "0")
	// Passing the limit is the point, so this is a time and no condition.
	defer time.AfterFunc(limit+time.Second, func() { cluster.Bucket.SetFault(buckettest.Healthy) }).Stop()
	a.Want("db", scan, "12")
}

func TestCallOutwaitsTheGateWhileItsObjectIsStillArriving(t *testing.T) {
	const gate = 300 * time.Millisecond
	cluster, a, _, _ := three(t, nil)
	a.Exec("db", create)
	for range 2 {
		a.Exec("db", insertMegabytes(1))
		flush(t, a, "db")
	}
	a.Stop()
	a.Settings.AckGate = gate
	wipeAll(cluster)
	var staged atomic.Bool
	cluster.Bucket.SetFaults(func(op, key string) buckettest.Fault {
		if op == bucket.OpSwap && strings.HasPrefix(key, "manifests/") {
			staged.Store(true)
			return buckettest.Freeze
		}
		return buckettest.Healthy
	})
	// The call that begins the claim may rightly reach the gate before anything has arrived.
	var waker sync.WaitGroup
	defer waker.Wait()
	waker.Go(func() { _, _ = a.Try("db", count) })
	cluster.Eventually("the object is staged", staged.Load)
	// Passing the gate is the point, so this is a time and no condition.
	defer time.AfterFunc(5*gate, func() { cluster.Bucket.SetFault(buckettest.Healthy) }).Stop()
	if _, err := a.Try("db", count); err != nil && strings.Contains(err.Error(), "had no owner") {
		t.Fatal(err)
	}
}

func TestQ4_GlanceReadsASealedObjectAndLeavesItSealed(t *testing.T) {
	cluster, middle := coldObject(t)
	a, b := cluster.Nodes[0], cluster.Nodes[1]
	glance := func(sql string) string {
		request := nodetest.Request("db", sql)
		request.Close = true
		response, err := b.Glance(t.Context(), request, nil)
		if err != nil {
			t.Fatal(err)
		}
		return nodetest.Text(response)
	}
	before, tried := cluster.Status("db").Manifest.Revision, failReadsOf(cluster, middle, buckettest.Healthy)
	if got := glance("SELECT count(*) FROM small"); got != "0" || tried.Load() {
		t.Errorf("got %s; a chunk that it does not need was fetched: %t", got, tried.Load())
	}
	if got := glance(scan); got != "12" || cluster.Status("db").Manifest.Revision != before || hasCopy(t, b, "db") {
		t.Errorf("got %s, under %+v", got, cluster.Status("db").Manifest.Manifest)
	}

	a.Exec("db", "INSERT INTO small VALUES (1)")
	if got := glance("SELECT count(*) FROM small"); got != "1" {
		t.Errorf("got %s from an object that is awake", got)
	}
	seal(t, a, "db")
	glance("INSERT INTO small VALUES (2)")
	seal(t, a, "db")
	if got := glance("SELECT count(*) FROM small"); got != "2" {
		t.Errorf("got %s after the second seal", got)
	}
}
