package node_test

import (
	"testing"
	"time"

	"github.com/coveydb/covey/internal/config"
	"github.com/coveydb/covey/internal/node/nodetest"
)

func TestT10OpenTransactionLeavesASealTimeForTheBucket(t *testing.T) {
	cluster, a, _, _ := three(t, func(s *config.Settings) { s.AckGate = 5 * time.Second })
	a.Exec("db", create)
	abandoned := nodetest.Request("db", "BEGIN", insert)
	abandoned.Close = false
	if _, err := a.Send(t.Context(), abandoned); err != nil {
		t.Fatal(err)
	}
	if err := a.Drain(t.Context()); err != nil {
		t.Fatal(err)
	}
	if !cluster.Status("db").Manifest.Sealed {
		t.Fatal("the drain left the object unsealed")
	}
}
