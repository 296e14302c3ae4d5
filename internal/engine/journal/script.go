package journal

import (
	"strings"
	"time"
)

// Script is set in the first event of a script's run. That is a child run, whose input is the code.
type Script struct {
	// Input is the text that the agent which wrote the script was given. Its rules and pins read that.
	Input string `json:"input"`
}

// Pinned is what a script has for a clock and for chance. It is the Opaque of the script's code.
type Pinned struct {
	Time time.Time `json:"time"`
	Seed string    `json:"seed"`
}

// No agent of a pack has this in its name, so an older worker cannot take a script for a model's input.
const scriptSuffix = "#code"

// ScriptsOf returns the name under which an agent's scripts run.
func ScriptsOf(agent string) string { return agent + scriptSuffix }

// AgentOf returns the agent that a run's name stands for, and whether the run is one of its scripts.
func AgentOf(name string) (agent string, isScript bool) { return strings.CutSuffix(name, scriptSuffix) }
