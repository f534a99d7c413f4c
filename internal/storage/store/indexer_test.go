package store

import (
	"testing"
	"testing/synctest"

	"github.com/coveydb/covey/internal/protocol"
)

func TestAMemberIndexesALongWALAheadOfItsTakeover(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		owner, member := create(t, open(t, t.TempDir()), "a"), create(t, open(t, t.TempDir()), "a")
		r, want := seeded(1), database{}
		for head(member).Length < 2*maxUnindexedBytes+1<<20 {
			from, ch := head(owner).Length, filled(r, 100)
			to := commit(t, owner, ch).Length
			data, err := owner.ReadWAL(from, to)
			check(t, err)
			_, err = member.Append(protocol.Append{Start: firstStart(head(owner).Epoch), Offset: from, Size: to - from}, data)
			check(t, err)
			want = want.with(ch)

			synctest.Wait()
			indexed := member.content.spans[0].index.end.Load()
			if to-indexed >= maxUnindexedBytes || to < maxUnindexedBytes && indexed > 0 {
				t.Fatalf("of %d bytes, %d are indexed", to, indexed)
			}
		}
		wantHead(t, member, want)
	})
}
