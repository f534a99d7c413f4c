package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"os"
	"sync"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/test/drill/payment"
)

// outcome is what a client may conclude from how an operation ended.
type outcome string

const (
	done    outcome = "ok"
	refused outcome = "refused" // it had no effect
	unknown outcome = "unknown" // it had its effect once, or never
)

func outcomeOf(err error) outcome {
	switch code := client.ErrorCode(err); {
	case err == nil:
		return done
	case code == "" || code == client.CodeOutcomeUnknown:
		return unknown
	}
	return refused
}

// The kinds of operation.
const (
	opRead     = "read"     // Saw is the register's value.
	opWrite    = "write"    // The register becomes Value.
	opSwap     = "swap"     // The register becomes Value if it is Old. Saw is what it is afterwards.
	opAppend   = "append"   // The log gets the token Value, in Row.
	opTail     = "tail"     // Row is the log's last, and Saw its token.
	opTransfer = "transfer" // Money moves, and the log gets the token Value, in Row.
	opAudit    = "audit"    // Saw is the sum of all accounts.
	opBulk     = "bulk"     // A table that is never checked grows, is dropped, or is vacuumed.
	opPay      = "pay"      // The object is debited, and schedules the credit of Payment.

	opTenantWrite = "tenant write" // A parent and a child get the token Value.
	opTenantRead  = "tenant read"  // Tenant is what it holds.
	opMigrate     = "migrate"      // Every tenant gets the first Value migrations.

	opEntry    = "entry"            // A life gets the token Value, after Saw.
	opEntries  = "entries"          // Tokens are all that it has, and Saw is the last.
	opImport   = "import"           // It is made with Tokens, of which Value is the last.
	opReplace  = "replace"          // The same, whatever it had.
	opRestore  = "restore"          // It goes back to Past, when its last token was Value. Key names the order.
	opUndo     = "undo"             // A restore to the undo_at of the order whose key was Old.
	opDelete   = "delete"           // It is empty.
	opPurge    = "purge"            // It is empty, and has no past.
	opFork     = "fork"             // It is made as a copy of Source.
	opForkPast = "fork of the past" // The same as of Past, when the last token was Value.
)

// past is the time that an order goes back to.
type past struct {
	At time.Time `json:"at"`
	// Taken is no later than At, by the history's clock.
	Taken time.Duration `json:"taken"`
	// Expired is set if it may have been older than the retention.
	Expired bool `json:"expired,omitempty"`
}

// operation is one thing that a client did, and what it saw.
type operation struct {
	Start   time.Duration  `json:"start"`
	End     time.Duration  `json:"end"`
	Via     string         `json:"via"`
	Object  string         `json:"object"`
	Kind    string         `json:"kind"`
	Key     int64          `json:"key"`
	Value   int64          `json:"value,omitempty"`
	Old     int64          `json:"old,omitempty"`
	Saw     int64          `json:"saw"`
	Row     int64          `json:"row,omitempty"`
	Outcome outcome        `json:"outcome"`
	Tenant  *tenantState   `json:"tenant,omitempty"`
	Payment *payment.Order `json:"payment,omitempty"`
	Tokens  []int64        `json:"tokens,omitempty"`
	Source  string         `json:"source,omitempty"`
	Past    *past          `json:"past,omitempty"`
	// Guest is set if the token may be refused, and Barred says why it must be.
	Guest  bool   `json:"guest,omitempty"`
	Barred string `json:"barred,omitempty"`

	Code     string `json:"code,omitempty"`
	Error    string `json:"error,omitempty"`
	ServedBy string `json:"served_by,omitempty"`
	Role     string `json:"role,omitempty"`
}

func (op *operation) String() string {
	text, _ := json.Marshal(op)
	return string(text)
}

// history collects operations as they end. Its times count from begun.
type history struct {
	begun time.Time

	mu         sync.Mutex
	operations []*operation
	// owners has the node that last answered as each object's owner.
	owners map[string]string
}

func (h *history) record(op *operation, do func() error) error {
	op.Start = time.Since(h.begun)
	err := do()
	h.end(op, err)
	return err
}

// end adds an operation that has its start.
func (h *history) end(op *operation, err error) {
	op.End, op.Outcome = time.Since(h.begun), outcomeOf(err)
	if err != nil {
		op.Code, op.Error = cmp.Or(client.ErrorCode(err), "no answer"), err.Error()
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.operations = append(h.operations, op)
	if op.Role == "owner" {
		h.owners[op.Object] = op.ServedBy
	}
}

func (h *history) owner(object string) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.owners[object]
}

func (h *history) save(path string) error {
	var lines bytes.Buffer
	for _, op := range h.operations {
		lines.WriteString(op.String() + "\n")
	}
	return os.WriteFile(path, lines.Bytes(), 0o600)
}
