package router

import (
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/protocol"
)

// A call that a seal cuts short runs again on the next owner. If the seal was for a deletion, that would
// bring the name back, with a former tenant's data. A call that had only just arrived counts as a new one.
const underWayTime = 100 * time.Millisecond

// noteCut is told of a try that must be routed again. The epoch must have been the object's at some moment of
// that try. A deposed owner's will not do: the deletion may be older than the call.
func (j *journey) noteCut(epoch protocol.Epoch, lasted time.Duration) {
	if lasted >= underWayTime {
		j.setCut(epoch)
	}
}

func (j *journey) setCut(epoch protocol.Epoch) {
	if j.cutAt == 0 && epoch != 0 && j.request != nil {
		j.cutAt, j.wants.Create = epoch, false
	}
}

func (j *journey) deleted() *call.Failure {
	return call.Fail(call.CodeNotFound, "%s was deleted while the call was under way", j.name)
}

// explainAbsence says why a call did not create its object, where it would usually have.
func (j *journey) explainAbsence(err error) error {
	switch {
	case j.cutAt != 0:
		return j.deleted()
	case j.request != nil && !j.router.Policy.MayCreate(j.name):
		return call.Fail(call.CodeNotFound, "%v, and a block on its prefix keeps it from being created", err)
	}
	return err
}
