//go:build linux

package e2e_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
)

type pod struct {
	Metadata struct {
		Name, Namespace string
		Labels          map[string]string
	}
	Spec struct {
		NodeName   string
		Containers []struct {
			Env []struct {
				Name, Value string
				ValueFrom   struct{ FieldRef struct{ FieldPath string } }
			}
		}
	}
}

// environment fills in fields and $(NAME) as a kubelet would.
func (p pod) environment() map[string]string {
	fields, env := map[string]string{"metadata.name": p.Metadata.Name, "metadata.namespace": p.Metadata.Namespace}, map[string]string{}
	for label, value := range p.Metadata.Labels {
		fields["metadata.labels['"+label+"']"] = value
	}
	for _, variable := range p.Spec.Containers[0].Env {
		value := variable.Value + fields[variable.ValueFrom.FieldRef.FieldPath]
		for name, earlier := range env {
			value = strings.ReplaceAll(value, "$("+name+")", earlier)
		}
		env[variable.Name] = value
	}
	return env
}

func TestKubernetesSpreadsThePodsAndEvictsOneAtATime(t *testing.T) {
	t.Parallel()
	k := startControlPlane(t)
	// Left to itself, the scheduler would take the large machines, which are all in one zone.
	for _, name := range []string{"a1", "a2", "a3"} {
		k.addMachine(name, "a", 64)
	}
	k.addMachine("b1", "b", 1)
	k.addMachine("c1", "c", 1)
	k.addMachine("d1", "d", 64)
	k.run(`kubectl taint node d1 reserved=true:NoSchedule
		kubectl create namespace db
		kubectl label namespace db pod-security.kubernetes.io/enforce=restricted
		mkdir deploy`)
	k.awaitOutput("kubectl get serviceaccount default -o name", "serviceaccount/default")

	manifest, steps := repositoryFile("deploy/kubernetes.yml"), manualBlocks(t, "deploy.md", "Kubernetes")
	writeFiles(t, k.dir, map[string]string{
		"deploy/kubernetes.yml": manifest, "aws.env": "AWS_REGION=us-east-1\n",
		"misspelt.yml": strings.Replace(manifest, "minReadySeconds", "minReadySecond", 1),
	})
	k.wantRefusal("kubectl apply --dry-run=server -f misspelt.yml", `unknown field "spec.minReadySecond"`)
	install, scaleUp := steps[0], steps[1]
	if out := k.run(install); strings.Contains(out, "Warning") {
		t.Errorf("Kubernetes warns: %s", out)
	}
	k.wantPodsIn("a", "b", "c")
	k.run(scaleUp)
	k.wantPodsIn("a", "a", "b", "c")

	k.run(`kubectl get pods -o name | xargs kubectl patch --subresource status \
		--patch '{"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}'`)
	k.awaitOutput("kubectl get poddisruptionbudget covey -o jsonpath={.status.currentHealthy}", "4")
	k.run(eviction("covey-0"))
	k.wantRefusal(eviction("covey-1"), "disruption budget")
}

// wantPodsIn waits until there is a pod on a machine for each zone, and checks the settings that each would start with.
func (k *controlPlane) wantPodsIn(zones ...string) {
	k.t.Helper()
	k.awaitOutput("kubectl get pods --field-selector spec.nodeName!= -o name | wc -l", fmt.Sprint(len(zones)))
	var pods struct{ Items []pod }
	check(k.t, json.Unmarshal([]byte(k.run("kubectl get pods -o json")), &pods))
	var told []string
	for _, p := range pods.Items {
		env := p.environment()
		settings := settingsFrom(k.t, func(name string) string { return env[name] })
		if told = append(told, settings.Zone); settings.Zone != p.Spec.NodeName[:1] || settings.Advertise != p.Metadata.Name+".covey-nodes.db.svc:8081" {
			k.t.Errorf("%s on %s has the zone %q and the address %s", p.Metadata.Name, p.Spec.NodeName, settings.Zone, settings.Advertise)
		}
	}
	if slices.Sort(told); !slices.Equal(told, zones) {
		k.t.Fatalf("the pods are in the zones %q, want %q", told, zones)
	}
}

func eviction(pod string) string {
	return fmt.Sprintf(`echo '{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": %q}}' |
		kubectl create --raw /api/v1/namespaces/db/pods/%[1]s/eviction -f -`, pod)
}
