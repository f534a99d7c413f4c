package client

import (
	"context"
	"net/http"
)

// Health is all that an operator needs to know of a cluster. Its nodes come with their load.
type Health struct {
	ClusterStatus
	Placement PlacementHealth `json:"placement"`
	Bucket    BucketHealth    `json:"bucket"`
	Objects   ObjectsHealth   `json:"objects"`
	// Problems says, a sentence each, what needs an operator. It is empty if nothing does.
	Problems []string `json:"problems"`
}

// PlacementHealth describes etcd.
type PlacementHealth struct {
	Embedded bool `json:"embedded"`
	// Quorum means that etcd has just answered a request that needs one.
	Quorum bool `json:"quorum"`
	// Full means that it refuses writes at its quota.
	Full bool `json:"full"`
	// Members are embedded etcd's voters, or the endpoints that were given for an external one.
	Members []PlacementMember `json:"members"`
}

// PlacementMember is one member of etcd.
type PlacementMember struct {
	Address string `json:"address"`
	// Node and Zone are those of the node that has the seat, where that is known.
	Node   string `json:"node,omitempty"`
	Zone   string `json:"zone,omitempty"`
	Up     bool   `json:"up"`
	Leader bool   `json:"leader"`
	// Bytes and QuotaBytes are zero if the member does not say.
	Bytes      int64 `json:"bytes,omitempty"`
	QuotaBytes int64 `json:"quota_bytes,omitempty"`
	// Problem says why it is not up.
	Problem string `json:"problem,omitempty"`
}

// BucketHealth is the outcome of one small write by each node.
type BucketHealth struct {
	URL string `json:"url"`
	// Up means that every write worked. Else Failing names the nodes whose writes did not, and Problem has one's error.
	Up      bool     `json:"up"`
	Failing []string `json:"failing,omitempty"`
	Problem string   `json:"problem,omitempty"`
}

// ObjectsHealth counts the objects of the nodes that answered.
type ObjectsHealth struct {
	Resident int `json:"resident"`
	// ShortOfCopies have fewer than OBJECT_REPLICAS that are keeping up.
	ShortOfCopies ObjectList `json:"short_of_copies"`
	// WaitingForVote have no owner, since too few of their replicas answer.
	WaitingForVote ObjectList `json:"waiting_for_vote"`
	// QuorumInOneZone could lose writes with one zone. It is empty if no node has a zone.
	QuorumInOneZone ObjectList `json:"quorum_in_one_zone"`
	// Unreported names the nodes whose objects are left out: they did not answer, or run the first release.
	Unreported []string `json:"unreported,omitempty"`
}

// ObjectList counts some objects, and names the first hundred.
type ObjectList struct {
	Count int      `json:"count"`
	Names []string `json:"names"`
}

// Health asks every node, etcd and the bucket, and answers within seconds even if some are down.
// A node of the first release fails it with [CodeNotFound].
func (a Admin) Health(ctx context.Context) (health Health, err error) {
	err = a.call(ctx, adminRequest{method: http.MethodGet, path: "/health"}, &health)
	return health, err
}

// StopVerdict says whether a node can be stopped now with no harm.
type StopVerdict struct {
	Node    string `json:"node"`
	CanStop bool   `json:"can_stop"`
	// Reasons says why not.
	Reasons []string `json:"reasons"`
	// Unchecked is [ObjectsHealth.Unreported].
	Unchecked []string `json:"unchecked,omitempty"`
}

// CanStop judges stopping the node with a name or an id, as a rolling restart does.
func (a Admin) CanStop(ctx context.Context, node string) (verdict StopVerdict, err error) {
	err = a.call(ctx, aboutNode(http.MethodGet, node, "/can-stop"), &verdict)
	return verdict, err
}
