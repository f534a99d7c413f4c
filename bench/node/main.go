// Command node is covey with the methods that the benchmark calls.
package main

import (
	"github.com/coveydb/covey"
	"github.com/coveydb/covey/bench/methods"
)

func main() { covey.Main(methods.Increment, methods.SetTimers, methods.Ring) }
