//go:build linux

package e2e_test

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coveydb/covey/test/cluster"
)

// dnsCacheVariable sets how long a name keeps its old address. Kubernetes' is 30s.
const dnsCacheVariable = "COVEY_TEST_DNS_CACHE"

// cachedNames is an /etc/hosts that learns of a new address late.
type cachedNames struct {
	mu        sync.Mutex
	path      string
	addresses [3]string
}

func (c *cachedNames) set(node int, address string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.addresses[node] = address
	var hosts strings.Builder
	for i, address := range c.addresses {
		fmt.Fprintf(&hosts, "%-12s n%d.covey.test\n", address, i+1)
	}
	// In place, and always as long, so that no reader finds it empty.
	file := must(os.OpenFile(c.path, os.O_WRONLY|os.O_CREATE, 0o644))
	defer file.Close()
	must(file.WriteString(hosts.String()))
}

func TestARollingRestartToNewAddressesFailsNoCall(t *testing.T) {
	t.Parallel()
	isolated(t, func() {
		cacheTime := must(time.ParseDuration(cmp.Or(os.Getenv(dnsCacheVariable), "6s")))
		s := &site{&cluster.Cluster{Options: cluster.Options{Binary: binary(t), Dir: t.TempDir()}}, t}
		t.Cleanup(s.killAll)
		t.Cleanup(s.reviewLogs)
		names := &cachedNames{path: filepath.Join(s.Dir, "hosts")}
		shell(t, "", "mount -t tmpfs tmpfs /run; ip link add lan type bridge; ip address add "+ownMachine+"/24 dev lan; ip link set lan up")
		// A node's second address is for clients, and stays, as a Service's does.
		plug := func(i int, address string) {
			shell(t, "", fmt.Sprintf("ip -n n%d address flush dev eth0; ip -n n%[1]d address add %[2]s/24 dev eth0; ip -n n%[1]d address add 10.0.0.%[3]d/32 dev eth0", i+1, address, 101+i))
		}
		for i := range 3 {
			name, address := fmt.Sprint("n", i+1), fmt.Sprint("10.0.0.", i+1)
			shell(t, "", strings.ReplaceAll(`ip netns add NAME
				ip link add to-NAME type veth peer name eth0 netns NAME
				ip link set to-NAME master lan up
				ip -n NAME link set eth0 up
				ip -n NAME link set lo up`, "NAME", name))
			plug(i, address)
			names.set(i, address)
			s.Nodes = append(s.Nodes, &cluster.Node{
				Name: name, URL: fmt.Sprintf("http://10.0.0.%d:8080", 101+i), Dir: filepath.Join(s.Dir, name), LogPath: filepath.Join(s.Dir, name+".log"),
				Command: []string{"ip", "netns", "exec", name, s.Binary},
				Flags: []string{
					"--insecure", "--listen", ":8080", "--peer-listen", ":8081", "--placement-listen", ":8082", "--bucket", "file://" + s.Dir + "/bucket",
					"--advertise", name + ".covey.test:8081", "--join", "n1.covey.test:8082",
				},
			})
		}
		shell(t, "", "mount --bind "+names.path+" /etc/hosts")
		s.launch(s.Nodes...)
		s.awaitSeats("n1", "n2", "n3")

		load := newCrowd(t, s.Nodes[0], s.driver(), 6)
		for i, n := range s.Nodes {
			check(t, n.Terminate(t.Context()))
			address := fmt.Sprint("10.0.0.", 11+i)
			plug(i, address)
			defer time.AfterFunc(cacheTime, func() { names.set(i, address) }).Stop()
			// Like Kubernetes, the restart goes by readiness alone.
			check(t, n.Start(t.Context()))
			// These have no key, and get one try.
			cold := newLedger(t, n, "cold-"+n.Name)
			for _, through := range s.Nodes {
				cold.write(through, 1)
				load.books[i].write(through, 1)
			}
		}
		load.goOn()
		s.awaitNoProblem()
		load.audit(s.Nodes[0])
	})
}
