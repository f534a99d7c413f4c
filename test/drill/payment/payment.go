// Package payment has the methods with which the drill moves money from one object to another.
package payment

import (
	"errors"
	"time"

	"github.com/coveydb/covey"
)

// Schema is what the methods need. Every purse starts at zero, and nothing prevents a duplicate token.
const Schema = `
	CREATE TABLE IF NOT EXISTS purse (id INTEGER PRIMARY KEY, balance);
	CREATE TABLE IF NOT EXISTS debits (id INTEGER PRIMARY KEY, token, micros);
	CREATE TABLE IF NOT EXISTS credits (id INTEGER PRIMARY KEY, token, micros);
	INSERT OR IGNORE INTO purse VALUES (0, 0);`

// Order is one payment.
type Order struct {
	Token  int64     `json:"token"`
	Payee  string    `json:"payee"`
	Amount int64     `json:"amount"`
	Due    time.Time `json:"due"`
	// Abort has the debit fail after it has scheduled the credit.
	Abort bool `json:"abort,omitempty"`
}

// Debit takes the money from its object, and schedules the credit.
var Debit = covey.NewMethod("debit", func(tx *covey.Tx, o Order) (_ struct{}, err error) {
	if err = book(tx, "debits", o.Token, -o.Amount); err == nil {
		err = Credit.Schedule(tx, o.Payee, o.Due, o)
	}
	if err == nil && o.Abort {
		err = errors.New("aborted, as ordered")
	}
	return struct{}{}, err
})

// Credit gives the money to its object.
var Credit = covey.NewMethod("credit", func(tx *covey.Tx, o Order) (struct{}, error) {
	return struct{}{}, book(tx, "credits", o.Token, o.Amount)
})

func book(tx *covey.Tx, table string, token, change int64) error {
	if _, err := tx.Exec("UPDATE purse SET balance = balance + ?", change); err != nil {
		return err
	}
	_, err := tx.Exec("INSERT INTO "+table+" (token, micros) VALUES (?, ?)", token, time.Now().UnixMicro())
	return err
}
