package client_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/coveydb/covey/client"
)

// Keep a copy of each tenant as it was an hour ago.
func ExampleAdmin() {
	ctx := context.Background()
	c, err := client.New(client.Config{URLs: []string{"http://127.0.0.1:8080"}})
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	admin, before := c.Admin(), client.ForkOptions{At: time.Now().Add(-time.Hour)}
	for name, err := range admin.Objects(ctx, "tenant-") {
		if err == nil {
			err = admin.Fork(ctx, name, "before-"+name, before)
		}
		if err != nil {
			fmt.Println(err)
			return
		}
	}
}
