// Command auction is all of covey with an auction's methods. `auction web` is its site.
package main

import (
	"log"
	"os"

	"github.com/coveydb/covey"
)

var methods = []covey.AnyMethod{open, bid, settle, credit}

func main() {
	if len(os.Args) > 1 && os.Args[1] == "web" {
		log.Fatal(serveSite())
	}
	covey.Main(methods...)
}
