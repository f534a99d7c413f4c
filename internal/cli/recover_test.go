package cli

import "testing"

func TestRecoverMustBeToldWhatAndThatALossIsAccepted(t *testing.T) {
	o := newOperator(t)
	for line, cause := range map[string]string{
		"recover --accept-loss":                 "NAME, --all or --prefix",
		"recover acme --all --accept-loss":      "not both",
		"recover acme --prefix a --accept-loss": "not both",
		"recover --prefix= --accept-loss":       "--prefix is empty",
		"recover --all":                         "add --accept-loss",
		"recover --prefix a --accept-damage":    "add --accept-loss",
		"recover --prefix b --accept-loss":      `no object's name begins with "b"`,
		"recover --prefix a/ --accept-loss":     "use only a-z",
	} {
		if out := o.fails(line, cause); out != "" {
			t.Errorf("covey %s printed %q", line, out)
		}
	}
	o.prints("__complete recover --prefix ac", "acme\n")
	o.prints("recover --prefix AC --accept-loss", "examined                     1\nneeded nothing               1\n")
	o.prints("recover --all --accept-loss --accept-damage --json", `"needed_nothing": 1`)
	o.prints("inspect acme", "sealed")
	o.prints("recover acme --accept-loss --accept-damage", "Nothing was lost")
}
