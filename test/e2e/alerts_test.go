//go:build linux

package e2e_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/coveydb/covey/internal/cluster/pki"
)

func TestDeployFilesTestAndExplainEveryAlert(t *testing.T) {
	t.Parallel()
	tests, manual := repositoryFile("deploy/alerts_test.yml"), repositoryFile("docs/monitoring.md")
	for _, alert := range captures(t, `alert: (\w+)`, repositoryFile("deploy/alerts.yml")) {
		if !strings.Contains(tests, `alertname="`+alert+`"`) {
			t.Errorf("deploy/alerts_test.yml never has %s fire", alert)
		}
		if !strings.Contains(manual, "\n| `"+alert+"` |") {
			t.Errorf("docs/monitoring.md does not say what to do about %s", alert)
		}
	}
}

func TestPromtoolPassesTheRules(t *testing.T) {
	t.Parallel()
	promtool, dir := filepath.Join(filepath.Dir(prometheusBinary(t)), "promtool"), t.TempDir()
	writeFiles(t, dir, map[string]string{"alerts.yml": repositoryFile("deploy/alerts.yml"), "alerts_test.yml": repositoryFile("deploy/alerts_test.yml")})
	shell(t, dir, promtool+" check rules --lint-fatal alerts.yml")
	shell(t, dir, promtool+" test rules alerts_test.yml")
}

func TestPrometheusAlertsOnLostNodes(t *testing.T) {
	t.Parallel()
	w := startWatched(t, "a", "a", "b", "c")
	owner, inA, inB, inC := w.Nodes[0], w.Nodes[1], w.Nodes[2], w.Nodes[3]
	newLedger(t, owner, "acme").write(owner, 20)
	w.awaitCopies("acme", 3)
	w.awaitQuiet()
	w.wantFiredOnly()

	inC.Kill()
	w.awaitAlert("CoveyNodeDown", inC)
	w.awaitAlert("CoveyPeerUnreachable", owner)
	w.awaitAlert("CoveyNodeMissing")
	// Its copy is laid again on the only node that has none.
	w.awaitAlert("CoveyQuorumInOneZone", owner)
	w.awaitCopies("acme", 3)
	w.wantDashboardToShowData()

	w.wantCommand(0, []string{"remove", inC.Name, "--token", w.Token, "--ca", w.keys + "/certs/ca.crt"})
	w.awaitResolved("CoveyNodeMissing", "CoveyPeerUnreachable")

	inB.Kill()
	w.awaitAlert("CoveyObjectsShortOfCopies", owner)
	w.launch(inB)
	w.awaitCopies("acme", 3)
	w.awaitResolved("CoveyObjectsShortOfCopies")
	w.wantFiredOnly("CoveyNodeDown", "CoveyPeerUnreachable", "CoveyNodeMissing", "CoveyQuorumInOneZone", "CoveyObjectsShortOfCopies", "CoveyBackgroundFailing")

	w.wipeAtOnce(owner, inB)
	w.awaitAlert("CoveyObjectsWaitingForVote", inA)
	w.awaitAlert("CoveyDurabilityIncident", inA)
}

func TestPrometheusAlertsOnWhatNodesDependOn(t *testing.T) {
	t.Parallel()
	w := startWatched(t, "a", "b", "c")
	owner, other := w.Nodes[0], w.Nodes[2]
	book := newLedger(t, owner, "acme")
	w.awaitCopies("acme", 3)
	w.awaitQuiet()
	w.wantFiredOnly()

	bucket := filepath.Join(w.Dir, "bucket")
	check(t, os.Rename(bucket, bucket+".away"))
	book.write(owner, 20)
	w.awaitAlert("CoveyBucketFailing", owner)
	check(t, os.Rename(bucket+".away", bucket))
	w.wantFiredOnly("CoveyBucketFailing", "CoveyBackgroundFailing")

	check(t, other.Terminate(t.Context()))
	expiring := t.TempDir()
	check(t, must(pki.OpenCA(w.keys+"/certs")).Issue(expiring, []string{"127.0.0.1"}, 20*24*time.Hour))
	other.Flags = append(other.Flags, "--tls-cert", expiring+"/tls.crt", "--tls-key", expiring+"/tls.key", "--node-min-free-mb", "1000000000")
	w.launch(other)
	w.awaitAlert("CoveyCertificateExpiring", other)
	w.awaitAlert("CoveyShortOfDisk", other)

	raiseQuotaAlarm(t, owner.Flag("--placement"))
	w.awaitAlert("CoveyPlacementFull")

	w.StopEtcd()
	for _, n := range w.Nodes {
		w.awaitAlert("CoveyPlacementDown", n)
	}
}

// raiseQuotaAlarm does what etcd does when its database passes the quota.
func raiseQuotaAlarm(t *testing.T, etcd string) {
	connection := must(grpc.NewClient(etcd, grpc.WithTransportCredentials(insecure.NewCredentials())))
	defer connection.Close()
	maintenance := etcdserverpb.NewMaintenanceClient(connection)
	member := must(maintenance.Status(t.Context(), &etcdserverpb.StatusRequest{})).Header.MemberId
	_, err := maintenance.Alarm(t.Context(), &etcdserverpb.AlarmRequest{Action: etcdserverpb.AlarmRequest_ACTIVATE, MemberID: member, Alarm: etcdserverpb.AlarmType_NOSPACE})
	check(t, err)
}
