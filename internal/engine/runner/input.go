package runner

// CheckInput says what is wrong with an input itself. Whatever else stops a run from starting lies with the pack.
func (r *Runner) CheckInput(in Input) error {
	agent, err := r.agent(in.Agent)
	if err != nil {
		return nil //nolint:nilerr // Start reports it
	}
	return checkInput(agent, in)
}
