package webtools

import (
	"cmp"
	"context"
	"fmt"
	"html"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/troupe/troupe/internal/text/clip"
	"github.com/troupe/troupe/tool"
)

const (
	// searchInput takes the provider's limit on a query's length, and what else there is to say of it.
	searchInput = `{"type":"object","properties":{"query":{"type":"string","minLength":2,"maxLength":%d%s},` +
		`"max_results":{"type":"integer","minimum":1,"maximum":25,"description":"5 by default"},` +
		`"recency_days":{"type":"integer","minimum":1,"maximum":3650,"description":"only pages from this many days back"}},` +
		`"required":["query"],"additionalProperties":false}`

	maxQuery       = 512 // characters
	maxHostedQuery = 400 // Brave and Tavily refuse more
	maxBraveWords  = 50
	defaultResults = 5
	maxPage        = 20   // Brave and Tavily refuse to be asked for more
	maxSnippet     = 2000 // characters
)

type searchQuery struct {
	Query       string `json:"query"`
	MaxResults  int    `json:"max_results"`
	RecencyDays int    `json:"recency_days"`
}

type hit struct {
	Title     string   `json:"title"`
	URL       string   `json:"url"`
	Snippet   string   `json:"snippet"`
	Score     *float64 `json:"score"`
	Published *string  `json:"published"`
}

type searchResult struct {
	Provider string `json:"provider"`
	Query    string `json:"query"`
	Count    int    `json:"result_count"`
	Results  []hit  `json:"results"`
}

type searcher struct {
	upstream
	provider string
	ask      func(context.Context, upstream, searchQuery) ([]hit, error)
}

func newSearch(env func(string) string) (tool.Set, error) {
	s := &searcher{provider: strings.ToLower(cmp.Or(env("SEARCH_PROVIDER"), "none"))}
	spec := tool.Spec{Name: "search_web", Description: "Search the web.", Input: s.input(), ReadOnly: true}
	spec.Untrusted, spec.Sends = true, true
	return tool.Func(spec, s.search), s.configure(env)
}

// input tells the model the provider's limits, so that it wastes no turn on a query that would be refused.
func (s *searcher) input() []byte {
	switch s.provider {
	case "brave":
		return fmt.Appendf(nil, searchInput, maxHostedQuery, fmt.Sprintf(`,"description":"at most %d words"`, maxBraveWords))
	case "tavily":
		return fmt.Appendf(nil, searchInput, maxHostedQuery, "")
	}
	return fmt.Appendf(nil, searchInput, maxQuery, "")
}

func (s *searcher) configure(env func(string) string) (err error) {
	key := env("SEARCH_API_KEY")
	base, header, value := "", "Authorization", "Bearer "+key
	switch s.provider {
	case "none":
		return nil
	case "searxng":
		s.ask = askSearXNG
	case "tavily":
		s.ask = askTavily
		base = "https://api.tavily.com"
	case "brave":
		s.ask = askBrave
		base = "https://api.search.brave.com"
		header, value = "X-Subscription-Token", key
	default:
		return fmt.Errorf("SEARCH_PROVIDER is %q: use searxng, brave, tavily or none", s.provider)
	}
	if key == "" && s.provider != "searxng" {
		return fmt.Errorf("SEARCH_PROVIDER is %s, so SEARCH_API_KEY must be set", s.provider)
	}
	s.upstream, err = newUpstream(env, "SEARCH_BASE_URL", base)
	if err == nil && key != "" {
		s.secret = key
		s.header.Set(header, value)
	}
	return err
}

