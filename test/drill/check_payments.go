package main

import "time"

// booking is a debit or a credit, as an object holds it at the end.
type booking struct {
	object string
	at     time.Time
}

// checkPayments needs the final state of every object, with no call pending.
// earliness is what wrong clocks can account for.
func (p problems) checkPayments(operations []*operation, final map[string]state, earliness func(*operation) time.Duration) {
	debits, credits := map[int64][]booking{}, map[int64][]booking{}
	var total int64
	for object, s := range final {
		for _, row := range s.Debits {
			debits[row[0]] = append(debits[row[0]], booking{object, time.UnixMicro(row[1])})
		}
		for _, row := range s.Credits {
			credits[row[0]] = append(credits[row[0]], booking{object, time.UnixMicro(row[1])})
		}
		for _, row := range s.Purse {
			total += row[0]
		}
	}
	if total != 0 {
		p.add(wrongTotal, "the purses add up to %d, and began at 0", total)
	}
	for _, op := range operations {
		if op.Kind == opPay {
			token := op.Payment.Token
			p.checkPayment(op, debits[token], credits[token], earliness(op))
			delete(debits, token)
			delete(credits, token)
		}
	}
	if len(debits)+len(credits) > 0 {
		p.add(phantomWrite, "nobody ordered the debits %v, or the credits %v", debits, credits)
	}
}

func (p problems) checkPayment(op *operation, debits, credits []booking, earliness time.Duration) {
	switch order := op.Payment; {
	case len(debits) > 1:
		p.add(duplicateWrite, "%v has the debits %v", op, debits)
	case len(debits) == 0 && op.Outcome == done:
		p.add(lostWrite, "%v", op)
	case len(debits) == 1 && (op.Outcome == refused || order.Abort):
		p.add(refusedWriteRan, "%v", op)
	case len(credits) < len(debits):
		p.add(callNotMade, "%v", op)
	case len(credits) > len(debits):
		p.add(extraCall, "%v has %d debits, and the credits %v", op, len(debits), credits)
	case len(debits) == 0:
	case debits[0].object != op.Object || credits[0].object != order.Payee:
		p.add(phantomWrite, "%v went from %s to %s", op, debits[0].object, credits[0].object)
	case credits[0].at.UnixMicro() < order.Due.Add(-earliness).UnixMicro():
		p.add(earlyCall, "%v was credited %s early", op, order.Due.Sub(credits[0].at))
	}
}
