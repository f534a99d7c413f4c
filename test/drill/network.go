package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
)

// envInside names the work directory of a drill that is already in its own namespaces.
const envInside = "COVEY_DRILL_INSIDE"

// enterNamespaces starts this program again with a network and mounts of its own.
// Nothing that it then sets up is seen by the machine or by another drill, and
// the kernel removes all of it when the processes end, even by kill -9.
func enterNamespaces(work string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	unshare, err := exec.LookPath("unshare")
	if err == nil {
		err = command("", unshare, "--net", "--mount", "nft", "list", "ruleset")
	}
	if err != nil {
		return fmt.Errorf("network namespaces need unshare, ip, nft and CAP_SYS_ADMIN; --loopback does without: %w", err)
	}
	args := append([]string{"unshare", "--net", "--mount", self}, os.Args[1:]...)
	return syscall.Exec(unshare, args, append(os.Environ(), envInside+"="+work))
}

// network is a bridge, where the clients, the bucket and an external etcd are,
// and a namespace on it for each node. The zero value is plain loopback.
type network struct{ tables *atomic.Int64 }

func newNetwork(nodes int) (network, error) {
	n := network{new(atomic.Int64)}
	script := fmt.Sprintf(`mkdir -p /run/netns; mount -t tmpfs tmpfs /run/netns
		ip link set lo up; ip link add hub type bridge; ip link set hub address 02:00:00:00:00:01
		ip addr add %s/24 dev hub; ip link set hub up`, n.hub())
	for i := range nodes {
		script += fmt.Sprintf(`
			ip netns add %[1]s; ip link add %[1]s type veth peer name eth0 netns %[1]s; ip link set %[1]s master hub up
			ip -n %[1]s link set lo up; ip -n %[1]s addr add %[2]s/24 dev eth0; ip -n %[1]s link set eth0 up`, namespace(i), n.host(i))
	}
	return n, command(script, "sh", "-e")
}

func namespace(node int) string { return fmt.Sprintf("node%d", node+1) }

func (n network) hub() string { return n.host(-1) }

func (n network) host(node int) string {
	if n.tables == nil {
		return "127.0.0.1"
	}
	return fmt.Sprintf("10.77.0.%d", 11+node)
}

// wrap returns the command that runs a binary on a node's host.
func (n network) wrap(node int, binary string) []string {
	if n.tables == nil {
		return []string{binary}
	}
	return []string{"ip", "netns", "exec", namespace(node), binary}
}

// filter adds nftables rules for what enters and leaves a node. Each call has a
// table of its own, so that faults can overlap and heal apart.
func (n network) filter(node int, in, out []string) (heal func() error, err error) {
	nft := func(script string) error {
		return command(script, "ip", "netns", "exec", namespace(node), "nft", "-f", "-")
	}
	table := fmt.Sprintf("table ip fault%d", n.tables.Add(1))
	err = nft(fmt.Sprintf(`%s {
		chain inbound { type filter hook input priority 0; iifname "lo" accept; %s
		}
		chain outbound { type filter hook output priority 0; oifname "lo" accept; %s
		}
	}`, table, strings.Join(in, "\n"), strings.Join(out, "\n")))
	return func() error { return nft("delete " + table) }, err
}

func command(input string, args ...string) error {
	c := exec.Command(args[0], args[1:]...)
	c.Stdin = strings.NewReader(input + "\n")
	if out, err := c.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", strings.Join(args, " "), err, out)
	}
	return nil
}
