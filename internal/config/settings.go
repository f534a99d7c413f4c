// Package config defines a node's settings, each of which is both a flag and an
// environment variable, and refuses values that make no sense.
package config

import (
	"log/slog"
	"os"
	"time"

	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/sql/engine"
)

// Settings configure one node. docs/settings.md describes each.
type Settings struct {
	Name, Zone, DataDir           string
	Listen, PeerListen, Advertise string
	// ClientURL is where clients reach this node. If empty, it follows from Listen.
	ClientURL, Domain string
	// Bucket is a URL. Resolve fills in the default.
	Bucket     string
	AutoCreate bool
	// MaxFormatLevel may be one that only a later release knows.
	MaxFormatLevel int

	// Placement is empty when etcd is embedded.
	Placement, Join                  []string
	PlacementListen, PlacementPrefix string
	PlacementCA                      string
	PlacementCert, PlacementKey      string
	PlacementUser, PlacementPassword string

	AuthKeys, TLSCert, TLSKey, PeerCerts string
	Insecure                             bool

	LogLevel slog.Level
	LogJSON  bool

	Replicas                          int
	ReplicaFsync, ProceedOnQuorumLoss bool
	AckGate, ShipInterval             time.Duration
	Idle, ReplicaIdle                 time.Duration
	Retention, CollectInterval        time.Duration
	RotateBytes, CatchupBytes         uint64
	RotateFraction                    float64
	MaxSegments                       int
	BacklogBytes                      uint64
	// SealGrace is how long a seal that can wait does so for running calls and open transactions. It has no variable.
	SealGrace time.Duration

	NodeTTL, Suspect      time.Duration
	MaxResident, MaxCalls int
	SpreadObjects         int
	// MemoryBytes and TempBytes are zero for the defaults of Memory and Temp.
	MemoryBytes, TempBytes int64
	// MinFreeBytes is zero for the default of ShortOfDisk.
	MinFreeBytes int64
	// ScrubBytes are read in a second, at most. Zero turns the scrub off.
	ScrubBytes      int64
	ScrubInterval   time.Duration
	MaxRequestBytes int64
	MaxConnections  int
	// CallTries is how often a scheduled call may fail.
	CallTries int
	Limits    engine.Limits
}

// FormatHold is the highest format level that the node lets its cluster rise to.
func (s *Settings) FormatHold() format.Level {
	return min(format.Newest, format.Level(s.MaxFormatLevel))
}

const (
	kibibyte = 1 << 10
	mebibyte = 1 << 20
)

// DefaultCallTries is how often a scheduled call may fail before it is set aside, unless the operator says otherwise.
const DefaultCallTries = 10

// Default returns the settings of a node in a cluster that was given none.
func Default() *Settings {
	host, _ := os.Hostname()
	return &Settings{
		Name:            host,
		DataDir:         "./covey-data",
		Listen:          "127.0.0.1:8080",
		PeerListen:      "127.0.0.1:8081",
		AutoCreate:      true,
		MaxFormatLevel:  int(format.Newest),
		PlacementPrefix: "/covey",
		Replicas:        3,
		ReplicaFsync:    true,
		AckGate:         15 * time.Second,
		SealGrace:       5 * time.Second,
		ShipInterval:    5 * time.Second,
		Idle:            5 * time.Minute,
		ReplicaIdle:     30 * time.Minute,
		Retention:       168 * time.Hour,
		CollectInterval: time.Hour,
		RotateBytes:     4 * mebibyte,
		CatchupBytes:    4 * mebibyte,
		RotateFraction:  0.125,
		MaxSegments:     64,
		BacklogBytes:    256 * mebibyte,
		NodeTTL:         10 * time.Second,
		Suspect:         defaultSuspect,
		ScrubBytes:      4 * mebibyte,
		ScrubInterval:   10 * time.Minute,
		SpreadObjects:   32,
		MaxResident:     20000,
		MaxCalls:        8192,
		MaxRequestBytes: 64 * mebibyte,
		MaxConnections:  10000,
		CallTries:       DefaultCallTries,
		Limits:          engine.DefaultLimits(),
	}
}

// Silence is how long a node may be silent before it is suspected. With early
// takeover off, that still decides whom a call is not sent to.
func (s *Settings) Silence() time.Duration {
	if s.Suspect == 0 {
		return defaultSuspect
	}
	return s.Suspect
}

const defaultSuspect = 750 * time.Millisecond
