package runner

import "context"

// Obstacle says what would keep a user's run of an agent from starting now, whatever its input. It starts no server.
func (r *Runner) Obstacle(ctx context.Context, owner, name string) error {
	agent, err := r.agent(name)
	if err != nil {
		return err
	}
	return r.checkBudgets(ctx, agent, Input{Agent: name, Owner: owner})
}
