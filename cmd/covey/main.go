// Command covey runs a Covey node, and talks to a cluster.
package main

import "github.com/coveydb/covey/internal/cli"

// release is set by scripts/release.
var release string

func main() { cli.Main(release) }
