package client_test

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/coveydb/covey/client"
)

func TestOpenWithTypesAndTimes(t *testing.T) {
	c := newCluster(t, client.Config{})
	c.nodes[0].Kill()
	db := must(sql.Open("covey", c.nodes[0].URL+","+strings.TrimPrefix(c.nodes[1].URL, "http://")+"/db/Acme/?retry_for=5s"))
	defer db.Close()
	wantCode(t, db.Ping(), "")
	must(db.Exec("CREATE TABLE e (id integer PRIMARY KEY, name varchar(9), at datetime DEFAULT CURRENT_TIMESTAMP); INSERT INTO e (name) VALUES ('now')"))
	at := time.Date(2001, 2, 3, 4, 5, 6, 7, time.FixedZone("", -7200))
	result := must(must(db.Prepare("INSERT INTO e VALUES (NULL, :name, :at)")).Exec(sql.Named("at", at), sql.Named("name", "then")))
	if must(result.LastInsertId()) != 2 || must(result.RowsAffected()) != 1 {
		t.Errorf("got %v", result)
	}

	rows := must(db.Query("SELECT id, name, at, 1 AS one FROM e ORDER BY at"))
	defer rows.Close()
	var described []string
	for _, column := range must(rows.ColumnTypes()) {
		described = append(described, fmt.Sprint(column.Name(), ":", column.DatabaseTypeName(), ":", column.ScanType().Name()))
	}
	if got := fmt.Sprint(described); got != "[id:INTEGER:NullInt64 name:VARCHAR:NullString at:DATETIME:NullTime one::]" {
		t.Errorf("got %s", got)
	}
	var got time.Time
	if !rows.Next() || rows.Scan(new(int), new(string), &got, new(int)) != nil || !got.Equal(at) {
		t.Errorf("the first row has %v, want %v", got, at)
	}
}

func TestAReadOnlyTransactionKeepsItsSnapshot(t *testing.T) {
	o := newCluster(t, client.Config{}).withTable()
	db := o.DB()
	db.SetMaxOpenConns(1)
	tx := must(db.BeginTx(t.Context(), &sql.TxOptions{ReadOnly: true}))
	for n := range 2 {
		var count int
		if err := tx.QueryRow("SELECT count(*) FROM t").Scan(&count); err != nil || count != 0 {
			t.Fatalf("counted %d: %v", count, err)
		}
		must(o.Exec(t.Context(), "INSERT INTO t VALUES (?)", n))
	}
	if _, err := tx.Exec("DELETE FROM t"); err == nil {
		t.Error("a read-only transaction wrote")
	}
	wantCode(t, tx.Rollback(), "")
	must(db.Exec("INSERT INTO t VALUES (2)"))
	wantRows(t, o, "[[0] [1] [2]]")
}

func TestATransactionCanWriteWhileItReads(t *testing.T) {
	o := newCluster(t, client.Config{}).withTable()
	tx := must(o.DB().Begin())
	wantCode(t, tx.QueryRow(large).Scan(new(int), new(string)), "")
	rows, count := must(tx.Query(large)), 0
	for rows.Next() {
		if count++; count%(largeRows/2) == 1 {
			must(tx.Exec("INSERT INTO t VALUES (?)", count))
		}
	}
	if rows.Err() != nil || count != largeRows {
		t.Fatalf("read %d rows: %v", count, rows.Err())
	}
	wantCode(t, tx.Commit(), "")
	wantRows(t, o, "[[1] [5001]]")
}

func TestAFailedTransactionLeavesItsConnectionClean(t *testing.T) {
	o := newCluster(t, client.Config{}).withTable()
	db := o.DB()
	db.SetMaxOpenConns(1)
	must(db.Exec("CREATE TABLE child (n REFERENCES t (n) DEFERRABLE INITIALLY DEFERRED)"))

	tx := must(db.Begin())
	must(tx.Exec("INSERT INTO t VALUES (1); INSERT INTO child VALUES (9)"))
	wantCode(t, tx.Commit(), "SQLITE_CONSTRAINT")

	ctx, cancel := context.WithCancel(t.Context())
	must(must(db.BeginTx(ctx, nil)).Exec("INSERT INTO t VALUES (2)"))
	cancel()

	wantCode(t, errOf(db.Exec("BEGIN; INSERT INTO t VALUES (3); INSERT INTO t VALUES (3); COMMIT")), "SQLITE_CONSTRAINT")
	must(db.Exec("INSERT INTO t VALUES (4)"))
	wantRows(t, o, "[[4]]")
}
