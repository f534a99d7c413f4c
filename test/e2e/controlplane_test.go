//go:build linux

package e2e_test

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coveydb/covey/test/cluster"
)

// controlPlane is Kubernetes with no kubelet: it validates, makes and places pods, and runs none.
type controlPlane struct {
	t        *testing.T
	dir, bin string
}

func startControlPlane(t *testing.T) *controlPlane {
	k := &controlPlane{t, t.TempDir(), os.Getenv("COVEY_TEST_KUBERNETES")}
	if k.bin == "" {
		t.Skip("COVEY_TEST_KUBERNETES does not name a directory with Kubernetes' binaries")
	}
	// A cluster of no nodes has an etcd, and ports to spare.
	base := startWith(t, cluster.Options{})
	etcd, address, token := base.Add().Flag("--placement"), base.FreeAddress(), rand.Text()
	host, port, _ := net.SplitHostPort(address)
	shell(t, k.dir, "mkdir .kube api; cd api; covey certs "+host)
	certs := filepath.Join(k.dir, "api", "certs", host)
	writeFiles(t, k.dir, map[string]string{
		"tokens.csv": token + ",admin,admin,system:masters\n",
		".kube/config": fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: test,
  clusters: [{name: test, cluster: {server: "https://%s", certificate-authority: %q}}],
  users: [{name: admin, user: {token: %q}}],
  contexts: [{name: test, context: {cluster: test, user: admin, namespace: db}}]}`, address, certs+"/ca.crt", token),
	})
	startDaemon(t, k.dir, k.bin+"/kube-apiserver", "--etcd-servers=http://"+etcd,
		"--bind-address="+host, "--advertise-address="+host, "--secure-port="+port, "--endpoint-reconciler-type=none",
		"--tls-cert-file="+certs+"/tls.crt", "--tls-private-key-file="+certs+"/tls.key", "--token-auth-file=tokens.csv",
		"--service-account-issuer=test", "--service-account-key-file="+certs+"/tls.crt", "--service-account-signing-key-file="+certs+"/tls.key",
		"--service-cluster-ip-range=10.96.0.0/24",
		// With no kubelet, nothing would lift a new machine's taint.
		"--disable-admission-plugins=TaintNodesByCondition",
		// The default from 1.35.
		"--feature-gates=PodTopologyLabelsAdmission=true")
	k.awaitOutput("kubectl get --raw /readyz", "ok")
	common := []string{"--kubeconfig=.kube/config", "--secure-port=0", "--leader-elect=false"}
	startDaemon(t, k.dir, k.bin+"/kube-scheduler", common...)
	startDaemon(t, k.dir, k.bin+"/kube-controller-manager",
		append(common, "--controllers=statefulset,disruption,serviceaccount,persistentvolume-binder", "--flex-volume-plugin-dir=plugins")...)
	return k
}

// try runs a script whose kubectl knows only this control plane.
func (k *controlPlane) try(script string) (string, error) {
	command := exec.CommandContext(k.t.Context(), "sh", "-ec", script)
	command.Dir, command.Env = k.dir, []string{"HOME=" + k.dir, "PATH=" + k.bin + ":" + filepath.Dir(binary(k.t)) + ":" + os.Getenv("PATH")}
	out, err := command.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

func (k *controlPlane) run(script string) string {
	k.t.Helper()
	out, err := k.try(script)
	if err != nil {
		k.t.Fatalf("%s\n%v: %s", script, err, out)
	}
	return out
}

func (k *controlPlane) wantRefusal(script string, words ...string) {
	k.t.Helper()
	out, err := k.try(script)
	if err == nil {
		k.t.Fatalf("%s was not refused: %s", script, out)
	}
	wantWords(k.t, script, out, words...)
}

func (k *controlPlane) awaitOutput(script, want string) {
	k.t.Helper()
	var out string
	if err := cluster.Await(k.t.Context(), script+" prints "+want, func() bool { out, _ = k.try(script); return out == want }); err != nil {
		k.t.Fatalf("%v; last seen: %s", err, out)
	}
}

// addMachine records a machine, and a volume that any pod may claim.
func (k *controlPlane) addMachine(name, zone string, cores int) {
	k.t.Helper()
	writeFiles(k.t, k.dir, map[string]string{"machine.yml": fmt.Sprintf(`apiVersion: v1
kind: Node
metadata: {name: %[1]s, labels: {kubernetes.io/hostname: %[1]s, topology.kubernetes.io/zone: %[2]s}}
status: {capacity: {cpu: %[3]d, memory: %[4]dGi, pods: 10}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: %[1]s}
spec: {capacity: {storage: 1Ti}, accessModes: [ReadWriteOnce], csi: {driver: none, volumeHandle: %[1]s}}
`, name, zone, cores, 2*cores)})
	k.run("kubectl create -f machine.yml")
}
