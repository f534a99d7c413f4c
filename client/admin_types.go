package client

import "time"

// ClusterStatus describes a cluster, as the node that answered sees it.
type ClusterStatus struct {
	// Self is that node's id. The first release leaves it empty.
	Self string `json:"self"`
	// Nodes are the live ones.
	Nodes []NodeInfo `json:"nodes"`
	// Missing are those that have gone, and were neither drained by [Admin.Drain] nor removed.
	Missing []MissingNode `json:"missing"`
	// FormatLevel names the formats that the cluster writes. A node that cannot read them cannot join.
	FormatLevel int `json:"format_level"`
}

// NodeInfo describes a live node.
type NodeInfo struct {
	Name string `json:"name"`
	// ID is the node's public key in hex. A wiped disk gets a new one.
	ID       string    `json:"id"`
	URL      string    `json:"url"`
	PeerAddr string    `json:"peer_addr"`
	Version  string    `json:"version"`
	Started  time.Time `json:"started"`
	// Reachable is false while the node that answered cannot reach this one.
	Reachable bool `json:"reachable"`
	Draining  bool `json:"draining"`
	// Starting holds until the other nodes reach it.
	Starting bool `json:"starting,omitempty"`
	// ShortOfDisk means that it takes no new copies.
	ShortOfDisk bool   `json:"short_of_disk,omitempty"`
	Zone        string `json:"zone,omitempty"`
	// ReadsFormatLevel is the newest that the node knows, and AllowsFormatLevel the
	// highest that it lets the cluster rise to. Both are 0 if the node that answered
	// is of a release that has no levels.
	ReadsFormatLevel  int `json:"reads_format_level"`
	AllowsFormatLevel int `json:"allows_format_level"`
	// Load is nil unless it was asked for, and the node answered.
	Load *NodeLoad `json:"load,omitempty"`
	// Problem says why a node that was asked for its load is not ready, or gave none.
	Problem string `json:"problem,omitempty"`
}

// MissingNode describes a node that the cluster waits for.
type MissingNode struct {
	Name    string `json:"name"`
	ID      string `json:"id"`
	URL     string `json:"url"`
	Zone    string `json:"zone,omitempty"`
	Version string `json:"version"`
	// Since is when it was last there, to within seconds.
	Since time.Time `json:"since"`
	// Stopped is set if it shut down cleanly.
	Stopped bool `json:"stopped"`
}

// NodeLoad is what a node is doing. The totals count from its start.
type NodeLoad struct {
	// Resident counts the objects that the node owns.
	Resident int    `json:"resident"`
	Calls    uint64 `json:"calls"`
	Commits  uint64 `json:"commits"`
	// ReleaseSeconds is the time that those commits took to become durable, summed.
	ReleaseSeconds float64 `json:"release_seconds"`
	Takeovers      uint64  `json:"takeovers"`
	Incidents      uint64  `json:"incidents"`
	// The lags are those of the resident object that is furthest behind.
	ReplicaLagBytes uint64 `json:"replica_lag_bytes"`
	BucketLagBytes  uint64 `json:"bucket_lag_bytes"`
}

// Position names one state of an object. Positions compare field by field.
type Position struct {
	Epoch      uint64 `json:"epoch"`
	Generation uint64 `json:"generation"`
	// Length counts the bytes of log since the object's creation.
	Length uint64 `json:"length"`
}

// ObjectInfo is what is known of an object without waking it.
type ObjectInfo struct {
	Name       string `json:"name"`
	Epoch      uint64 `json:"epoch"`
	Generation uint64 `json:"generation"`
	// Owner is a node's name, or nil if the object has no owner.
	Owner *string `json:"owner"`
	// Set names the nodes that hold copies, or held them last.
	Set []string `json:"set"`
	// Quorum is how many of them hold a write before it is acknowledged.
	Quorum int `json:"quorum"`
	// Sealed means that the object is idle, and the bucket holds every write.
	Sealed bool `json:"sealed"`
	// Position is the newest that is known: the owner's, or else the bucket's.
	Position Position `json:"position"`
	// Released is the newest position that is known to be durable.
	Released Position   `json:"released"`
	Members  []Member   `json:"members"`
	Bucket   BucketCopy `json:"bucket"`
	// SizeBytes is the size of the database at the bucket's position. Just after
	// a very large write, it is an estimate.
	SizeBytes uint64 `json:"size_bytes"`
	// Restorable is the times that a restore, a fork or an export can go back to.
	Restorable *TimeRange `json:"restorable"`
	// Loss is the last one that was accepted, or nil.
	Loss     *Loss    `json:"loss"`
	Settings Settings `json:"settings"`
	Usage    Usage    `json:"usage"`
	// LastOperation changes when the content is replaced whole: by a create, an import, a fork, a restore or a deletion.
	LastOperation uint64 `json:"last_operation"`
	// TokensRevokedBefore is zero unless the tokens that name the object have been revoked.
	TokensRevokedBefore time.Time `json:"tokens_revoked_before,omitzero"`
	// Created is zero if it is not known.
	Created time.Time `json:"created,omitzero"`
	// Parent is the object that this one was forked from, if any.
	Parent string `json:"parent,omitempty"`
	// Expires is when it deletes itself, or zero.
	Expires time.Time `json:"expires,omitzero"`
	// Migration is nil until the object has been compared with a prefix's schema.
	Migration *ObjectMigration `json:"migration,omitempty"`
	// Calls has the first of its scheduled calls, or is nil if it has none.
	Calls *ScheduledCalls `json:"calls,omitempty"`
}

