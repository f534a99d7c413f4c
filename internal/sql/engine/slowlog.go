package engine

import (
	"strings"
	"sync"
	"time"

	"github.com/coveydb/covey/internal/sql/sqltext"
)

const (
	// Each second, so many slow statements are logged for the node, and one for each object.
	slowLinesPerSecond = 20
	maxLoggedSQLBytes  = kibibyte
)

// slowLog logs slow statements, at a rate that no tenant can fill a disk with, or crowd another out of.
type slowLog struct {
	mu      sync.Mutex
	second  time.Time
	logged  map[string]bool
	omitted int
}

func (l *slowLog) note(db *DB, text string, ran time.Duration, failed bool) {
	db.engine.slowStatements.Add(1)
	omitted, admitted := l.admit(db.name)
	if !admitted {
		return
	}
	sql := strings.ToValidUTF8(sqltext.Redact(text, maxLoggedSQLBytes), "\ufffd")
	db.engine.log.Warn("slow statement", "object", db.name, "seconds", float64(ran.Milliseconds())/1000, "failed", failed, "sql", sql, "not_logged_before", omitted)
}

func (l *slowLog) admit(object string) (omitted int, admitted bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.second) >= time.Second {
		l.second, l.logged = time.Now(), map[string]bool{}
	}
	if l.logged[object] || len(l.logged) == slowLinesPerSecond {
		l.omitted++
		return 0, false
	}
	l.logged[object] = true
	omitted, l.omitted = l.omitted, 0
	return omitted, true
}
