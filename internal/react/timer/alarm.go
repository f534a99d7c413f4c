package timer

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/coveydb/covey/internal/archive/blob"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/sql/method"
)

const (
	alarmPrefix = "alarms/"
	// unreadPause is when an object is looked at whose calls could not be read as it was sealed.
	unreadPause = time.Minute
)

// alarm is the key alarms/MICROS-NONCE-NAME. Keys sort by their time, and none is used twice, so a late delete harms nothing.
type alarm struct {
	key, object string
	due         time.Time
}

func parseAlarm(key string) (a alarm, ok bool) {
	rest, ok := strings.CutPrefix(key, alarmPrefix)
	fields := strings.SplitN(rest, "-", 3)
	if !ok || len(fields) < 3 {
		return a, false
	}
	micros, err := strconv.ParseInt(fields[0], 10, 64)
	return alarm{key, fields[2], time.UnixMicro(micros)}, err == nil && call.IsObjectName(fields[2])
}

// SetAlarm implements object.Timers.
func (s *Service) SetAlarm(ctx context.Context, name string, content call.Caller, last string) (key string, _ error) {
	if err := clock.Real.Wait(ctx, s.joined); err != nil {
		return "", err
	}
	ctx = bucket.For(ctx, bucket.Scheduling)
	due, err := method.NextDue(ctx, content, name)
	if err == nil || !method.Waits(err) {
		s.node.Failures().Note("read an object's scheduled calls for its alarm", name, err)
	}
	if err != nil {
		due = time.Now().Add(unreadPause)
	}
	if !due.IsZero() {
		if key, err = s.put(ctx, name, due); err != nil {
			return "", err
		}
	}
	// One that stays only wakes the object in vain.
	if _, ok := parseAlarm(last); ok && s.bucket.Delete(ctx, last) == nil {
		s.teller.post(news{Removed: []string{last}})
	}
	return key, nil
}

// WakeNow leaves an alarm for an object whose content is about to be replaced.
func (s *Service) WakeNow(ctx context.Context, name string) error {
	_, err := s.put(ctx, name, time.Now())
	return err
}

func (s *Service) put(ctx context.Context, name string, due time.Time) (string, error) {
	key := fmt.Sprintf("%s%018d-%016x-%s", alarmPrefix, due.UnixMicro(), rand.Uint64(), name)
	data, err := blob.EncodeRecord(s.Library.Level.Level(), struct{}{})
	if err == nil {
		err = s.bucket.Put(ctx, key, data)
	}
	if err != nil {
		// Not wrapped: whatever became of the alarm, the manifest is known not to have been written.
		return "", fmt.Errorf("write the alarm for its scheduled calls: %s", err.Error())
	}
	s.teller.post(news{Added: []string{key}})
	return key, nil
}
