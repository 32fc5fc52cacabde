// Command outside uses the library as another module would, and names each type
// that it needs.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/bide/bide"
	"github.com/bide/bide/bidetest"
	"github.com/bide/bide/job"
	"github.com/bide/bide/source"
)

const greet = bide.Task[string]("greet")

var _ bide.Submitter = &bide.Client{}

func main() {
	ctx, now := context.Background(), time.Now()
	var grid source.Source = bidetest.NewGrid("DE", now, 100)
	var clock bide.Clock = bidetest.NewClock(now)
	s := must(bide.Open(ctx, bide.Config{Store: os.Args[1], Source: grid, Clock: clock, Handlers: []bide.Handler{
		greet.Handler(func(_ context.Context, name string) error {
			_, err := fmt.Println("hello,", name)
			return err
		}),
	}}))
	defer s.Close()
	must(0, s.Start(ctx))

	gate := must(bide.OpenGate(ctx, bide.GateConfig{Source: grid, Clock: clock}))
	defer gate.Close()
	must(0, gate.Wait(ctx))

	var receipt bide.Receipt = must(greet.Submit(ctx, s, "grid", bide.Within(0)))
	var done *job.Job = must(s.Wait(ctx, receipt.Job.ID))
	fmt.Println(done.State)
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
