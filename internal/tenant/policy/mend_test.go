package policy

import (
	"testing"
	"time"
)

func TestADeletedShardIsWrittenAgainInAQuietCluster(t *testing.T) {
	for name, prompt := range map[string]func(*testing.T, *member){
		"by a verification": func(t *testing.T, m *member) { _ = m.Mend(t.Context()) },
		"by a clean stop":   func(_ *testing.T, m *member) { m.leave() },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 1, func(t *testing.T, w *world, m []*member) {
				m[0].set("a", blockAll)
				pass(2 * time.Hour)
				if err := w.bucket.Delete(t.Context(), shardKey(shardOf("a"))); err != nil {
					t.Fatal(err)
				}
				prompt(t, m[0])
				pass(time.Second)
				if got := must(w.load()).Settings("a").Block; got != "all" {
					t.Fatalf("a node that starts has block=%s", got)
				}
			})
		})
	}
}
