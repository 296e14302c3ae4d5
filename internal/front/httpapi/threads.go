package httpapi

import (
	"github.com/troupe/troupe/internal/front/web"
	"github.com/troupe/troupe/internal/service"
)

type threadQuery struct {
	paging
	Words string `json:"q,omitempty" jsonschema:"Words that must each be in the thread's name or messages."`
}

type threadPage struct {
	Threads    []service.Thread `json:"threads"`
	NextCursor string           `json:"next_cursor,omitempty"`
}

type transcript struct {
	service.Thread
	Messages   []service.Message `json:"messages"`
	NextCursor string            `json:"next_cursor,omitempty" jsonschema:"Leads to earlier messages."`
}

type deletedThread struct {
	Name string `json:"name"`
	Runs int    `json:"runs" jsonschema:"How many top-level runs were deleted."`
}

func (a *API) threadRoutes() []web.Route {
	return []web.Route{
		web.Handle(web.Route{
			ID: "listThreads", Pattern: "GET /v1/threads", Guests: true,
			Summary: "A page of the caller's threads, the latest used first.",
		}, a.listThreads),
		web.Handle(web.Route{
			ID: "getThread", Pattern: "GET /v1/threads/{name...}", Guests: true,
			Summary: "The messages of a thread's latest runs, the oldest first. The limit counts runs.",
		}, a.getThread),
		web.Handle(web.Route{
			ID: "deleteThread", Pattern: "DELETE /v1/threads/{name...}", Guests: true,
			Summary: "Delete a thread, with its runs and files.",
		}, a.deleteThread),
	}
}

func (a *API) listThreads(x *web.Exchange, q threadQuery) (threadPage, error) {
	threads, next, err := a.Service.Threads(x.Context(), x.User, q.Words, q.page())
	return threadPage{threads, next}, err
}

func (a *API) getThread(x *web.Exchange, q paging) (transcript, error) {
	t, err := a.Service.Transcript(x.Context(), x.User, x.PathValue("name"), q.page())
	return transcript{t.Thread, t.Messages, t.Earlier}, err
}

func (a *API) deleteThread(x *web.Exchange, _ web.None) (deletedThread, error) {
	name := x.PathValue("name")
	runs, err := a.Service.DeleteThread(x.Context(), x.User, name)
	return deletedThread{name, runs}, err
}
