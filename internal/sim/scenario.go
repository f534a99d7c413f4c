package sim

import (
	"time"

	"github.com/coveydb/covey/internal/config"
	"github.com/coveydb/covey/internal/format"
)

const (
	maxMachines = 7
	leaseTTL    = 2 * time.Second
	// These three are as in production.
	silence       = 750 * time.Millisecond
	ackGate       = 15 * time.Second
	diskStallTime = 10 * time.Second
)

// scenario is the cluster of one run. Its limits are tiny, so that a few dozen
// writes pass every one of them.
type scenario struct {
	machines, objects, zones     int
	unreleasedBytes, flightBytes uint64
	packedBytes, sealedBytes     uint64
	trailTime                    time.Duration
	// level is the cluster's, which a node has from its start.
	level format.Level
	// fillTime is how long a lazy base takes to fetch in the background.
	fillTime time.Duration
	settings config.Settings
}

// weather is the chance of each small mishap. Every run draws its own, and
// leaves some out: a run with all of them at once seldom gets far enough to
// meet a deep bug.
type weather struct {
	lost, repeated, late float64
	slowDisk             float64
	slowBucket           float64
	// failure is for requests to the bucket, appends and folds.
	failure float64
	// staleMembership is the chance that a node hears late of a change.
	staleMembership float64
	// ambush is the chance that a delicate moment draws a fault on itself.
	ambush float64
}

func (w *world) drawScenario(replicas int) scenario {
	return scenario{
		machines:        min(maxMachines, max(2, replicas+oneOf(w, -1, 0, 0, 1, 1, 2, 2, 3))),
		objects:         oneOf(w, 1, 1, 1, 2),
		zones:           oneOf(w, 1, 1, 2, 3, 3),
		unreleasedBytes: oneOf[uint64](w, 16, 1000),
		flightBytes:     oneOf[uint64](w, 6, 20, 1000),
		trailTime:       oneOf(w, 5*time.Millisecond, 5*time.Millisecond, 200*time.Millisecond),
		packedBytes:     oneOf[uint64](w, 10, 1000, 1000),
		sealedBytes:     oneOf[uint64](w, 10, 1000),
		level:           oneOf(w, format.First, format.Packed, format.Packed, format.Packed, format.Packed),
		fillTime:        oneOf(w, 0, time.Second, 10*time.Second),
		settings: config.Settings{
			AutoCreate: true, MaxResident: 10, MaxCalls: 1000, NodeTTL: leaseTTL, Suspect: silence, AckGate: ackGate, SealGrace: config.Default().SealGrace,
			ProceedOnQuorumLoss: w.chance(0.1),
			Idle:                oneOf(w, 300*time.Millisecond, 3*time.Second, time.Hour, time.Hour),
			ReplicaIdle:         oneOf(w, time.Second, 20*time.Second, time.Hour, time.Hour),
			SpreadObjects:       oneOf(w, 0, 1, 32),
			Replicas:            replicas,
			ShipInterval:        oneOf(w, 20*time.Millisecond, 500*time.Millisecond, 5*time.Second, 20*time.Second),
			RotateBytes:         oneOf[uint64](w, 8, 30, 100, 1000),
			RotateFraction:      oneOf(w, 0, 0.125, 0.5),
			MaxSegments:         oneOf(w, 1, 3, 64),
			CatchupBytes:        oneOf[uint64](w, 0, 10, 10_000),
			BacklogBytes:        oneOf[uint64](w, 40, 1000, 1000),
		},
	}
}

func (w *world) drawWeather() weather {
	return weather{
		lost:            oneOf(w, 0, 0, 0.02, 0.15),
		repeated:        oneOf(w, 0, 0.02, 0.15),
		late:            oneOf(w, 0, 0.03, 0.2),
		slowDisk:        oneOf(w, 0, 0.03, 0.2),
		slowBucket:      oneOf(w, 0, 0.1, 0.5),
		failure:         oneOf(w, 0, 0.05, 0.3),
		staleMembership: oneOf(w, 0, 0.3, 0.7),
		ambush:          oneOf(w, 0, 0.1, 0.4, 0.9),
	}
}

func oneOf[T any](w *world, choices ...T) T { return choices[w.rng.IntN(len(choices))] }

func (w *world) chance(p float64) bool { return p > 0 && w.rng.Float64() < p }

func (w *world) within(limit time.Duration) time.Duration {
	return time.Duration(w.rng.Int64N(int64(limit)))
}

// aWhile is a time on any of the scales that the protocol's timers have.
func (w *world) aWhile() time.Duration {
	return w.within(oneOf(w, 20*time.Millisecond, 200*time.Millisecond, time.Second, 4*time.Second))
}

// latency is about usual, or with the given chance far more.
func (w *world) latency(usual time.Duration, slow float64) time.Duration {
	if w.chance(slow) {
		return w.aWhile()
	}
	return usual/4 + w.within(usual)
}
