package history_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/node/nodetest"
)

var seeds = flag.Uint64("seeds", 3, "how many seeds TestEveryRestoreEqualsPlainSQLite runs")

const contentQuery = "SELECT id, length(v), substr(v, 1, 12), substr(v, -12) FROM t ORDER BY id"

// state is the statements that made an object what it was at one time. They
// are nil if it did not exist.
type state struct {
	at         time.Time
	statements []string
}

// model is what plain SQLite would hold for each name, now and in the past.
type model struct {
	*world
	random *rand.Rand
	states map[string][]state
	// A state before cutoff may have expired.
	cutoff time.Time
}

func TestEveryRestoreEqualsPlainSQLite(t *testing.T) {
	t.Parallel()
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			m := &model{world: newWorld(t, 3), random: rand.New(rand.NewPCG(seed, 7)), states: map[string][]state{}}
			steps := []func(string){m.write, m.write, m.write, m.write, m.write, m.takeOver, m.fork, m.restore, m.restore, m.remove, m.expire}
			for range 120 {
				steps[m.random.IntN(len(steps))](m.name())
			}
			for name, states := range m.states {
				for _, s := range states {
					path := m.path()
					if m.reached(name, s, m.on(m.node()).Export(t.Context(), name, s.at, path)) {
						m.wantPlain(path, contentQuery, m.expected(s))
					}
				}
			}
			m.wantSound()
		})
	}
}

func (m *model) name() string { return string(rune('a' + m.random.IntN(3))) }

func (m *model) node() *nodetest.Node { return m.Nodes[m.random.IntN(len(m.Nodes))] }

func (m *model) current(name string) []string {
	if states := m.states[name]; len(states) > 0 {
		return states[len(states)-1].statements
	}
	return nil
}

func (m *model) expected(s state) string {
	return m.plain(":memory:", slices.Concat(s.statements, []string{contentQuery})...)
}

// became records an object's new state, and compares the object with it.
func (m *model) became(name string, statements []string) {
	m.t.Helper()
	s := state{instant(), statements}
	m.states[name] = append(m.states[name], s)
	if statements != nil && m.random.IntN(4) > 0 {
		m.node().Want(name, contentQuery, m.expected(s))
	}
}

func (m *model) past(name string) (state, bool) {
	if states := m.states[name]; len(states) > 0 {
		return states[len(states)-1-m.random.IntN(min(len(states), 12))], true
	}
	return state{}, false
}

// reached checks the outcome of going back to a state, and reports whether that worked.
func (m *model) reached(name string, s state, err error) bool {
	m.t.Helper()
	refused := call.HasCode(err, call.CodeBadRequest) || call.HasCode(err, call.CodeNotFound)
	if refused && (s.statements == nil || s.at.Before(m.cutoff)) {
		return false
	}
	if err != nil || s.statements == nil {
		m.t.Fatalf("going back to %v of %s, after %d statements, gave: %v", s.at, name, len(s.statements), err)
	}
	return true
}

func (m *model) write(name string) {
	id, tag := m.random.IntN(20), m.random.Uint32()
	sql := []string{
		fmt.Sprintf("REPLACE INTO t VALUES (%d, '%d')", id, tag),
		// Large enough that a few of them make a rotation.
		fmt.Sprintf("REPLACE INTO t VALUES (%d, replace(hex(zeroblob(%d)), '00', '%d'))", id, m.random.IntN(6000), tag),
		fmt.Sprintf("UPDATE t SET v = v || '%d' WHERE id > %d", tag, id),
		fmt.Sprintf("DELETE FROM t WHERE id %% 5 = %d", id%5),
		"VACUUM",
	}[min(m.random.IntN(7), m.random.IntN(5))]
	if m.current(name) == nil {
		sql = table
	}
	if sql != "VACUUM" && m.random.IntN(3) == 0 {
		m.keyed(m.node(), name, fmt.Sprint(tag), sql)
	} else {
		m.node().Exec(name, sql)
	}
	m.became(name, slices.Concat(m.current(name), []string{sql}))
}

func (m *model) takeOver(name string) {
	if m.current(name) == nil {
		return
	}
	if owner := m.Owner(name); owner != nil {
		owner.Crash()
		owner.Start()
	}
}

func (m *model) fork(name string) {
	s, ok := m.past(name)
	if dst := m.name(); ok && m.current(dst) == nil && m.reached(name, s, m.on(m.node()).Fork(m.t.Context(), name, dst, s.at)) {
		m.became(dst, s.statements)
	}
}

func (m *model) restore(name string) {
	if s, ok := m.past(name); ok && m.reached(name, s, m.on(m.node()).Restore(m.t.Context(), name, s.at)) {
		m.became(name, s.statements)
	}
}

func (m *model) remove(name string) {
	if m.current(name) == nil {
		return
	}
	purge := m.random.IntN(4) == 0
	if m.check(m.on(m.node()).Delete(m.t.Context(), name, purge)); purge {
		for i := range m.states[name] {
			m.states[name][i].statements = nil
		}
	}
	m.became(name, nil)
}

func (m *model) expire(name string) {
	if states := m.states[name]; len(states) > 8 && states[len(states)-8].at.After(m.cutoff) {
		m.cutoff = states[len(states)-8].at
	}
	m.collect(m.cutoff)
}
