// Azure's go-amqp: prints the quotes over 10, from a durable subscription. Run it with `go run .`
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"

	"github.com/Azure/go-amqp"
)

func main() {
	ctx := context.Background()
	url := cmp.Or(os.Getenv("WAYPOST_AMQP_URL"), "amqp://127.0.0.1:61616")
	user := cmp.Or(os.Getenv("WAYPOST_USER"), "admin")
	connection, err := amqp.Dial(ctx, url, &amqp.ConnOptions{
		SASLType: amqp.SASLTypePlain(user, os.Getenv("WAYPOST_PASSWORD")),
	})
	check(err)
	defer connection.Close()
	session, err := connection.NewSession(ctx, nil)
	check(err)

	// After "::" comes the name of the subscription, which collects while this program is away.
	quotes, err := session.NewReceiver(ctx, "examples/quoted::large", &amqp.ReceiverOptions{
		Credit:         100,
		Filters:        []amqp.LinkFilter{amqp.NewSelectorFilter("total > 10")},
		SettlementMode: amqp.ReceiverSettleModeSecond.Ptr(), // Accepting waits until it is durable.
	})
	check(err)
	fmt.Println("Watching")
	for {
		message, err := quotes.Receive(ctx, nil)
		check(err)
		check(quotes.AcceptMessage(ctx, message))
		fmt.Println(message.Value)
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
