package replay

import (
	"maps"
	"slices"

	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/tool"
)

// recordServers keeps the servers' instructions in the test, and returns the names of those that are down.
func (rec *recorder) recordServers(servers []tool.Server) (down []string) {
	for _, server := range servers {
		if server.Down != "" {
			down = append(down, server.Name)
			continue
		}
		if rec.test.ServerInstructions == nil {
			rec.test.ServerInstructions = map[string]string{}
		}
		rec.test.ServerInstructions[server.Name] = server.Instructions
	}
	return down
}

// servers returns the pack's servers as the test knows them, while some are down.
func (pb *playback) servers(down []string) (servers []tool.Server) {
	for _, name := range slices.Sorted(maps.Keys(pb.suite.app.Pack.Servers)) {
		if slices.Contains(down, name) {
			servers = append(servers, tool.Server{Name: name, Down: "it was when the test was recorded"})
		} else if instructions := pb.test.ServerInstructions[name]; instructions != "" {
			servers = append(servers, tool.Server{Name: name, Instructions: instructions})
		}
	}
	return servers
}

// downAt returns the servers that were down after a number of replies.
func (r *Run) downAt(replies int) []string {
	if replies < len(r.Turns) {
		return r.Turns[replies].Down
	}
	return r.Down
}

// singlePrefixes renames the tools of a test that was saved when a server's name could stand
// twice in theirs, as in mem__mem__add.
func (t *Test) singlePrefixes() {
	listed := map[string]bool{}
	for _, tool := range t.Tools {
		listed[tool.Name] = true
	}
	rename := func(name *string) {
		if single := policy.SinglePrefix(*name); !listed[single] {
			*name = single
		}
	}
	for i := range t.Tools {
		rename(&t.Tools[i].Name)
	}
	for _, c := range t.allCalls() {
		rename(&c.Tool)
	}
	for i := range t.Ask {
		rename(&t.Ask[i])
	}
	for _, patterns := range [][]Pattern{t.Expect.Calls, t.Expect.NotCalled} {
		for i := range patterns {
			rename(&patterns[i].Tool)
		}
	}
}
