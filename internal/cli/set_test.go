package cli

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/coveydb/covey/client"
)

func TestSet(t *testing.T) {
	o := newOperator(t)
	for line, cause := range map[string]string{
		"set":                             "NAME is missing",
		"set block=all":                   "NAME is missing",
		"set none block=all":              "NOT_FOUND",
		"set none":                        "NOT_FOUND",
		"set acme block":                  "not KEY=VALUE",
		"set acme block=some":             "none, writes or all",
		"set acme block=all block=":       "more than once",
		"set acme size=1":                 `no setting "size"`,
		"set acme size=":                  `no setting "size"`,
		"set acme max_size_mb=1GB":        "whole number",
		"set acme protected=yes":          "true or false",
		"set acme labels=a":               "label.NAME=TEXT",
		"set acme label.=a":               "a label's name",
		"set acme label.a=\xff":           "not UTF-8",
		"set acme label.a=1 labels=":      "both set and unset",
		"set --prefix= block=all":         "--prefix is empty",
		"set --prefix a acme block=all":   "and not both",
		"set a* block=all":                "use --prefix",
		"set --prefixes block=all":        "no arguments",
		"token revoke":                    "either one token",
		"token revoke a.b.c --object a":   "either one token",
		"token revoke --object=":          "INVALID_NAME",
		"token revoke a.b.c":              "asks for no token",
		"delete acme --revoke":            "revoke every token that names it",
		"delete none --revoke --yes":      "nothing was revoked",
		"delete none --revoke --purge -y": "nothing was revoked",
	} {
		o.fails(line, cause)
	}
	o.prints("set --prefix ac max_size_mb=100 max_calls_per_sec=50 label.plan=free", "prefix ac")
	o.prints("set acme max_calls_per_sec=unlimited block=all label.n=007 labels.sum=1+1=2 label.way=\u202eup", "")
	o.prints("set acme block=", "")
	o.prints("set acme", `KEY                VALUE       FROM
block              none        default
max_size_mb        100         prefix ac
max_calls_per_sec  unlimited   object
protected          false       default
begin              deferred    default
capture            false       default
label.n            007         object
label.plan         free        prefix ac
label.sum          1+1=2       object
label.way          "\u202eup"  object
`)
	o.prints("inspect acme", `max_size_mb=100 max_calls_per_sec=unlimited label.n=007 label.plan=free label.sum="1+1=2" label.way="\u202eup"`)
	o.prints("set --prefixes", "ac      max_size_mb=100 max_calls_per_sec=50 label.plan=free\n")
	o.prints("__complete set ac", "acme\n")
	o.prints("__complete set acme bl", "block=writes\n")
	var settings client.Settings
	if err := json.Unmarshal([]byte(o.prints("set --prefix ac --json", "")), &settings); err != nil || settings.MaxCallsPerSec != 50 {
		t.Errorf("%+v, %v", settings, err)
	}

	o.prints("verify", "0 problems")
	o.stop()
	if err := os.WriteFile(strings.TrimPrefix(o.bucket, "file://")+"/policy/prefixes", []byte("{}"), 0o600); err != nil {
		t.Fatal(err)
	}
	if out := o.fails("verify --bucket "+o.bucket, "1 problem"); !strings.Contains(out, "policy/prefixes: ") {
		t.Errorf("the key is not named: %s", out)
	}
}
