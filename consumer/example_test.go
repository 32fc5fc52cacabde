package consumer_test

import (
	"context"
	"log"
	"os"
	"os/signal"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/consumer"
	"github.com/bide/bide/consumer/natsjs"
)

// Messages such as {"Path": "cat.png"} run while the grid is below 400 g/kWh, and
// wait six hours at most.
func Example() {
	type Image struct{ Path string }
	const resize = bide.Task[Image]("resize")
	handler := resize.Handler(func(_ context.Context, image Image) error {
		log.Println("resizing", image.Path)
		return nil
	})

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	s, err := bide.Open(ctx, bide.Config{Store: "data", Zone: "DE", Handlers: []bide.Handler{handler}})
	if err != nil {
		panic(err)
	}
	defer s.Close()
	if err := s.Start(ctx); err != nil {
		panic(err)
	}

	err = consumer.Consumer{
		Name:  "thumbnails",
		Queue: natsjs.Queue{URL: "nats://127.0.0.1:4222", Stream: "IMAGES"},
		Job:   resize.Template(bide.Below(400), bide.Within(6*time.Hour), bide.For(time.Minute)),
	}.Run(ctx, s)
	if err != nil {
		panic(err)
	}
}
