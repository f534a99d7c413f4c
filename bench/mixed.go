package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"
)

// M1's databases each have accounts, and a table t of their transfers, indexed by account.
const (
	mixedObjects = 10_000
	accounts     = 20
	// zipfExponent is as near to Zipf's 1 as the generator allows.
	zipfExponent = 1.0001
	// transferShare of the operations are transfers, and the rest read.
	transferShare = 0.2
)

// The statements take the prefix of the tables' names. Both systems know $1 as a parameter.
const (
	mixedLatest = "SELECT t.body FROM %[1]saccounts a JOIN %[1]st t ON t.account = a.id WHERE a.id = $1 ORDER BY t.id DESC LIMIT 1"
	mixedDebit  = "UPDATE %saccounts SET balance = balance - 1 WHERE id = $1"
	mixedCredit = "UPDATE %saccounts SET balance = balance + 1 WHERE id = $1"
	mixedRecord = "INSERT INTO %st (account, body) VALUES ($1, $2)"
)

// mixedSchema takes the type of a key that numbers itself.
func mixedSchema(prefix, key string) []string {
	return []string{
		fmt.Sprintf("CREATE TABLE %saccounts (id integer PRIMARY KEY, balance integer NOT NULL)", prefix),
		fmt.Sprintf("CREATE TABLE %st (id %s, account integer NOT NULL, body varchar(100) NOT NULL)", prefix, key),
		fmt.Sprintf("CREATE INDEX by_account ON %st (account, id)", prefix),
		fmt.Sprintf("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d) INSERT INTO %saccounts SELECT i, 0 FROM n", accounts, prefix),
		fmt.Sprintf("INSERT INTO %[1]st (account, body) SELECT id, '%[2]s' FROM %[1]saccounts", prefix, body),
	}
}

func driveMixed(ctx context.Context, s system, dbs []string, clients int, d time.Duration) (sample, error) {
	choosers := make([]*rand.Zipf, clients)
	for i := range choosers {
		choosers[i] = rand.NewZipf(rand.New(rand.NewPCG(rand.Uint64(), 0)), zipfExponent, 1, uint64(len(dbs)-1))
	}
	var transfers atomic.Int64
	got, err := measure(ctx, clients, during(d), func(ctx context.Context, client, _ int) error {
		db := dbs[choosers[client].Uint64()]
		if rand.Float64() >= transferShare {
			return s.latest(ctx, client, db, 1+rand.IntN(accounts))
		}
		transfers.Add(1)
		// In rising order, so that PostgreSQL's row locks never deadlock.
		from := 1 + rand.IntN(accounts-1)
		return s.transfer(ctx, client, db, from, from+1)
	})
	got.written = int(transfers.Load())
	return got, err
}
