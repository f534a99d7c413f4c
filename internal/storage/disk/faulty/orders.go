package faulty

import (
	"errors"
	"math/rand/v2"
	"os"
	"strconv"
	"time"
)

// The files in DIR/faults that order a fault.
const (
	fullOrder        = "full"
	failSyncOrder    = "fail-sync"
	ignoreSyncsOrder = "ignore-syncs"
	hungOrder        = "hung"
	slowOrder        = "slow"
	bootFile         = "boot"
)

func (f *FS) ordered(order string) bool { return exists(f.undo.path(order)) }

// wait comes before each operation, and holds no lock, so that operations wait side by side.
func (f *FS) wait() {
	for f.ordered(hungOrder) && !f.Crashed() {
		time.Sleep(10 * time.Millisecond)
	}
	if order, err := os.ReadFile(f.undo.path(slowOrder)); err == nil {
		if most, _ := time.ParseDuration(string(order)); most > 0 {
			time.Sleep(most/10 + rand.N(most-most/10))
		}
	}
}

func setOrder(dir, order, content string, on bool) error {
	u := undoLog{dir}
	if !on {
		return ignoreMissing(os.Remove(u.path(order)))
	}
	if err := os.MkdirAll(u.path(), 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(u.path(order+"~"), []byte(content), 0o600); err != nil {
		return err
	}
	return os.Rename(u.path(order+"~"), u.path(order))
}

// SetFull makes every write under dir stop halfway with ENOSPC, or ends that.
func SetFull(dir string, full bool) error { return setOrder(dir, fullOrder, "", full) }

// SetHung makes every operation under dir block, or lets them all go on.
func SetHung(dir string, hung bool) error { return setOrder(dir, hungOrder, "", hung) }

// SetSlow delays every operation under dir by a tenth of most up to all of it. Zero ends that.
func SetSlow(dir string, most time.Duration) error {
	return setOrder(dir, slowOrder, most.String(), most > 0)
}

// FailNextSync makes one sync of a file fail and drop its unsynced data: the
// next of a file whose path below dir contains part.
func FailNextSync(dir, part string) error { return setOrder(dir, failSyncOrder, part, true) }

// SyncFailurePending reports whether the order of FailNextSync has yet to strike.
func SyncFailurePending(dir string) bool { return exists(undoLog{dir}.path(failSyncOrder)) }

// IgnoreSyncs makes syncs under dir succeed and do nothing, or ends that. It
// shows that a test of power cuts can fail.
func IgnoreSyncs(dir string, ignore bool) error { return setOrder(dir, ignoreSyncsOrder, "", ignore) }

// PowerCut undoes what was not synced under dir, whose FS must have crashed or
// whose process must be dead. Seed 0 undoes all of it. Any other keeps some
// names and some writes, and tears the last write kept of each file.
func PowerCut(dir string, seed uint64) error {
	u := undoLog{dir}
	var luck *rand.Rand
	if seed != 0 {
		luck = rand.New(rand.NewPCG(seed, 0))
	}
	return errors.Join(u.revertAllBytes(luck), u.revertNames(luck),
		setOrder(dir, bootFile, strconv.FormatUint(rand.Uint64(), 16), true))
}