// ObjectMigration is how far an object's migrations have got, as the bucket has it. The object may be ahead.
type ObjectMigration struct {
	// Name is that of the last one applied, if any was.
	Name string `json:"name,omitempty"`
	// Error says why the next one failed, if it did.
	Error string `json:"error,omitempty"`
}

// Usage is what an object's calls have cost since its creation.
type Usage struct {
	Calls uint64 `json:"calls"`
	// RowsWritten counts as total_changes() does.
	RowsWritten uint64 `json:"rows_written"`
	// PagesRead counts each page that a statement asked for, cached or not.
	PagesRead uint64 `json:"pages_read"`
	// RunSeconds is the time in statements, without their waits.
	RunSeconds float64 `json:"run_seconds"`
}

// Member is one node of an object's set.
type Member struct {
	Name string `json:"name"`
	ID   string `json:"id"`
	// Role is "owner" or "replica".
	Role string `json:"role"`
	Live bool   `json:"live"`
	// Position is what it has acknowledged, or nil if no owner says.
	Position *Position `json:"position"`
	// LagBytes is how far that is behind the object's position.
	LagBytes uint64 `json:"lag_bytes"`
}

// BucketCopy is what the bucket holds of an object.
type BucketCopy struct {
	Position Position `json:"position"`
	LagBytes uint64   `json:"lag_bytes"`
	// LastCommit is the time of the newest write that it holds.
	LastCommit time.Time `json:"last_commit"`
}

// TimeRange includes both of its ends.
type TimeRange struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
}

// Loss is a takeover that went on without a vote. Writes that were acknowledged
// after From, if there were any, are gone.
type Loss struct {
	// Epoch began with the loss, at Time.
	Epoch uint64    `json:"epoch"`
	Time  time.Time `json:"time"`
	From  Position  `json:"from"`
	// LastCommit is the time of the newest write that was kept, if that is still known.
	LastCommit time.Time `json:"last_commit,omitzero"`
}

// History is the record of an object's takeovers.
type History struct {
	Name string `json:"name"`
	// Transitions come newest first.
	Transitions []Transition `json:"transitions"`
	// Checked counts the records whose signatures, place in the chain and
	// verdict were checked, and Failed those that have a Problem.
	Checked int `json:"checked"`
	Failed  int `json:"failed"`
	// More means that there are older records than those listed.
	More bool `json:"more"`
}

// Transition is the evidence that one takeover left. One that is missing or
// unreadable has only Key and Problem. Nodes go by the names that they had.
type Transition struct {
	// Key is where the bucket holds the record.
	Key string `json:"key"`
	// Problem says why the record fails verification, if it does.
	Problem   string    `json:"problem,omitempty"`
	Time      time.Time `json:"time,omitzero"`
	FromEpoch uint64    `json:"from_epoch,omitempty"`
	Epoch     uint64    `json:"epoch,omitempty"`
	FromOwner string    `json:"from_owner,omitempty"`
	Owner     string    `json:"owner,omitempty"`
	// Source is the node whose copy the new owner took up, or empty for the bucket's.
	Source  string   `json:"source,omitempty"`
	Verdict *Verdict `json:"verdict,omitempty"`
	// Refusal is the verdict that the new owner had to catch up from, or nil.
	Refusal *Verdict `json:"refusal,omitempty"`
	// Votes has one entry for each member of the old set.
	Votes []Vote `json:"votes"`
}

// Verdict is a counted vote.
type Verdict struct {
	// Outcome is "Promoted", "CandidateBehindVoters", or "QuorumMiss" where a loss was accepted.
	Outcome string `json:"outcome"`
	// Candidate is the position that was voted on.
	Candidate Position `json:"candidate"`
	Votes     int      `json:"votes"`
	Required  int      `json:"required"`
	// MostComplete names the member that held the most, if any had a copy.
	MostComplete string `json:"most_complete,omitempty"`
}

// Vote is one member's part in a takeover.
type Vote struct {
	Node string `json:"node"`
	// Vote is "granted", "ahead" (it held more than the candidate), "abstained"
	// (its copy was damaged), "refused" (it knew a newer epoch) or "absent".
	Vote string `json:"vote"`
	// Position is that of its copy, or nil if it reported none.
	Position *Position `json:"position"`
}
