package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"time"
)

// A large object is 16 MB, four times the default OBJECT_CATCHUP_MAX_KB. Each of its
// registers has a block of bytes that follow from the key and the value, and do not compress.
const (
	blocks    = 256
	blockSize = 64 << 10
	// blockRun is how many blocks one statement fills or scans: a chunk's worth.
	blockRun = 16
	// largeNap lets an object be sealed, and leave every disk, under any profile.
	largeNap = 14 * time.Second
)

// The first is always busy. The second naps, and so is woken from the bucket.
var largeObjects = []string{"large-busy", "large-napping"}

const blocksVerified = "blocks verified"

func block(key, value int64) []byte {
	var seed [32]byte
	binary.BigEndian.PutUint64(seed[:], uint64(key))
	binary.BigEndian.PutUint64(seed[8:], uint64(value))
	data := make([]byte, blockSize)
	_, _ = rand.NewChaCha8(seed).Read(data)
	return data
}

func (d *drill) largeObjects() []string {
	if d.profile.has(withLarge) {
		return largeObjects
	}
	return nil
}

func (d *drill) createLarge(ctx context.Context) error {
	for _, object := range d.largeObjects() {
		exec := func(sql string, args ...any) error {
			return persist(ctx, "fill "+object, func(ctx context.Context) error {
				_, err := d.driver.Object(object).Exec(ctx, sql, args...)
				return err
			})
		}
		if err := exec("CREATE TABLE IF NOT EXISTS registers (key INTEGER PRIMARY KEY, value, block)"); err != nil {
			return err
		}
		for first := int64(0); first < blocks; first += blockRun {
			sql, args := "INSERT OR IGNORE INTO registers VALUES ", []any{}
			for key := first; key < first+blockRun; key++ {
				sql, args = sql+fmt.Sprintf("(%d, 0, ?),", key), append(args, block(key, 0))
			}
			if err := exec(sql[:len(sql)-1], args...); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *drill) startLarge(ctx, stop context.Context) {
	if !d.profile.has(withLarge) {
		return
	}
	for range 2 {
		d.repeat(ctx, stop, 250*time.Millisecond, func(ctx context.Context) { d.useLarge(ctx, largeObjects[0]) })
	}
	d.load.running.Go(func() {
		for sleep(stop, largeNap); stop.Err() == nil; sleep(stop, largeNap) {
			// Side by side, so that some meet the base while it is still being fetched.
			awake, nap := context.WithTimeout(stop, 3*time.Second)
			for range 3 {
				d.repeat(ctx, awake, 100*time.Millisecond, func(ctx context.Context) { d.useLarge(ctx, largeObjects[1]) })
			}
			<-awake.Done()
			nap()
		}
	})
}

func (d *drill) useLarge(ctx context.Context, object string) {
	h, key := d.anyHost(), rand.Int64N(blocks)
	// Half of the calls share a few blocks, so that reads follow writes closely.
	if rand.N(2) == 0 {
		key -= key % (blocks / 4)
	}
	switch rand.N(8) {
	case 0:
		_ = d.readBlocks(ctx, h.driver, object, key, blockRun)
	case 1, 2:
		_ = d.readBlocks(ctx, h.driver, object, key, 1)
	case 3:
		// Only an answer over HTTP names the owner, which faults are aimed at.
		_ = d.load.perform(ctx, h.http, &operation{Via: h.Name, Object: object, Kind: opRead, Key: key})
	default:
		op := &operation{Via: "driver", Object: object, Kind: opWrite, Key: key, Value: d.load.values.Add(1)}
		_ = d.load.record(op, func() error {
			_, err := h.driver.Object(object).Exec(ctx, "UPDATE registers SET value = ?, block = ? WHERE key = ?", op.Value, block(key, op.Value), key)
			return err
		})
	}
}

// readBlocks verifies a run of blocks, and puts a read of each one's register into the history.
func (d *drill) readBlocks(ctx context.Context, from driver, object string, first, count int64) error {
	read, count := operation{Start: time.Since(d.load.begun), Via: "driver", Object: object, Kind: opRead, Key: first}, min(count, blocks-first)
	result, err := from.Object(object).Exec(ctx, "SELECT key, value, block FROM registers WHERE key >= ? ORDER BY key LIMIT ?", first, count)
	if err != nil {
		d.load.end(&read, err)
		return err
	}
	values, wrong := verifyBlocks(result.Rows, first, count)
	if wrong != nil {
		d.problem(wrongContent, "%s at %s: %v", object, read.Start, wrong)
	}
	for i, value := range values {
		op := read
		op.Key, op.Saw = first+int64(i), value
		d.load.end(&op, nil)
	}
	d.tally(d.report.events, blocksVerified, len(values))
	return nil
}

func verifyBlocks(rows [][]any, first, count int64) (values []int64, _ error) {
	if int64(len(rows)) != count {
		return nil, fmt.Errorf("%d of the %d blocks from %d on are there", len(rows), count, first)
	}
	for i, row := range rows {
		key := first + int64(i)
		value, _ := row[1].(int64)
		if data, _ := row[2].([]byte); row[0] != key || !bytes.Equal(data, block(key, value)) {
			return nil, fmt.Errorf("block %d does not have the bytes of its value, %v", key, row[1])
		}
		values = append(values, value)
	}
	return values, nil
}

// readLarge verifies every block.
func (d *drill) readLarge(ctx context.Context, from driver) error {
	for _, object := range d.largeObjects() {
		for first := int64(0); first < blocks; first += blockRun {
			if err := persist(ctx, "read "+object, func(ctx context.Context) error { return d.readBlocks(ctx, from, object, first, blockRun) }); err != nil {
				return err
			}
		}
		if err := d.checkIntegrity(ctx, from, object); err != nil {
			return err
		}
	}
	return nil
}
