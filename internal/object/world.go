package object

import (
	"context"
	"log/slog"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/pack"
	"github.com/coveydb/covey/internal/background"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/cluster/membership"
	"github.com/coveydb/covey/internal/cluster/peer"
	"github.com/coveydb/covey/internal/cluster/peer/pb"
	"github.com/coveydb/covey/internal/cluster/placement"
	"github.com/coveydb/covey/internal/config"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/storage/wal"
	"github.com/coveydb/covey/internal/tenant/usage"
)

// World is all that lies outside the package. A method that takes a context, or
// says that it waits, is never called from a handler.
type World struct {
	Self     protocol.NodeID
	Settings *config.Settings
	// UnreleasedBytes and FlightBytes bound what one object has in the air (F1, F6).
	UnreleasedBytes, FlightBytes uint64
	// TrailTime, PackedBytes and SealedBytes are those of protocol.Settings.
	TrailTime                time.Duration
	PackedBytes, SealedBytes uint64
	// Level is the cluster's format level.
	Level *format.Current

	Clock     clock.Clock
	Disk      Disk
	Peers     Peers
	Archive   Archive
	Packs     *pack.Store
	Placement Placement
	Members   *membership.Members
	// OpenSQL starts to serve an object's SQL from a host.
	OpenSQL func(object string, host engine.Host) SQL
	// Preparer and Timers may be nil.
	Preparer Preparer
	Timers   Timers
	Random   func() uint64

	Metrics  Metrics
	Failures *background.Failures
	Log      *slog.Logger
}

// Disk is a store.Store.
type Disk interface {
	usage.Disk
	AfterSync(func())
	Wipe()
	// Sign returns the node's signature of its answer to a claimant (T9).
	Sign(object string, answer protocol.Answer) []byte

	// These wait.
	Copy(object string) (Copy, error)
	Names() ([]string, error)
	ResetFence(object string, fence protocol.Epoch) error
}

// Copy is a store.Copy.
type Copy interface {
	Member() protocol.Member
	Size() (baseBytes uint64)
	Unchanged() time.Duration
	Append(a protocol.Append, data []byte) (protocol.Reply, error)
	Lay(protocol.Lay) (refusal protocol.Reply, proceed bool)
	Promise(protocol.Epoch) protocol.Answer
	Forget(bucket protocol.Position) (bool, error)
	RecentWAL(from, to uint64) (data []byte, inMemory bool)
	// Snapshot is nil if there is no sound copy.
	Snapshot() wal.Snapshot
	// Begin continues staged, which is nil for a blank start, with a generation.
	Begin(staged wal.Snapshot, start protocol.Start, notBefore time.Time) wal.Snapshot
	FetchWith(wal.ChunkFetcher)
	Rebase(at protocol.Position, base wal.Base) bool
	Release()

	// These wait.
	Commit(protocol.Epoch, wal.Changes) (head protocol.Position, changed bool, err error)
	View(length uint64) (wal.View, error)
	ReadWAL(from, to uint64) ([]byte, error)
	Stage(ctx context.Context, src wal.Source, upTo protocol.Position) (wal.Snapshot, error)
	StageLazily(ctx context.Context, src wal.Source, upTo protocol.Position) (wal.Snapshot, error)
	ViewOf(staged wal.Snapshot) (wal.View, error)
	Missing() []wal.Hash
	Fill(ctx context.Context) error
	Install(protocol.Lay, wal.Snapshot) (protocol.Reply, error)
	Fold(ctx context.Context, at protocol.Position, want *wal.Hash) error
}

// Peers is a peer.Network.
type Peers interface {
	Send(to protocol.NodeID, m *pb.Message) bool
	peer.Requester
	Fetch(ctx context.Context, from protocol.NodeID, object string) (wal.Snapshot, error)
}

// Archive is an archive.Archive.
type Archive interface {
	Manifest(ctx context.Context, object string) (*archive.Manifest, error)
	Source(object string, lineage protocol.Lineage, image archive.Image) wal.Source
	Writer(object string) Writer
	// TakesWrites reports whether the bucket would take a write from this node.
	TakesWrites(ctx context.Context) bool
}

// Writer is an archive.Writer.
type Writer interface {
	Current() *archive.Manifest
	Read(ctx context.Context) (*archive.Manifest, error)
	Count(total call.Usage)
	Note(*archive.Migration)
	NoteAlarm(key string)
	Swap(ctx context.Context, decided protocol.Manifest, src wal.Source, transition *archive.Transition) error
	UploadBase(ctx context.Context, src wal.Source) error
}

// Placement is a placement.Store.
type Placement interface {
	Healthy() bool
	Refresh(ctx context.Context) error
	SetDraining(ctx context.Context, draining bool) error
	Holder(ctx context.Context, object string) (placement.Lease, error)
	Claim(ctx context.Context, object string, from placement.Lease) (placement.Lease, error)
	Free(ctx context.Context, object string, lease placement.Lease) error
	Forsake(ctx context.Context, object string, lease placement.Lease) error
	FreeDead(ctx context.Context, object string) error
	Sweep(ctx context.Context) (objects []string, err error)
}

// SQL is an engine.DB.
type SQL interface {
	Holds(*call.Stream) bool
	Busy() bool
	UnderWay() (still func() bool)
	Usage() call.Usage
	Call(ctx context.Context, request *call.Request, emit call.Emit) (*call.Response, error)
	Drain(ctx context.Context)
	// Close waits.
	Close()
}

// Counter is a metric that only rises.
type Counter interface{ Inc() }

// Metrics count what objects do.
type Metrics struct {
	ReleaseSeconds                 interface{ Observe(float64) }
	QuorumReleases, BucketReleases Counter
	Activations, Takeovers         Counter
	Moves, Passes                  Counter
	Rotations, Seals               Counter
	Refusals, Incidents, Panics    Counter
}

func (w *World) protocolSettings() protocol.Settings {
	s := w.Settings
	return protocol.Settings{
		Replicas: s.Replicas, ShipInterval: s.ShipInterval, RotateBytes: s.RotateBytes, RotateFraction: s.RotateFraction,
		MaxSegments: s.MaxSegments, CatchupBytes: s.CatchupBytes, BacklogBytes: s.BacklogBytes,
		UnreleasedBytes: w.UnreleasedBytes, FlightBytes: w.FlightBytes, TrailTime: w.TrailTime,
		Packed: w.packed(), PackedBytes: w.PackedBytes, SealedBytes: w.SealedBytes,
	}
}

// packed reports whether the cluster's format level allows packs and lazy bases.
func (w *World) packed() bool { return w.Level.Level() >= format.Packed }
