package router

import (
	"testing"

	"github.com/coveydb/covey/internal/call"
)

func TestNoRefusalFollowsATryThatMayHaveWritten(t *testing.T) {
	for _, code := range []string{call.CodeUnavailable, call.CodeBlocked, call.CodeRateLimited, call.CodeCancelled, call.CodeLimitExceeded, call.CodeNotFound} {
		for mayHaveRun, want := range map[bool]string{false: code, true: call.CodeOutcomeUnknown} {
			j := &journey{mayHaveRun: mayHaveRun, knowsIfOnlyReads: true}
			if got := j.honest(call.Fail(code, "refused")).GetCode(); got != want {
				t.Errorf("%s became %s, want %s", code, got, want)
			}
		}
	}
}
