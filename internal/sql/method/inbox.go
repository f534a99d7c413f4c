package method

// A row of the inbox is the outcome of one attempt or, with floor, says that the sender has done with it and with all before.

// codeRestored is that of a call which is set aside at once, since only an operator can tell whether it was made.
const codeRestored = "RESTORED"

// mayHaveBeenMade also answers an attempt below the floor. Only a restore can have brought back one that its sender still asks about.
const mayHaveBeenMade = codeRestored + ": a restore has brought this call back, and cannot tell whether it was made"

type delivery struct {
	Sender   string  `json:"sender"`
	Attempt  attempt `json:"attempt"`
	Floor    attempt `json:"floor"`
	Method   string  `json:"method,omitempty"`
	Argument []byte  `json:"argument,omitempty"`
	// Refusal, unless empty, is recorded as the attempt's failure, and nothing runs. A method that fails takes its transaction with it, so it cannot record that.
	Refusal string `json:"refusal,omitempty"`
}

// deliver returns the attempt's one outcome: its error, or nothing.
var deliver = own[delivery, string]{name: "deliver"}.runs(func(tx *Tx, d delivery) (string, error) {
	known, err := tx.onInbox("SELECT iif(floor, ?4, error) FROM "+inbox+
		" WHERE sender = ?1 AND (epoch, attempt) >= (?2, ?3) AND (floor OR (epoch, attempt) = (?2, ?3)) ORDER BY epoch, attempt LIMIT 1", d.Sender, d.Attempt.Epoch, d.Attempt.Number, mayHaveBeenMade)
	if err != nil {
		return "", err
	}
	if len(known) > 0 {
		return string(known[0].Bytes), nil
	}
	if _, err := tx.onInbox("DELETE FROM "+inbox+" WHERE sender = ? AND (epoch, attempt) < (?, ?)", d.Sender, d.Floor.Epoch, d.Floor.Number); err != nil {
		return "", err
	}
	_, err = tx.onInbox("INSERT INTO "+inbox+" VALUES (?1, ?2, ?3 - 1, NULL, true), (?1, ?4, ?5, ?6, false)",
		d.Sender, d.Floor.Epoch, d.Floor.Number, d.Attempt.Epoch, d.Attempt.Number, d.Refusal)
	if err == nil && d.Refusal == "" {
		_, err = tx.run(d.Method, d.Argument, false)
	}
	return d.Refusal, err
})
