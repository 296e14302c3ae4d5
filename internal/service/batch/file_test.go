package batch

import (
	"testing"

	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/service"
	"github.com/troupe/troupe/internal/stores/memstore"
	"github.com/troupe/troupe/store"
)

// placedStore says whether it is on a database server.
type placedStore struct {
	store.Store
	remote bool
}

func (s placedStore) Remote() bool { return s.remote }

func TestOnlyAFleetThatWouldRunThemAlikeGetsTheRows(t *testing.T) {
	shared := placedStore{memstore.New(), true}
	changedPack := service.Config{Store: shared, Unqueued: true}
	for name, c := range map[string]struct {
		config   service.Config
		job      Job
		onFleet  bool
		parallel int
	}{
		"a shared store":       {service.Config{Store: shared}, Job{}, true, 64},
		"a number of rows":     {service.Config{Store: shared}, Job{Options: Options{Parallel: 3}}, true, 3},
		"asked to stay":        {service.Config{Store: shared}, Job{Local: true}, false, 8},
		"a station of its own": {service.Config{Store: shared}, Job{OwnStation: true}, false, 8},
		"a changed pack":       {changedPack, Job{}, false, 8},
		"a server's flags":     {changedPack.AsServer(false), Job{}, true, 64},
		"a store on this disk": {service.Config{Store: placedStore{memstore.New(), false}}, Job{}, false, 8},
		"a store in memory":    {service.Config{Store: memstore.New()}, Job{}, false, 8},
	} {
		c.config.Runner = runner.New(runner.Config{Store: c.config.Store})
		c.job.Service = service.New(c.config)
		if got := c.job.placed(); got.queue != c.onFleet || got.Parallel != c.parallel {
			t.Errorf("%s: on the fleet is %v, with %d rows at once", name, got.queue, got.Parallel)
		}
	}
}

func TestAJobIsRefusedTooManyRowsAtOnce(t *testing.T) {
	for _, parallel := range []int{-1, maxParallel + 1} {
		job := Job{Options: Options{Parallel: parallel}}
		if err := job.Check(); service.CodeOf(err) != service.Invalid {
			t.Errorf("%d at once gave %v", parallel, err)
		}
	}
}
