package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/test/drill/payment"
)

const (
	// paymentPause is the mean time between one payer's payments.
	paymentPause = 400 * time.Millisecond
	// sleeperDelay is well over the 30 s for which a scheduled call keeps its object awake.
	sleeperDelay = 45 * time.Second
)

// Each sleeper pays once and is then left alone, so that only its alarm can bring about the credit.
var sleepers = []string{"sleeper-0", "sleeper-1", "sleeper-2", "sleeper-3", "sleeper-4", "sleeper-5"}

// The counts of payments.
const (
	paymentsCredited = "credited"
	sleepersPaid     = "sleepers that paid"
	sleepersSealed   = "sleepers seen sealed"
)

// awaitMethods waits for the format level that scheduled calls need. It is not in the history.
func (d *drill) awaitMethods(ctx context.Context) (lacking error) {
	err := persist(ctx, "schedule a call", func(ctx context.Context) error {
		err := d.driver.Object(banks[0]).Call(ctx, payment.Debit.Name(), payment.Order{Payee: banks[0], Abort: true}, nil)
		switch client.ErrorCode(err) {
		case client.CodeMethodNotFound:
			lacking = fmt.Errorf("--binary must be a build of %s: %w", nodePackage, err)
		case client.CodeMethodFailed:
		default:
			return err
		}
		return nil
	})
	if err != nil {
		return err
	}
	return lacking
}

// startPayments has two clients for each hot object, and as many sleepers as can be due before the faults end.
func (d *drill) startPayments(ctx, stop context.Context, faultsEnd time.Time) {
	for _, payer := range slices.Repeat(hotObjects, 2) {
		d.repeat(ctx, stop, paymentPause, func(ctx context.Context) {
			delay := time.Duration(rand.N(2)) * rand.N(4*time.Second)
			_ = d.pay(ctx, payer, delay, rand.N(10) == 0)
		})
	}
	if window := time.Until(faultsEnd).Round(time.Second) - sleeperDelay; window >= 0 {
		for i, sleeper := range sleepers {
			d.load.running.Go(func() {
				sleep(stop, window*time.Duration(i)/time.Duration(len(sleepers)))
				d.payAndSleep(ctx, stop, sleeper, faultsEnd)
			})
		}
	}
}

func (d *drill) pay(ctx context.Context, payer string, delay time.Duration, abort bool) error {
	due := time.Now().Add(delay)
	// A cold object is paid in its turn, so that it still falls asleep.
	payees := slices.Concat(hotObjects, banks, []string{d.load.coldAt(due)})
	order := &payment.Order{Token: d.load.values.Add(1), Payee: payees[rand.N(len(payees))], Amount: 1 + rand.Int64N(50), Due: due, Abort: abort}
	return d.load.record(&operation{Via: "driver", Object: payer, Kind: opPay, Payment: order}, func() error {
		return d.driver.Object(payer).Call(ctx, payment.Debit.Name(), order, nil)
	})
}

func (d *drill) payAndSleep(ctx, stop context.Context, sleeper string, faultsEnd time.Time) {
	// A later payment would hold up the end of the run.
	lastChance, cancel := context.WithDeadline(stop, faultsEnd.Add(-sleeperDelay+5*time.Second))
	defer cancel()
	for ; lastChance.Err() == nil; sleep(lastChance, time.Second) {
		paying, cancel := context.WithTimeout(ctx, d.load.patience)
		err := d.pay(paying, sleeper, sleeperDelay, false)
		if cancel(); err == nil {
			d.tally(d.report.payments, sleepersPaid, 1)
			d.noteSeal(stop, sleeper)
			return
		}
	}
}

// noteSeal counts a sleeper that is sealed well before its alarm rings. Faults may keep it awake.
func (d *drill) noteSeal(stop context.Context, sleeper string) {
	ctx, cancel := context.WithTimeout(stop, sleeperDelay*3/4)
	defer cancel()
	for ; ctx.Err() == nil; sleep(ctx, time.Second) {
		if info, err := d.inspect(ctx, sleeper); err == nil && info.Sealed {
			d.note("%s is sealed", sleeper)
			d.tally(d.report.payments, sleepersSealed, 1)
			return
		}
	}
}

// awaitPayments wakes no payer, which would do its alarm's work.
func (d *drill) awaitPayments(ctx context.Context) {
	var calls client.ScheduledCalls
	for _, payer := range slices.Concat(hotObjects, sleepers) {
		err := persist(ctx, "see the calls of "+payer+" made", func(ctx context.Context) (err error) {
			if calls, err = d.driver.Admin().Calls(ctx, payer, client.CallsOptions{Limit: 3}); err == nil && calls.Pending > 0 {
				err = errors.New(describeCalls(calls))
			}
			return err
		})
		if err != nil {
			d.report.problems.add(callNotMade, "%v", err)
			return
		}
		if calls.SetAside > 0 {
			d.report.problems.add(callNotMade, "%s has set calls aside: %s", payer, describeCalls(calls))
		}
	}
}

func describeCalls(calls client.ScheduledCalls) string {
	text, _ := json.Marshal(calls)
	return string(text)
}
