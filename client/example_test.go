package client_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/coveydb/covey/client"
)

// One database through database/sql. COVEY_URL is as in http://127.0.0.1:8080.
func Example() {
	db, err := sql.Open("covey", os.Getenv("COVEY_URL")+"/db/diary")
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	if _, err := db.Exec("CREATE TABLE IF NOT EXISTS notes (body TEXT); INSERT INTO notes VALUES ('hello')"); err != nil {
		log.Fatal(err)
	}
	var body string
	if err := db.QueryRow("SELECT body FROM notes WHERE rowid = ?", 1).Scan(&body); err != nil {
		log.Fatal(err)
	}
	fmt.Println(body)
	// Output: hello
}

// A database for each tenant, over one set of connections.
func ExampleClient_Object() {
	ctx := context.Background()
	c, err := client.New(client.Config{URLs: strings.Split(os.Getenv("COVEY_URL"), ",")})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	for _, tenant := range []string{"acme", "globex"} {
		o := c.Object(tenant)
		if _, err := o.Exec(ctx, "CREATE TABLE notes (body TEXT)"); err != nil {
			log.Fatal(err)
		}
		var id int64
		if err := o.QueryRow(ctx, "INSERT INTO notes VALUES (?) RETURNING rowid", "hello").Scan(&id); err != nil {
			log.Fatal(err)
		}
		fmt.Println(tenant, id)
	}
	// Output:
	// acme 1
	// globex 1
}

func ExampleObject_Batch() {
	c, err := client.New(client.Config{URLs: []string{os.Getenv("COVEY_URL")}})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	ctx, shop := context.Background(), c.Object("shop")
	results, err := shop.Batch(ctx,
		client.Statement{SQL: "CREATE TABLE stock (item TEXT, count INTEGER CHECK (count >= 0))"},
		client.Statement{SQL: "INSERT INTO stock VALUES (?, ?)", Args: []any{"tea", 3}},
		client.Statement{SQL: "SELECT * FROM stock"},
	)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(results[2].Rows)

	_, err = shop.Batch(ctx, client.Statement{SQL: "UPDATE stock SET count = count - 5"})
	fmt.Println(client.ErrorCode(err))
	// Output:
	// [[tea 3]]
	// SQLITE_CONSTRAINT
}

func ExampleTransact() {
	db, err := sql.Open("covey", os.Getenv("COVEY_URL")+"/db/bank")
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	if _, err := db.Exec("CREATE TABLE account AS SELECT 100 AS balance"); err != nil {
		log.Fatal(err)
	}

	// If a takeover loses the transaction, the function runs again.
	var balance int
	err = client.Transact(context.Background(), db, nil, func(tx *sql.Tx) error {
		if err := tx.QueryRow("SELECT balance FROM account").Scan(&balance); err != nil {
			return err
		}
		balance += balance / 10
		_, err := tx.Exec("UPDATE account SET balance = ?", balance)
		return err
	})
	fmt.Println(balance, err)
	// Output: 110 <nil>
}
