package sqlstore

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
)

// ticketsAhead is how many tickets a process fetches before Next has asked for them.
const ticketsAhead = 50

// ticket is a River job that says a run is due. River hands it to one worker, so that one
// wakes and not all. The job ends when Next takes it. Only a worker of format 1 reads which run it names.
type ticket struct {
	Run string `json:"run"`
}

func (ticket) Kind() string { return "troupe_ticket" }

// ticketQueue has a River queue, and a client, for each pack that Next is asked about.
type ticketQueue struct {
	inserter *river.Client[pgx.Tx]

	mu      sync.Mutex
	byPack  map[string]chan struct{}
	clients []*river.Client[pgx.Tx]
}

// queueName is a hash, since River allows few characters in one.
func queueName(pack string) string { return fmt.Sprintf("pack-%x", uint64(lockKey(pack))) }

func (d *postgres) riverClient(queues map[string]river.QueueConfig, workers *river.Workers) (*river.Client[pgx.Tx], error) {
	return river.NewClient(riverpgxv5.New(d.pool), &river.Config{
		Schema:                      pgSchema,
		Queues:                      queues,
		Workers:                     workers,
		MaxAttempts:                 1,
		FetchCooldown:               20 * time.Millisecond,
		FetchPollInterval:           250 * time.Millisecond,
		CompletedJobRetentionPeriod: time.Minute,
		DiscardedJobRetentionPeriod: time.Minute,
		Logger:                      slog.New(slog.DiscardHandler),
	})
}

func (c *pgConn) ticket(pack, id string) {
	c.flush()
	c.roundTrip(func(ctx context.Context) error {
		// River wants a pgx.Tx. This one stands for the open transaction, whose COMMIT ends it.
		tx, err := c.raw.BeginTx(ctx, pgx.TxOptions{BeginQuery: `SELECT`})
		if err == nil {
			_, err = c.db.queue.inserter.InsertTx(ctx, tx, ticket{escape(id)}, &river.InsertOpts{Queue: queueName(pack)})
		}
		return err
	})
}

func (d *postgres) tickets(pack string) <-chan struct{} {
	q := &d.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.byPack[pack] == nil {
		if q.byPack == nil {
			q.byPack = map[string]chan struct{}{}
		}
		tickets := make(chan struct{})
		q.byPack[pack] = tickets
		d.store.spawn(func() {
			for again := true; again; {
				again = d.work(pack, tickets) != nil && d.store.pause(time.Second)
			}
		})
	}
	return q.byPack[pack]
}

// work starts a River client that sends the pack's tickets to a channel until the store closes.
func (d *postgres) work(pack string, tickets chan<- struct{}) error {
	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(ctx context.Context, _ *river.Job[ticket]) error {
		select {
		case tickets <- struct{}{}:
		case <-ctx.Done(): // the run is still due, and Next finds it without a ticket
		}
		return nil
	}))
	client, err := d.riverClient(map[string]river.QueueConfig{queueName(pack): {MaxWorkers: ticketsAhead}}, workers)
	if err == nil {
		err = client.Start(d.store.life)
	}
	if err == nil {
		d.queue.mu.Lock()
		defer d.queue.mu.Unlock()
		d.queue.clients = append(d.queue.clients, client)
	}
	return err
}

// stop waits for the clients, which began to stop when the store closed.
func (q *ticketQueue) stop() {
	q.mu.Lock()
	clients := q.clients
	q.mu.Unlock()
	for _, client := range clients {
		<-client.Stopped()
	}
}
