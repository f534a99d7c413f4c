package history

import "sync"

// chargeStepBytes spares most writes a charge.
const chargeStepBytes = 256 << 10

// allowance charges for the disk that an operation's drafts take.
type allowance struct {
	charge func(bytes int64) error

	mu sync.Mutex
	// refusal is the cause of a failed write, which SQLite reduces to a code.
	refusal error
}

// meter charges an allowance for the most that one file has come to. A nil one charges nothing.
type meter struct {
	allowance    *allowance
	chargedBytes int64
}

func (a *allowance) newMeter() *meter {
	if a == nil {
		return nil
	}
	return &meter{allowance: a}
}

func (m *meter) reach(sizeBytes int64) error {
	if m == nil {
		return nil
	}
	a := m.allowance
	a.mu.Lock()
	defer a.mu.Unlock()
	if lacking := sizeBytes - m.chargedBytes; lacking > 0 && a.refusal == nil {
		lacking = max(lacking, chargeStepBytes)
		a.refusal = a.charge(lacking)
		m.chargedBytes += lacking
	}
	return a.refusal
}
