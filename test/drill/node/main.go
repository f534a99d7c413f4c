// Node is covey with the drill's methods.
package main

import (
	"github.com/coveydb/covey"
	"github.com/coveydb/covey/test/drill/payment"
)

func main() { covey.Main(payment.Debit, payment.Credit) }
