package webtools

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/tests/builtintest"
)

type (
	args      = builtintest.Args
	variables map[string]string
)

func (v variables) get(name string) string { return v[name] }

// setup points every service at a fake.
func setup(t *testing.T, env variables, fake http.HandlerFunc) builtintest.Client {
	t.Helper()
	server := httptest.NewServer(fake)
	t.Cleanup(server.Close)
	set, err := New(func(name string) string {
		if strings.HasSuffix(name, "_BASE_URL") {
			return server.URL + "/"
		}
		return env[name]
	}, Shell{})
	if err != nil {
		t.Fatal(err)
	}
	return builtintest.Client{T: t, Set: set}
}

func TestEachSearchProviderIsAskedInItsOwnForm(t *testing.T) {
	for provider, c := range map[string]struct{ request, response, score string }{
		"tavily": {
			`POST /search Bearer key-1 {"max_results":1,"query":"a\u0026b=c","start_date":"` + daysAgo(10) + `"}`,
			`{"results":[{"title":"T","url":"u","content":"it's","score":0.5,"published_date":"d"},{}]}`, "0.5",
		},
		"searxng": {
			`GET /search?format=json&q=a%26b%3Dc&time_range=month Bearer key-1 `,
			`{"results":[{"title":"T","url":"u","content":"it's","score":2,"publishedDate":"d"},{"publishedDate":null}]}`, "2",
		},
		"brave": {
			`GET /res/v1/web/search?count=1&freshness=` + daysAgo(10) + "to" + daysAgo(0) + `&q=a%26b%3Dc&text_decorations=false key-1 `,
			`{"web":{"results":[{"title":"T","url":"u","description":"it&#x27;s","page_age":"d"},{}]}}`, "null",
		},
	} {
		client := setup(t, variables{"SEARCH_PROVIDER": provider, "SEARCH_API_KEY": "key-1"}, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if got := fmt.Sprintf("%s %s %s%s %s", r.Method, r.URL, r.Header.Get("Authorization"), r.Header.Get("X-Subscription-Token"), body); got != c.request {
				t.Errorf("%s:\n got %s\nwant %s", provider, got, c.request)
			}
			fmt.Fprint(w, c.response)
		})
		client.Returns("search_web", args{"query": "a&b=c", "max_results": 1, "recency_days": 10}, fmt.Sprintf(
			`{"ok":true,"data":{"provider":%q,"query":"a&b=c","result_count":1,"results":[{"title":"T","url":"u","snippet":"it's","score":%s,"published":"d"}]},"error":null}`, provider, c.score))
	}
}

func TestEveryFailureHasACodeAndHidesTheKey(t *testing.T) {
	c := setup(t, variables{"SEARCH_PROVIDER": "brave", "SEARCH_API_KEY": "key-1"}, func(w http.ResponseWriter, r *http.Request) {
		switch r.FormValue("q") {
		case "denied":
			http.Error(w, "bad key-1", http.StatusUnauthorized)
		case "moved":
			http.Redirect(w, r, "/elsewhere", http.StatusFound)
		case "html":
			fmt.Fprint(w, "<html>")
		case "huge":
			fmt.Fprint(w, strings.Repeat(" ", maxResponse+1))
		case "cut":
			panic(http.ErrAbortHandler)
		default:
			fmt.Fprint(w, "{}")
		}
	})
	for query, want := range map[string]string{
		"denied": "HTTP 401: bad [key]", "moved": "HTTP 302", "html": `"upstream_error"`, "huge": "more than 4 MiB",
		"cut": `"network_error"`, "nothing": `"no_results"`, "x": `{"ok":false,"data":null,"error":{"code":"invalid_input",`,
	} {
		c.Fails("search_web", args{"query": query}, want)
	}
	c.Fails("get_weather", args{"location": "Atlantis"}, `"location_not_found"`)
	setup(t, nil, nil).Fails("search_web", args{"query": "anything"}, `"not_configured"`)
}

