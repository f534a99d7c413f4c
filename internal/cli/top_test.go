package cli

import (
	"strings"
	"testing"

	"github.com/coveydb/covey/client"
)

func TestTopRedrawsWithinTheTerminalAndOutlastsAnOutage(t *testing.T) {
	top := client.Top{
		Objects:    []client.ObjectLoad{{Name: "acme", Workload: client.Workload{CallsPerSec: 2.5}}, {Name: "below"}},
		Total:      client.Workload{CallsPerSec: 1200.4},
		Unanswered: []client.SilentNode{{Name: "n3", Problem: "it was silent"}},
	}
	expired := &client.Error{Code: client.CodeUnauthorized}
	outcomes := []error{&client.Error{Code: client.CodeUnavailable}, nil, expired}
	var out strings.Builder
	err := watchTop(t.Context(), &out, func() (_ client.Top, err error) {
		err, outcomes = outcomes[0], outcomes[1:]
		return top, err
	}, func() (int, int) { return 18, 5 })
	frames := strings.Split(strings.ReplaceAll(out.String(), "\x1b[K", ""), "\x1b[H")
	const want = "n3 did not answer\nOBJECT  CALLS/S  \n(all)   1200     \nacme    2.5      \n\x1b[J"
	if client.ErrorCode(err) != expired.Code || len(frames) != 3 || !strings.HasPrefix(frames[1], "No node answers") || frames[2] != want {
		t.Errorf("%q, %v", frames, err)
	}
}
