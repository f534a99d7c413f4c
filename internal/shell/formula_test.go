package shell

import "testing"

func TestNoTextBecomesAFormula(t *testing.T) {
	for text, want := range map[string]string{
		"=1+1": "'=1+1", "+a": "'+a", "-inf": "'-inf", "@SUM(1)": "'@SUM(1)", "＝1": "'＝1", " =1": "' =1", "\n=1": "'\n=1", "\t=1": "'\t'=1",
		"a;=1": "a;'=1", `a; "=1`: `a;' "=1`, "-5": "-5", "+1.5e3": "+1.5e3", "a=b; c-d": "a=b; c-d", "": "",
	} {
		if got := inert(text); got != want {
			t.Errorf("%q becomes %q, want %q", text, got, want)
		}
	}
}
