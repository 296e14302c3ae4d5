// Command go-service is a web service with an agent inside. The agent's tool is a Go function, and its users are
// the service's own. Run it from this folder.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/tool"
	"github.com/troupe/troupe/troupehttp"
)

// accounts stands for your database.
type accounts struct {
	mu       sync.Mutex
	balances map[string]int
}

type credit struct {
	Amount int `json:"amount" jsonschema:"In dollars."`
}

// addCredit takes the customer from the run, so the model cannot name another.
func (a *accounts) addCredit(ctx context.Context, c credit) (int, error) {
	if c.Amount <= 0 {
		return 0, errors.New("the amount must be more than 0")
	}
	customer := tool.CallOf(ctx).User.Name
	a.mu.Lock()
	defer a.mu.Unlock()
	a.balances[customer] += c.Amount
	return a.balances[customer], nil
}

// identify stands for your sign-in. It believes the cookie, which a real service must not.
func identify(r *http.Request) (troupe.User, error) {
	session, err := r.Cookie("session")
	if err != nil {
		return troupe.User{}, err
	}
	if session.Value == "manager" {
		return troupe.User{Name: "manager", Roles: []string{"manager"}}, nil
	}
	return troupe.User{Name: session.Value}, nil
}

func serve(ctx context.Context, addr, dataDir string) error {
	runs, err := troupe.OpenSQLite(ctx, dataDir)
	if err != nil {
		return err
	}
	defer runs.Close()

	db := &accounts{balances: map[string]int{}}
	addCredit := tool.Func(tool.Spec{Name: "add_credit", Description: "Adds credit, and gives the balance."}, db.addCredit)
	runtime, err := troupe.Load("pack", troupe.Options{Store: runs, Tools: addCredit})
	if err != nil {
		return err
	}
	defer runtime.Close()
	go runtime.Work(ctx)

	mux := http.NewServeMux()
	mux.Handle("/agents/", http.StripPrefix("/agents", troupehttp.Handler(runtime, troupehttp.Options{Identify: identify})))
	server := &http.Server{Addr: addr, Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	log.Printf("serving at http://%s/agents/, with runs in %s", addr, dataDir)
	return server.ListenAndServe()
}

func main() {
	addr := flag.String("addr", "127.0.0.1:8080", "where to listen")
	dataDir := flag.String("data-dir", "data", "where runs are kept")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := serve(ctx, *addr, *dataDir)
	stop()
	if !errors.Is(err, http.ErrServerClosed) {
		log.Fatal(err)
	}
}
