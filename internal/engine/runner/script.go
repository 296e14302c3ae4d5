package runner

import (
	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/model"
)

// withScripts extends a lookup of agents to the names under which their scripts run.
func withScripts(find func(name string) (*Agent, error)) func(name string) (*Agent, error) {
	if find == nil {
		return nil
	}
	return func(name string) (*Agent, error) {
		name, isScript := journal.AgentOf(name)
		agent, err := find(name)
		switch {
		case err != nil || !isScript:
			return agent, err
		case !agent.Code:
			return nil, explain(ErrInvalid, "agent %s may run no scripts: give it code: true", name)
		}
		return agent.forScripts(), nil
	}
}

// forScripts returns the agent with its interpreter in the model's seat.
func (a *Agent) forScripts() *Agent {
	if a.scripts.Load() == nil {
		scripts := a.With(a.Tools, a.Interpreter)
		scripts.Agent, scripts.author = scripts.ForScripts(), a.models[0]
		a.scripts.CompareAndSwap(nil, scripts)
	}
	return a.scripts.Load()
}

// samplingModel returns the model that answers a server's sampling request.
func (x *execution) samplingModel() model.Model {
	if x.agent.author != nil {
		return x.agent.author
	}
	return x.agent.models[x.state.CurrentModel(x.world.Agent)]
}

// refuseScript keeps anyone from starting a script but the agent's model.
func refuseScript(name string) error {
	if agent, isScript := journal.AgentOf(name); isScript {
		return explain(ErrInvalid, "a script runs only for the model that wrote it: start or fork a run of %s", agent)
	}
	return nil
}
