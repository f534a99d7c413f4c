// Package parallel is for packages whose tests spend most of their time waiting for leases and timeouts.
package parallel

import (
	"flag"
	"runtime"
	"strconv"
)

// testsPerCore is about what it takes to keep a core busy.
const testsPerCore = 3

// Widen lets more tests run at once than there are cores, unless -parallel is given. Call it in TestMain, before m.Run.
func Widen() {
	if err := flag.Set("test.parallel", strconv.Itoa(testsPerCore*runtime.GOMAXPROCS(0))); err != nil {
		panic(err)
	}
}
