package cpu

import (
	"time"

	"github.com/coveydb/covey/internal/clock"
)

// macOS lets no thread choose its cores, and Go cannot read another thread's clock there.

const ownsCores = false

func threadID() int                { return 0 }
func setCores(int, bool)           {}
func threadTime(int) time.Duration { return clock.Real.Now() }
