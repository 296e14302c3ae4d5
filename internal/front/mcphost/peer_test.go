package mcphost

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/troupe/troupe/internal/engine/budget"
	"github.com/troupe/troupe/internal/engine/loop"
	"github.com/troupe/troupe/internal/service"
)

func TestOnlyStaffAreToldThePackAndTheVersion(t *testing.T) {
	const pack, version = "back-office", "v9.8.7"
	r := newRig(t).define(service.Agent{Name: "a", Public: true}, loop.Agent{}, echo)
	r.config.Name, r.config.Version = pack, version
	handler := r.start().server.Handler(func(req *http.Request) (service.User, error) {
		name := strings.TrimPrefix(req.Header.Get("Authorization"), "Bearer ")
		return service.User{Name: name, Guest: name == "guest"}, nil
	}, 0)
	server := httptest.NewServer(handler)
	defer server.Close()
	defer handler.Close()
	r.url = server.URL

	// Staff come last, to show that nothing was changed for everyone.
	for _, user := range []string{"guest", "ann"} {
		older := &wire{t: t, url: r.url, era: protocol2025, user: user}
		newer := r.wire(protocol2026, user, samplesInTasks)
		for _, got := range []reply{
			older.send("initialize", `{"protocolVersion":%q,"capabilities":{},"clientInfo":{"name":"t","version":"1"}}`, protocol2025),
			newer.send("server/discover", `{}`),
			newer.send("tools/list", `{}`),
			newer.send("prompts/list", `{}`),
			newer.task("tasks/get", newer.startTask("a")),
			r.wire(protocol2026, user, samples).send("tools/call", `{"name":"a","arguments":%s}`, hello),
		} {
			contains(t, got.text, "serverInfo")
			told := user != "guest"
			if strings.Contains(got.text, pack) != told || strings.Contains(got.text, version) != told {
				t.Errorf("%s got %s", user, got.text)
			}
			if strings.Contains(got.text, `"cacheScope":"public"`) {
				t.Errorf("a cache may give others what %s got: %s", user, got.text)
			}
		}
		contains(t, older.send("ping", "").text, `"result":{}`)
	}
}

func TestATaskPastTheQueueIsRefusedAsOneToSendLater(t *testing.T) {
	r := newRig(t).with("a", uses("block", `{}`))
	r.load = service.Load{MaxRunning: 1, MaxQueued: 1}
	w := r.start().wire(protocol2025, "ann", samples)
	defer close(r.release)
	w.startTask("a")
	<-r.blocked
	w.startTask("a")
	got := w.send("tools/call", `{"name":"a","arguments":%s,"task":{}}`, hello)
	contains(t, got.text, `"code":429`, `"data":{"code":"queue_full"}`)
}

func TestAnErrorsCodeSaysWhetherTheRequestOrTheMomentIsAtFault(t *testing.T) {
	r := newRig(t).with("a", echo).start()
	for _, c := range []struct {
		err  error
		code int64
		data string
	}{
		{service.Refuse(service.TooManyRuns, "no"), 429, `{"code":"too_many_runs"}`},
		{fmt.Errorf("starting: %w", service.ErrDraining), 429, `{"code":"draining"}`},
		{&budget.ExceededError{}, 429, `{"code":"budget_exceeded"}`},
		{refuse("no"), jsonrpc.CodeInvalidParams, `{"code":"invalid_request"}`},
		{errors.New("the disk is full"), jsonrpc.CodeInternalError, ""},
	} {
		if got, _ := errors.AsType[*jsonrpc.Error](r.onWire(c.err)); got.Code != c.code || string(got.Data) != c.data {
			t.Errorf("%v has the code %d and the data %s", c.err, got.Code, got.Data)
		}
	}
}