func TestSearXNGsBlockedEnginesAreAnOutageAndNotAnEmptyResult(t *testing.T) {
	c := setup(t, variables{"SEARCH_PROVIDER": "searxng"}, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, map[string]string{
			"blocked": `{"results":[],"unresponsive_engines":[["duckduckgo","CAPTCHA"],["brave","timeout"]]}`,
			"partly":  `{"results":[{"title":"found"}],"unresponsive_engines":[["brave","timeout"]]}`,
			"nothing": `{"results":[],"unresponsive_engines":[]}`,
		}[r.FormValue("q")])
	})
	c.Fails("search_web", args{"query": "blocked"}, `"upstream_error"`)
	c.Fails("search_web", args{"query": "blocked"}, "duckduckgo CAPTCHA")
	c.Fails("search_web", args{"query": "nothing"}, `"no_results"`)
	if got := c.Text("search_web", args{"query": "partly"}); !strings.Contains(got, "found") {
		t.Errorf("got %s", got)
	}
}

func TestAQueryThatTheProviderWouldRefuseIsNotSent(t *testing.T) {
	for _, c := range []struct{ provider, query, want string }{
		{"tavily", strings.Repeat("é", 401), "400"},
		{"brave", strings.Repeat("é", 401), "400"},
		{"brave", strings.Repeat("a ", 51), "the limit is 50"},
	} {
		client := setup(t, variables{"SEARCH_PROVIDER": c.provider, "SEARCH_API_KEY": "k"}, func(http.ResponseWriter, *http.Request) {
			t.Errorf("%s was asked", c.provider)
		})
		client.Fails("search_web", args{"query": c.query}, `"invalid_input"`)
		client.Fails("search_web", args{"query": c.query}, c.want)
	}
}

func TestWeatherFindsThePlaceAndThenItsForecast(t *testing.T) {
	c := setup(t, nil, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/v1/search" && r.FormValue("name") == "São Paulo":
			fmt.Fprint(w, `{"results":[{"name":"São Paulo","admin1":"São Paulo","country":"Brazil","latitude":-23.5,"longitude":-46.6}]}`)
		case r.URL.Path == "/v1/forecast" && strings.HasSuffix(r.URL.RawQuery,
			"forecast_days=2&latitude=-23.5&longitude=-46.6&temperature_unit=fahrenheit&timezone=auto&wind_speed_unit=mph"):
			fmt.Fprint(w, `{"current":{"time":"t","temperature_2m":70.5,"relative_humidity_2m":60,"wind_speed_10m":4,"weather_code":3},
				"daily":{"time":["d1","d2"],"temperature_2m_max":[80,81],"temperature_2m_min":[60],"precipitation_probability_max":[10,null],"weather_code":[95,400]}}`)
		default:
			http.NotFound(w, r)
		}
	})
	c.Returns("get_weather", args{"location": "São Paulo", "units": "imperial", "forecast_days": 2},
		`{"ok":true,"data":{"location":"São Paulo, Brazil","units":"imperial",`+
			`"current":{"observed_at":"t","temperature":70.5,"relative_humidity":60,"wind_speed":4,"conditions":"overcast"},"forecast":[`+
			`{"date":"d1","temp_max":80,"temp_min":60,"precipitation_probability_max":10,"conditions":"thunderstorm"},`+
			`{"date":"d2","temp_max":81,"temp_min":null,"precipitation_probability_max":null,"conditions":"unknown"}],`+
			`"attribution":"Weather data by Open-Meteo.com (https://open-meteo.com/), CC BY 4.0"},"error":null}`)
}

func TestAWrongSettingIsNamed(t *testing.T) {
	for want, env := range map[string]variables{
		"use searxng":            {"SEARCH_PROVIDER": "other"},
		"SEARCH_API_KEY":         {"SEARCH_PROVIDER": "tavily"},
		"SEARCH_BASE_URL":        {"SEARCH_PROVIDER": "searxng"},
		"WEATHER_BASE_URL":       {"WEATHER_BASE_URL": "localhost:1"},
		"SHELL_WORKDIR":          {"SHELL_WORKDIR": "absent"},
		"SHELL_ALLOW_UNCONFINED": {"SHELL_ALLOW_UNCONFINED": "maybe"},
	} {
		if _, err := New(env.get, Shell{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v", env, err)
		}
	}
}
