package web

import (
	"net/http"
	"slices"
	"strings"
)

// withCORS lets the pages of some origins call the routes that guests may use. It allows no cookies,
// so such a page can do only what its own token can.
func withCORS(mux *http.ServeMux, routes []Route, origins []string) http.Handler {
	if len(origins) == 0 {
		return mux
	}
	open := map[string]bool{} // by pattern
	for _, route := range routes {
		open[route.Pattern] = route.Guests && !strings.HasPrefix(route.Pattern, "/")
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Add("Vary", "Origin")
		origin := r.Header.Get("Origin")
		if !slices.Contains(origins, origin) {
			mux.ServeHTTP(w, r)
			return
		}
		meant := r.Clone(r.Context())
		method := r.Header.Get("Access-Control-Request-Method")
		preflight := r.Method == http.MethodOptions && method != ""
		if preflight {
			meant.Method = method
		}
		if _, pattern := mux.Handler(meant); !open[pattern] {
			mux.ServeHTTP(w, r)
			return
		}
		header.Set("Access-Control-Allow-Origin", origin)
		if preflight {
			header.Set("Access-Control-Allow-Methods", method)
			header.Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
			header.Set("Access-Control-Max-Age", "600")
			w.WriteHeader(http.StatusNoContent)
			return
		}
		header.Set("Access-Control-Expose-Headers", "Location, Retry-After, WWW-Authenticate")
		// The origin has been judged, so no later check is to refuse it as foreign.
		meant.Header.Del("Origin")
		meant.Header.Del("Sec-Fetch-Site")
		mux.ServeHTTP(w, meant)
	})
}
