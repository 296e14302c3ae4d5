package troupehttp_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/troupe/troupe"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/troupehttp"
)

// greeter is a model that says hello.
type greeter struct{}

func (greeter) Info() model.Info { return model.Info{Name: "greeter"} }

func (greeter) Complete(context.Context, *model.Request) (*model.Reply, error) {
	return &model.Reply{Parts: []model.Part{model.Text("Hello.")}}, nil
}

// signedIn stands for the program's own sessions.
func signedIn(r *http.Request) (troupe.User, error) {
	cookie, err := r.Cookie("session")
	if err != nil {
		return troupe.User{}, err
	}
	return troupe.User{Name: cookie.Value}, nil
}

const hello = `{"threadId": "t", "runId": "1", "messages": [{"id": "m", "role": "user", "content": "Hi"}]}`

func ExampleHandler() {
	runtime, err := troupe.New(troupe.Options{}, troupe.Agent{Name: "support", Model: greeter{}, Public: true})
	if err != nil {
		log.Fatal(err)
	}
	defer runtime.Close()
	go runtime.Work(context.Background())

	mux := http.NewServeMux()
	mux.Handle("/agents/", http.StripPrefix("/agents", troupehttp.Handler(runtime, troupehttp.Options{Identify: signedIn})))

	request := httptest.NewRequest(http.MethodPost, "/agents/ag-ui/support", strings.NewReader(hello))
	request.AddCookie(&http.Cookie{Name: "session", Value: "customer-1"})
	answer := httptest.NewRecorder()
	mux.ServeHTTP(answer, request)
	events := strings.Split(strings.TrimSpace(answer.Body.String()), "\n\n")
	fmt.Println(events[len(events)-1])
	// Output: data: {"type":"RUN_FINISHED","threadId":"t","runId":"1","outcome":{"type":"success"},"result":"Hello."}
}

func TestTheProgramSaysWhoEachUserIs(t *testing.T) {
	runtime, err := troupe.New(troupe.Options{},
		troupe.Agent{Name: "support", Model: greeter{}, Public: true},
		troupe.Agent{Name: "private", Model: greeter{}})
	if err != nil {
		t.Fatal(err)
	}
	defer runtime.Close()
	go runtime.Work(t.Context())
	in := troupe.Input{Agent: "support", Text: "a secret of ann's", Thread: "t", User: troupe.User{Name: "ann"}}
	if _, err := runtime.Run(t.Context(), in); err != nil {
		t.Fatal(err)
	}
	handler := troupehttp.Handler(runtime, troupehttp.Options{Identify: signedIn})

	for _, c := range []struct {
		user, site, method, path string
		status                   int
		says                     string
	}{
		{"ann", "same-origin", "GET", "/v1/threads/t", 200, "a secret of ann's"},
		{"bob", "same-origin", "GET", "/v1/threads/t", 404, "no thread"},
		{"admin", "same-origin", "GET", "/v1/threads/t", 404, "no thread"},
		{"", "same-origin", "GET", "/v1/threads/t", 401, "sign in"},
		{"ann", "same-origin", "POST", "/ag-ui/private", 404, "agent_not_found"},
		{"ann", "cross-site", "POST", "/ag-ui/support", 403, "other origins"},
		{"ann", "same-origin", "POST", "/ag-ui/support", 200, "Hello."},
		{"", "none", "GET", "/oauth/login?link=spent", 404, "Not signed in"},
		{"", "", "GET", "/health", 200, "ok"},
	} {
		request := httptest.NewRequest(c.method, c.path, strings.NewReader(hello))
		request.Header.Set("Sec-Fetch-Site", c.site)
		request.Header.Set("Content-Type", "application/json")
		if c.user != "" {
			request.AddCookie(&http.Cookie{Name: "session", Value: c.user})
		}
		answer := httptest.NewRecorder()
		handler.ServeHTTP(answer, request)
		body, _ := io.ReadAll(answer.Body)
		if answer.Code != c.status || !strings.Contains(string(body), c.says) {
			t.Errorf("%+v: got %d %s", c, answer.Code, body)
		}
	}
}
