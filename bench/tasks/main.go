//go:build unix

// Command tasks has a trained model do tasks on real MCP servers, under troupe and under two peers,
// and prints each pass rate. Run it from the top of the checkout: go run ./bench/tasks
//
// The tasks are data sets for troupe eval, which runs them under troupe. Its judge then gives every runtime its
// verdict, on the calls that reached the servers. With the pack's servers on PATH, and a copy of the folder files
// in TASKS_FILES, a whole set also runs by itself:
//
//	troupe eval bench/tasks/tuning.jsonl -f bench/tasks --allow-writes
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/troupe/troupe/internal/tests/trained"
)

var (
	runtimes = flag.String("runtimes", "troupe,pydantic-ai,langgraph", "the runtimes to compare")
	sets     = flag.String("sets", "tuning,heldout", "the sets of tasks")
	only     = flag.String("run", "", "only the tasks whose ID matches this regular expression")
	out      = flag.String("out", "bench/bin/tasks.jsonl", "the file of results; a task that it holds is not run again")
	again    = flag.Bool("again", false, "run tasks that the file of results holds, too")
	host     = flag.String("ollama", "", "the URL of an Ollama that is running; by default one is started")
	model    = flag.String("model", trained.Model, "the model, as that Ollama names it")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := compare(ctx)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func compare(ctx context.Context) error {
	names := strings.Split(*runtimes, ",")
	for _, name := range names {
		if name != "troupe" && peerScripts[name] == "" {
			return fmt.Errorf("-runtimes: %q is not troupe, pydantic-ai or langgraph", name)
		}
	}
	wanted, err := regexp.Compile(*only)
	if err != nil {
		return fmt.Errorf("-run: %w", err)
	}
	root, err := os.Getwd()
	if err != nil {
		return err
	}
	tasks, err := loadTasks(root, strings.Split(*sets, ",")...)
	if err != nil {
		return err
	}
	tasks = slices.DeleteFunc(tasks, func(t task) bool { return !wanted.MatchString(t.ID) })
	results, err := loadResults(*out, *model)
	if err != nil {
		return err
	}

	// The folder is the same each time, since its path can reach the model in a server's error.
	r := &rig{root: root, dir: filepath.Join(root, "bench/bin/tasks"), ollama: *host, model: *model}
	if err := r.build(ctx); err != nil {
		return err
	}
	if r.ollama == "" {
		url, stop, err := trained.Start(r.dir)
		if err != nil {
			return err
		}
		defer stop()
		r.ollama = url
	}

	// Tasks of one agent are neighbours, so that Ollama's prompt cache is reused.
	slices.SortStableFunc(tasks, func(a, b task) int { return strings.Compare(a.Agent, b.Agent) })
	for _, runtime := range names {
		for _, t := range tasks {
			if _, done := results[attempt{runtime, t.ID}]; done && !*again {
				continue
			}
			res, err := r.try(ctx, runtime, t)
			if err != nil {
				return fmt.Errorf("%s could not try %s: %w", runtime, t.ID, err)
			}
			if err := results.add(*out, res); err != nil {
				return err
			}
			log.Println(res.summary(t))
		}
	}
	report(os.Stdout, names, tasks, results)
	return nil
}
