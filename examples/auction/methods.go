package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/coveydb/covey"
)

// lastWord is how long the others have to answer a late bid.
const lastWord = 5 * time.Second

type listing struct {
	Seller  string `json:"seller"`
	Seconds int32  `json:"seconds"`
}

// open begins the auction of the lot that the object stands for, and sets its timer.
var open = covey.NewMethod("open", func(tx *covey.Tx, l listing) (time.Time, error) {
	ends := tx.Now().Add(time.Duration(l.Seconds) * time.Second)
	_, err := tx.Exec("CREATE TABLE IF NOT EXISTS lot (seller TEXT, ends DATETIME, bidder TEXT, cents INTEGER DEFAULT 0, over INTEGER DEFAULT false)")
	if err != nil {
		return ends, err
	}
	var opened bool
	if err := tx.QueryRow("SELECT count(*) FROM lot").Scan(&opened); err != nil {
		return ends, err
	}
	switch {
	case opened:
		return ends, errors.New("this lot has been opened before")
	case l.Seconds < 1:
		return ends, errors.New("an auction lasts at least a second")
	}
	if _, err := tx.Exec("INSERT INTO lot (seller, ends) VALUES (?, ?)", l.Seller, ends); err != nil {
		return ends, err
	}
	// With nothing in it, this only opens the seller's account. It fails now if no object can have that name.
	if err := credit.Schedule(tx, "seller-"+l.Seller, tx.Now(), sale{}); err != nil {
		return ends, err
	}
	return ends, settle.Schedule(tx, tx.Object(), ends, struct{}{})
})

type offer struct {
	Bidder string `json:"bidder"`
	Cents  int64  `json:"cents"`
}

// bid reads and then writes. No other call comes between the two.
var bid = covey.NewMethod("bid", func(tx *covey.Tx, o offer) (ends time.Time, err error) {
	var highest int64
	switch err := tx.QueryRow("SELECT cents, ends FROM lot").Scan(&highest, &ends); {
	case err != nil:
		return ends, err
	case !tx.Now().Before(ends):
		return ends, errors.New("the auction is over")
	case o.Cents <= highest:
		return ends, fmt.Errorf("bid more than %d", highest)
	}
	if answered := tx.Now().Add(lastWord); answered.After(ends) {
		ends = answered
	}
	_, err = tx.Exec("UPDATE lot SET bidder = ?, cents = ?, ends = ?", o.Bidder, o.Cents, ends)
	return ends, err
})

// settle is the timer. It ends the auction and pays the seller, both or neither.
var settle = covey.NewMethod("settle", func(tx *covey.Tx, _ struct{}) (any, error) {
	var seller string
	var ends time.Time
	var over bool
	sold := sale{Lot: tx.Object()}
	switch err := tx.QueryRow("SELECT seller, ends, cents, over FROM lot").Scan(&seller, &ends, &sold.Cents, &over); {
	case err != nil || over:
		return nil, err
	case tx.Now().Before(ends):
		return nil, tx.Again(ends, struct{}{})
	}
	if _, err := tx.Exec("UPDATE lot SET over = true"); err != nil {
		return nil, err
	}
	return nil, credit.Schedule(tx, "seller-"+seller, tx.Now(), sold)
})

type sale struct {
	Lot   string `json:"lot"`
	Cents int64  `json:"cents"`
}

// credit runs on the seller's object.
var credit = covey.NewMethod("credit", func(tx *covey.Tx, s sale) (any, error) {
	_, err := tx.Exec("CREATE TABLE IF NOT EXISTS sales (lot TEXT, cents INTEGER)")
	if err == nil && s.Cents > 0 {
		_, err = tx.Exec("INSERT INTO sales VALUES (?, ?)", s.Lot, s.Cents)
	}
	return nil, err
})