func (s *searcher) search(ctx context.Context, q searchQuery) (*searchResult, error) {
	if s.ask == nil {
		return nil, fail("not_configured", "search is off: set SEARCH_PROVIDER to searxng, brave or tavily")
	}
	q.MaxResults = cmp.Or(q.MaxResults, defaultResults)
	hits, err := s.ask(ctx, s.upstream, q)
	if err != nil {
		return nil, err
	}
	if len(hits) == 0 {
		return nil, fail("no_results", "nothing was found: try other words")
	}
	hits = hits[:min(len(hits), q.MaxResults)]
	for i := range hits {
		hits[i].Snippet = fmt.Sprintf("%.*s", maxSnippet, hits[i].Snippet)
	}
	return &searchResult{s.provider, q.Query, len(hits), hits}, nil
}

func daysAgo(days int) string { return time.Now().UTC().AddDate(0, 0, -days).Format(time.DateOnly) }

// scoredPage is the answer of Tavily and of SearXNG, which differ only in the date's name.
type scoredPage struct {
	Results []struct {
		Title, URL, Content string
		Score               *float64
		TavilyDate          *string `json:"published_date"`
		SearXNGDate         *string `json:"publishedDate"`
	}
}

func (p scoredPage) hits() []hit {
	hits := make([]hit, len(p.Results))
	for i, r := range p.Results {
		hits[i] = hit{r.Title, r.URL, r.Content, r.Score, cmp.Or(r.TavilyDate, r.SearXNGDate)}
	}
	return hits
}

func askTavily(ctx context.Context, u upstream, q searchQuery) ([]hit, error) {
	body := map[string]any{"query": q.Query, "max_results": min(q.MaxResults, maxPage)}
	if q.RecencyDays > 0 {
		body["start_date"] = daysAgo(q.RecencyDays)
	}
	var page scoredPage
	err := u.post(ctx, "search", body, &page)
	return page.hits(), err
}

func askSearXNG(ctx context.Context, u upstream, q searchQuery) ([]hit, error) {
	query := url.Values{"q": {q.Query}, "format": {"json"}}
	for _, span := range []struct {
		days int
		name string
	}{{1, "day"}, {7, "week"}, {31, "month"}, {366, "year"}} {
		if q.RecencyDays > 0 && q.RecencyDays <= span.days {
			query.Set("time_range", span.name)
			break
		}
	}
	var page struct {
		scoredPage
		Unresponsive [][]any `json:"unresponsive_engines"` // each engine's name, and what went wrong
	}
	err := u.get(ctx, "search", query, &page)
	if err == nil && len(page.Results) == 0 && len(page.Unresponsive) > 0 {
		// SearXNG answers 200 even when every engine has blocked it.
		return nil, fail("upstream_error", "nothing came back, and these engines of %s failed, so there may be results: %s",
			u.base.Host, clip.Line(fmt.Sprint(page.Unresponsive), 300))
	}
	if err != nil && strings.Contains(err.Error(), "HTTP 403") {
		err = fmt.Errorf("%w (SearXNG needs json under search.formats in its settings.yml)", err)
	}
	return page.hits(), err
}

func askBrave(ctx context.Context, u upstream, q searchQuery) ([]hit, error) {
	if words := len(strings.Fields(q.Query)); words > maxBraveWords {
		return nil, fail("invalid_input", "the query has %d words, and the limit is %d", words, maxBraveWords)
	}
	query := url.Values{"q": {q.Query}, "count": {strconv.Itoa(min(q.MaxResults, maxPage))}, "text_decorations": {"false"}}
	if q.RecencyDays > 0 {
		query.Set("freshness", daysAgo(q.RecencyDays)+"to"+daysAgo(0))
	}
	var page struct {
		Web struct {
			Results []struct {
				Title, URL, Description string
				PageAge                 *string `json:"page_age"`
			}
		}
	}
	err := u.get(ctx, "res/v1/web/search", query, &page)
	hits := make([]hit, len(page.Web.Results))
	for i, r := range page.Web.Results {
		hits[i] = hit{
			Title: html.UnescapeString(r.Title), URL: r.URL, Snippet: html.UnescapeString(r.Description), Published: r.PageAge,
		}
	}
	return hits, err
}
