package placement

import (
	"strings"
	"testing"

	"github.com/coveydb/covey/internal/protocol"
)

// seatingOf reads nodes such as "a:x!", which is at address a in zone x. "!" is retired, "~" draining, and "?" not registered.
func seatingOf(voters, nodes string) (s seating) {
	for word := range strings.FieldsSeq(nodes) {
		if state := (State{Retired: strings.HasSuffix(word, "!"), Draining: strings.ContainsAny(word, "!~")}); !strings.HasSuffix(word, "?") {
			s.nodes = append(s.nodes, Node{ID: protocol.NodeID(word[:1]), SeatAddr: word[:1], Zone: word[2:3], State: state})
		}
	}
	s.voters = strings.Split(voters, "")
	return s
}

func TestWhoTakesASeat(t *testing.T) {
	for _, row := range []struct{ why, nodes, line string }{
		{"the seats span the zones", "a:x b:y c:z d:x e:w", ""},
		{"one zone", "a:x b:x c:x d:x", ""},
		{"a zone has no seat", "a:x b:x c:y d:y e:z", "e"},
		{"two zones are as spread as they can be", "a:x b:x c:y d:y", ""},
		{"a restart moves no seat", "a:x b:x c:z? d:z", ""},
		{"nor does SIGTERM", "a:x~ b:y c:z d:x", ""},
		{"a retired node's zone comes first", "a:x! b:y c:z d:y e:x", "ed"},
		{"a node that is leaving is no heir", "a:x! b:y c:z d:x~ e:x!", ""},
	} {
		line := ""
		for _, n := range seatingOf("abc", row.nodes).line() {
			line += n.SeatAddr
		}
		if line != row.line {
			t.Errorf("%s: the line is %q, want %q", row.why, line, row.line)
		}
	}
}

func TestWhoGivesUpAFourthSeat(t *testing.T) {
	for _, row := range []struct{ why, nodes, dead, surplus string }{
		{"the retired one, even the leader", "a:x! b:y c:z d:x", "", "a"},
		{"a dead one before that", "a:x! b:y c:z d:x", "c", "c"},
		{"one of the crowded zone, not the leader", "a:x b:y c:x d:z", "", "c"},
		{"not one of the first release", "a:x b:y? c:z d:z", "", "c"},
	} {
		if got := seatingOf("abcd", row.nodes).surplus("a", func(address string) bool { return address == row.dead }); got != row.surplus {
			t.Errorf("%s: it is %s, want %s", row.why, got, row.surplus)
		}
	}
}
