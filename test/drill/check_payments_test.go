package main

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/test/drill/payment"
)

// Each history is one payment of 5 from a to b, with token 1, that is due at microsecond 100.
func TestPaymentChecks(t *testing.T) {
	debit, credit := table{{1, 90}}, table{{1, 100}}
	paid, received := state{Purse: table{{-5}}, Debits: debit}, state{Purse: table{{5}}, Credits: credit}
	for name, c := range map[string]struct {
		outcome outcome
		abort   bool
		a, b    state
		want    []string
	}{
		"an acknowledged one":              {outcome: done, a: paid, b: received},
		"an unknown one that ran":          {outcome: unknown, a: paid, b: received},
		"an unknown one that did not":      {outcome: unknown},
		"a refused one":                    {outcome: refused},
		"an acknowledged one that is lost": {outcome: done, want: []string{lostWrite}},
		"a refused one that ran":           {outcome: refused, a: paid, b: received, want: []string{refusedWriteRan}},
		"an aborted one that ran":          {outcome: unknown, abort: true, a: paid, b: received, want: []string{refusedWriteRan}},
		"no credit":                        {outcome: unknown, a: paid, want: []string{callNotMade, wrongTotal}},
		"a credit with no debit":           {outcome: refused, abort: true, b: received, want: []string{extraCall, wrongTotal}},
		"two credits":                      {outcome: done, a: paid, b: state{Purse: table{{10}}, Credits: slices.Repeat(credit, 2)}, want: []string{extraCall, wrongTotal}},
		"two debits":                       {outcome: done, a: state{Debits: slices.Repeat(debit, 2)}, b: state{Credits: slices.Repeat(credit, 2)}, want: []string{duplicateWrite}},
		"an early credit":                  {outcome: done, a: paid, b: state{Purse: table{{5}}, Credits: table{{1, 99}}}, want: []string{earlyCall}},
		"a credit on another object":       {outcome: done, a: state{Debits: debit, Credits: credit}, want: []string{phantomWrite}},
		"a credit that nobody ordered":     {outcome: refused, b: state{Credits: table{{2, 100}}}, want: []string{phantomWrite}},
		"half of a credit":                 {outcome: done, a: paid, b: state{Credits: credit}, want: []string{wrongTotal}},
	} {
		order, found := &payment.Order{Token: 1, Payee: "b", Amount: 5, Due: time.UnixMicro(100), Abort: c.abort}, problems{}
		found.checkPayments([]*operation{{Object: "a", Kind: opPay, Payment: order, Outcome: c.outcome}}, map[string]state{"a": c.a, "b": c.b},
			func(*operation) time.Duration { return 0 })
		if !slices.Equal(slices.Sorted(maps.Keys(found)), c.want) {
			t.Errorf("%s: found %v, want %q", name, found, c.want)
		}
	}
}

func TestOnlyAnAbortedPaymentMayFail(t *testing.T) {
	for _, abort := range []bool{false, true} {
		h, found := &history{}, problems{}
		h.end(&operation{Kind: opPay, Payment: &payment.Order{Abort: abort}}, &client.Error{Code: client.CodeMethodFailed})
		if found.checkAnswers(h.operations); abort != (len(found) == 0) {
			t.Errorf("with abort %v: found %v", abort, found)
		}
	}
}
