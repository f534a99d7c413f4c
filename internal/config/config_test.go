package config

import (
	"flag"
	"fmt"
	"io"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
)

// parse takes a command line, with any variables at its start.
func parse(line string) (*Settings, error) {
	env, args := map[string]string{}, strings.Fields(line)
	for ; len(args) > 0 && !strings.HasPrefix(args[0], "-"); args = args[1:] {
		name, value, _ := strings.Cut(args[0], "=")
		env[name] = value
	}
	s, flags := Default(), pflag.NewFlagSet("serve", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	s.AddFlags(flags)
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	return s, s.Resolve(flags, func(name string) string { return env[name] })
}

func mustParse(t *testing.T, line string) *Settings {
	t.Helper()
	s, err := parse(line)
	if err != nil {
		t.Fatalf("%s: %v", line, err)
	}
	return s
}

func TestFlagsWinOverVariables(t *testing.T) {
	s := mustParse(t, "COVEY_NAME=env COVEY_DATA_DIR=/d OBJECT_RETENTION_HOURS=0.001 OBJECT_REPLICA_SYNC=os LIMIT_VALUE_MB=0.5 "+
		"--name flag --no-auto-create --object-wal-rotate-kb 64 --object-quorum-loss proceed --node-suspect-ms 0")
	want := Default()
	want.Name, want.DataDir, want.Bucket, want.Replicas = "flag", "/d", "file:///d/bucket", 1
	want.Retention, want.ReplicaFsync, want.Limits.ValueBytes = 3600*time.Millisecond, false, 512<<10
	want.AutoCreate, want.RotateBytes, want.ProceedOnQuorumLoss, want.Suspect = false, 64<<10, true, 0
	if !reflect.DeepEqual(s, want) {
		t.Fatalf("got  %+v\nwant %+v", s, want)
	}
}

func TestOnlyALoneNodeHasOneReplica(t *testing.T) {
	for line, want := range map[string]int{
		"": 1, "OBJECT_REPLICAS=3": 3, "--object-replicas 3": 3, "--bucket file:///b": 3, "COVEY_BUCKET=s3://b": 3,
		"--placement 127.0.0.1:2379": 3, "--placement-listen 127.0.0.1:8079": 3,
	} {
		if got := mustParse(t, line).Replicas; got != want {
			t.Errorf("%q: %d replicas", line, got)
		}
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	for line, name := range map[string]string{
		"OBJECT_REPLICAS=0":                        "OBJECT_REPLICAS",
		"OBJECT_REPLICAS=2.5":                      "OBJECT_REPLICAS",
		"OBJECT_IDLE_SECS=NaN":                     "OBJECT_IDLE_SECS",
		"OBJECT_ACK_GATE_MS=15s":                   "OBJECT_ACK_GATE_MS",
		"OBJECT_RETENTION_HOURS=1e99":              "OBJECT_RETENTION_HOURS",
		"OBJECT_REPLICA_SYNC=never":                "OBJECT_REPLICA_SYNC",
		"COVEY_INSECURE=yes":                       "COVEY_INSECURE",
		"COVEY_NAME=a;b":                           "COVEY_NAME",
		"--node-ttl-secs -1":                       "--node-ttl-secs",
		"--listen 8080":                            "--listen",
		"--listen 127.0.0.1:8081":                  "--peer-listen",
		"--advertise 0.0.0.0:1":                    "--advertise",
		"--bucket /tmp/b":                          "--bucket",
		"--log-level loud":                         "--log-level",
		"--join 127.0.0.1:1":                       "--bucket",
		"--join a:1 --placement b:1":               "external",
		"--placement-user u":                       "--placement",
		"--placement http://a:1,https://b:1":       "TLS",
		"--tls-cert c":                             "--tls-key",
		"--peer-listen :1 --insecure":              "--advertise",
		"--peer-listen 10.0.0.1:1 --insecure":      "--placement-listen",
		"--listen :1 --tls-cert c --tls-key k":     "--auth-keys",
		"--listen 10.0.0.1:1 --auth-keys k":        "--tls-cert",
		"--peer-listen 10.0.0.1:1 --placement a:1": "--peer-certs",
		"--placement-listen 10.0.0.1:1":            "--peer-certs",
	} {
		if _, err := parse(line); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: %v; want an error that names %s", line, err, name)
		}
	}
	mustParse(t, "--listen :1 --insecure")
	mustParse(t, "--listen :1 --auth-keys k --tls-cert c --tls-key k --peer-listen :2 --advertise a:2 --placement-listen :3 --peer-certs d")
}

// A value that is accepted must be shown in a form that is accepted too.
func FuzzValues(f *testing.F) {
	for _, seed := range []string{"1", "0.5", "os", "true", "a:1,b:2", "s3://b/p", "warn", "-Inf"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, section := range Default().sections() {
			for _, s := range section.settings {
				if s.value.Set(text) == nil && s.value.kind != "number" && s.value.Set(s.value.String()) != nil {
					t.Errorf("%s: %q became %q", s.variable, text, s.value)
				}
			}
		}
	})
}

var update = flag.Bool("update", false, "rewrite the tables of docs/settings.md")

func TestDocsListEverySetting(t *testing.T) {
	const path, marker = "../../docs/settings.md", "<!-- The rest is written by: go test ./internal/config -update -->\n"
	defaults := Default()
	defaults.Name = ""
	var tables strings.Builder
	for _, section := range defaults.sections() {
		fmt.Fprintf(&tables, "\n## %s\n\n| flag, variable | default | meaning |\n| --- | --- | --- |\n", section.title)
		for _, s := range section.settings {
			shown := s.value.String()
			if s.variable == "COVEY_NAME" {
				shown = "the host name"
			} else if shown != "" {
				shown = "`" + shown + "`"
			}
			fmt.Fprintf(&tables, "| `--%s`<br>`%s` | %s | %s |\n", s.flag(), s.variable, shown, s.help)
		}
	}
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	intro, written, _ := strings.Cut(string(page), marker)
	if *update {
		err = os.WriteFile(path, []byte(intro+marker+tables.String()), 0o644)
	} else if written != tables.String() {
		t.Fatal("docs/settings.md is out of date: run go test ./internal/config -update")
	}
	if err != nil {
		t.Fatal(err)
	}
}
