package node

import (
	"time"

	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/cluster/placement"
	"github.com/coveydb/covey/internal/config"
)

const spaceInterval = time.Second

// shortOfDisk asks a tenth more of a disk that was short, so that one at the mark does not flap.
func (n *Node) shortOfDisk(was bool) bool {
	settings := n.objects.Settings
	free, total := config.DiskSpace(settings.DataDir)
	wanted := settings.MinFree(total)
	if was {
		wanted += wanted / 10
	}
	return total > 0 && free < wanted
}

// watchDiskSpace tells the other nodes while this one should get no new copies.
func (n *Node) watchDiskSpace() {
	for logged := false; clock.Sleep(n.ctx, clock.Real, spaceInterval); {
		was := n.placement.Self().ShortOfDisk
		short := n.shortOfDisk(was)
		if short != was {
			n.failures.Note("announce the disk's free space", "", n.placement.Amend(n.ctx, func(s *placement.State) { s.ShortOfDisk = short }))
		}
		if short && !logged {
			n.objects.Log.Warn("less than NODE_MIN_FREE_MB of the disk is free: the node takes no new copies")
		} else if !short && logged {
			n.objects.Log.Info("the disk has room for new copies again")
		}
		logged = short
	}
}
