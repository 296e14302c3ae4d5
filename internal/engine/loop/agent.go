package loop

import (
	"github.com/troupe/troupe/internal/engine/contract"
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/policy"
	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

// Agent is the definition that a run follows. It is read afresh whenever a run is picked up.
type Agent struct {
	Name         string
	Team         string // if it runs as a team's member
	Digest       string // changes when the definition does
	Instructions string
	Models       []model.Info // the first, then its fallbacks
	Temperature  *float64
	Limits       journal.Limits

	ToolGlobs []string // of the tools that it may call
	ReadOnly  bool     // only those of them that are read-only
	Code      bool     // it may call them from a script too

	Approve, Allow, Deny []policy.Rule
	NeverAsk             bool // approve: none
	Pins                 []policy.Pin
	// Unlisted tells a rule for a tool that is out of reach from one that guards nothing. See policy.Listing.
	Unlisted func(pattern string) bool

	Input, Output *contract.Contract // nil is any text

	// Program says that a team's steps or a script write the replies. See AsProgram.
	Program bool

	// Member is the agent's ID in its team, and Members those it may hand work to.
	Member  string
	Members []Member
	// Filters is set for a lead that is no model, and only passes its members' answers on. It has their contracts.
	Filters []*contract.Contract

	ResultBytes     int // the most of one result that the model is shown; zero is the default
	SearchToolsOver int // with more tools than this the model searches for them; zero is the default
	NoCompaction    bool

	// Summariser writes the summaries of compactions. If it is nil, the model in use does.
	Summariser  *model.Info
	NoSummaries bool
}

func (a *Agent) rules() policy.Rules {
	rules := policy.Rules{Approve: a.Approve, Allow: a.Allow, Deny: a.Deny, NeverAsk: a.NeverAsk, Tools: a.ToolGlobs}
	rules.Pins = a.Pins
	rules.Input = a.Input.Schema()
	return rules
}

// Member is an agent offered as a tool. Calling it starts a child run.
type Member struct {
	ID    string
	Agent string
	Tool  tool.Spec // takes {"message": string}
}
