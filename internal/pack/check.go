package pack

import (
	"net"
	"net/url"
	"strings"

	"github.com/troupe/troupe/internal/pack/strictyaml"
	"github.com/troupe/troupe/internal/text/naming"
)

const maxEntries = 1000 // in one section

// check completes the decoded entries, and checks what they say of each other.
func (l *loader) check(root *node) {
	for _, key := range []string{"version", "name", "memory", "allow_insecure_http"} {
		l.problems = append(l.problems, root.Get(key).AllUnset()...) // every command uses these
	}
	if v := root.Get("version"); !v.Absent() && l.Version != 1 {
		l.problems.Add(v.Position, "this troupe reads packs of version 1")
	}
	if n := root.Get("name"); n != nil && l.Name != "" {
		l.checkName(l.Name, "", n.Position)
	}
	models := adopt(l, &l.Models, root.Get("models"), ":")
	servers := adopt(l, &l.Servers, root.Get("servers"), "")
	users := adopt(l, &l.Users, root.Get("users"), "@+")
	agents := adopt(l, &l.Agents, root.Get("agents"), "")
	teams := adopt(l, &l.Teams, root.Get("teams"), "")
	l.serverNames = names(l.Servers)

	each(models, l.checkModel)
	l.checkFallbacks()
	l.checkUsers(users) // first, since servers and agents name their roles
	l.checkAuth(root.Get("auth"))
	l.checkCORS(root.Get("cors"))
	each(servers, l.checkServer)
	each(agents, l.checkAgent)
	each(teams, l.checkTeam)
	each(users, l.checkReach)
	l.checkBudgets(root.Get("budgets"))
	each(adopt(l, &l.Triggers, root.Get("triggers"), ""), l.checkTrigger)
	l.checkNotify(root.Get("notify"))
	l.checkSlackIDs(users)
}

func isBlank(s string) bool { return strings.TrimSpace(s) == "" }

func each[E any](entries []E, check func(E)) {
	for _, e := range entries {
		check(e)
	}
}

// adopt tells each entry of a section its name and origin, and returns them in order.
// Their names may hold the characters in extra.
func adopt[T any, E interface {
	*T
	entry
}](l *loader, entries *map[string]E, section *node, extra string) (ordered []E) {
	if *entries == nil {
		*entries = map[string]E{}
	}
	if section == nil {
		return nil
	}
	l.problems = append(l.problems, section.Unset...)
	for i, f := range section.Fields {
		e := (*entries)[f.Key]
		if e == nil {
			e = new(T)
			(*entries)[f.Key] = e
		}
		*e.entry() = Entry{Name: f.Key, Position: f.Position, Unset: f.Value.AllUnset(), order: i, node: f.Value}
		l.checkName(f.Key, extra, f.Position)
		ordered = append(ordered, e)
	}
	return ordered
}

func (l *loader) checkName(name, extra string, at Position) {
	illegal := func(r rune) bool { return !naming.Allows(r) && !strings.ContainsRune(extra, r) }
	if name == "" || name[0] == '.' || len(name) > naming.MaxLength || strings.ContainsFunc(name, illegal) {
		l.problems.Add(at, "%q is not a legal name: use up to %d of a-z, A-Z, 0-9, _, - and . (but not first)",
			name, naming.MaxLength)
	}
}

func (l *loader) require(e *Entry, key string) {
	if !e.has(key) {
		l.missing(e, key)
	}
}

// missing reports what an entry lacks, unless that follows from a problem already reported.
func (l *loader) missing(e *Entry, what string) {
	explained := e.node.Kind != strictyaml.Map && l.misread[e.node.Position]
	for _, f := range e.node.Fields {
		explained = explained || l.misread[f.Position]
	}
	if !explained {
		l.problems.Add(e.Position, "%q needs %s", e.Name, what)
	}
}

func (l *loader) checkURL(e *Entry, key, address string) {
	if address != "" && !isWebAddress(address) {
		l.problems.Add(e.At(key), "%s must be an address that starts with http:// or https://", key)
	}
}

func isWebAddress(address string) bool {
	u, err := url.Parse(address)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != ""
}

// isPlainHTTPElsewhere reports whether requests to an address would leave this machine unencrypted.
func isPlainHTTPElsewhere(address string) bool {
	u, err := url.Parse(address)
	return err == nil && u.Scheme == "http" && u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback()
}

func (l *loader) checkHeaders(e *Entry, headers map[string]string) {
	illegal := func(r rune) bool { return !naming.Allows(r) && !strings.ContainsRune("!#$%&'*+^`|~", r) }
	for name, value := range headers {
		if l.problems.Full() {
			return
		}
		headers[name] = strings.TrimSpace(value)
		if name == "" || strings.ContainsFunc(name, illegal) {
			l.problems.Add(e.At("headers", name), `write each header as "Name: value"`)
		} else if strings.ContainsAny(headers[name], "\r\n\x00") {
			l.problems.Add(e.At("headers", name), "the header %s cannot hold a line break", name)
		}
	}
}

// spellings maps other tools' keys to ours, for suggestions.
func spellings() map[string][]string {
	theirs := map[string][]string{}
	for _, row := range [][2]string{
		{"limits.turns turns", "maxiterations maxiter maxturns maxsteps iterations turns"},
		{"limits.output_tokens output_tokens", "maxtokens maxoutputtokens"},
		{"limits.time time", "timeoutseconds maxexecutiontime timeout"},
		{"limits.cost cost", "budget maxcost maxbudgetusd"},
		{"max_tokens", "maxoutputtokens maxcompletiontokens numpredict"},
		{"instructions", "instruction system systemprompt systemmessage backstory goal"},
		{"prompt", "systempromptfile promptfile instructionsfile"},
		{"description", "role"},
		{"servers tools", "mcpservers mcp toolsets"},
		{"tools", "allowedtools"},
		{"models model", "llm llms modellist providers"},
		{"base_url url", "apibase endpoint baseurl url serverurl host"},
		{"fallback", "fallbackaliases fallbackmodels"},
		{"context_window", "numctx contextlength contextsize"},
		{"output", "outputschema outputcontract outputtype responseformat"},
		{"input", "inputschema"},
		{"approve", "approval approvals requireapproval humanintheloop"},
		{"transport provider", "type transporttype"},
		{"command", "cmd"},
		{"env", "environment"},
		{"entry", "entrypoint lead leader manager"},
		{"members", "agents subagents"},
		{"humans", "humanroles"},
		{"arguments", "args input"},
		{"cron triggers", "schedule schedules"},
		{"every", "interval"},
		{"timezone", "tz zone"},
	} {
		for key := range strings.FieldsSeq(row[1]) {
			theirs[key] = append(theirs[key], strings.Fields(row[0])...)
		}
	}
	return theirs
}
