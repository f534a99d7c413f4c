//go:build linux

package e2e_test

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/internal/cluster/pki"
	"github.com/coveydb/covey/test/cluster"
)

// ownMachine is the test's address on a bridge that exists only in its namespace.
const ownMachine = "10.0.0.254"

// manual holds the commands of "Three machines" in docs/operations.md.
type manual struct{ makeKeys, startNode, useIt string }

func readManual(t *testing.T) manual {
	_, section, _ := strings.Cut(string(must(os.ReadFile("../../docs/operations.md"))), "\n## Three machines\n")
	section, _, _ = strings.Cut(section, "\n## ")
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, -1)
	if len(blocks) != 3 {
		t.Fatalf(`"Three machines" has %d blocks of commands, and this test knows 3`, len(blocks))
	}
	return manual{blocks[0][1], blocks[1][1], blocks[2][1]}
}

func TestThreeMachinesSetUpByTheManual(t *testing.T) {
	t.Parallel()
	m := readManual(t)
	isolated(t, func() {
		s := buildMachines(t, m)
		// The manual says that any order will do, so the founder comes last.
		s.launch(s.Nodes[2], s.Nodes[1], s.Nodes[0])
		wantWords(t, "step 4", shell(t, s.Dir, m.useIt), "n1", "n2", "n3")
		wantValue(t, s.Nodes[2], "acme", "SELECT body FROM notes", "hello")

		var books []*ledger
		var stops []func()
		driver := s.driver()
		for _, n := range s.Nodes {
			book := newLedger(t, n, "of-"+n.Name)
			books, stops = append(books, book), append(stops, book.loadWithDriver(driver))
		}
		goOn := func() {
			for _, book := range books {
				book.awaitMore(20)
			}
		}
		heal := func(n *cluster.Node) {
			s.launch(n)
			for _, book := range books {
				s.awaitCopies(book.object, 3)
			}
		}

		for _, n := range s.Nodes {
			check(t, n.Terminate(t.Context()))
			goOn()
			heal(n)
		}
		for _, n := range s.Nodes {
			// A lost machine closes no connection and refuses none: it falls silent.
			shell(t, "", "ip link set to-"+n.Name+" down")
			check(t, n.Wipe())
			goOn()
			newLedger(t, s.other(n), "without-"+n.Name).write(s.other(n), 1)
			shell(t, "", "ip link set to-"+n.Name+" up")
			heal(n)
		}
		for i, book := range books {
			stops[i]()
			book.wantNoFailure()
			book.audit(s.Nodes...)
		}
	})
}

// buildMachines does steps 1 and 2, and returns nodes whose Launch does step 3.
func buildMachines(t *testing.T, m manual) *site {
	s := &site{&cluster.Cluster{Options: cluster.Options{Binary: binary(t), Dir: t.TempDir()}}, t}
	shell(t, "", fmt.Sprintf(`mount -t tmpfs tmpfs /run
		ip link add lan type bridge
		ip address add %s/24 dev lan
		ip link set lan up`, ownMachine))
	store := serveBucket(t, "my-bucket")
	shell(t, s.Dir, m.makeKeys)
	s.Token = shell(t, s.Dir, "covey token --admin")
	s.TLS = &tls.Config{RootCAs: must(pki.LoadRoots(filepath.Join(s.Dir, "certs", "ca.crt")))}

	for i := 1; i <= 3; i++ {
		name, ip := fmt.Sprint("n", i), fmt.Sprint("10.0.0.", i)
		shell(t, s.Dir, strings.NewReplacer("NAME", name, "IP", ip).Replace(`ip netns add NAME
			ip link add to-NAME type veth peer name eth0 netns NAME
			ip link set to-NAME master lan up
			ip -n NAME address add IP/24 dev eth0
			ip -n NAME link set eth0 up
			ip -n NAME link set lo up
			mkdir -p NAME/etc/covey NAME/lib
			cp certs/IP/* token.pub NAME/etc/covey/`))
		root := filepath.Join(s.Dir, name)
		script := fmt.Sprintf("mount --bind %q/lib /var/lib\nmount --bind %[1]q/etc /etc\n", root) +
			strings.NewReplacer("NAME=n1 IP=10.0.0.1", "NAME="+name+" IP="+ip, "covey serve", "exec covey serve").Replace(m.startNode)
		n := &cluster.Node{
			Name: name, URL: "https://" + ip + ":8080", Dir: filepath.Join(root, "lib", "covey"), LogPath: root + ".log",
			// The script ignores the flags that Launch adds.
			Command: []string{"ip", "netns", "exec", name, "sh", "-ec", script},
			Env:     slices.Concat(bareEnv(t), []string{"AWS_ENDPOINT_URL=" + store}),
			Token:   s.Token, HTTP: &http.Client{Transport: &http.Transport{TLSClientConfig: s.TLS.Clone(), DisableKeepAlives: true}},
		}
		s.Nodes = append(s.Nodes, n)
	}
	t.Cleanup(s.killAll)
	t.Cleanup(s.reviewLogs)
	return s
}

func serveBucket(t *testing.T, name string) (url string) {
	s3 := buckettest.FakeS3(t)
	s3.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPut, "/"+name, nil))
	listener, server := must(net.Listen("tcp", ownMachine+":0")), &http.Server{Handler: s3}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { server.Close() })
	return "http://" + listener.Addr().String()
}
