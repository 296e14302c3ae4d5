package child

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/troupe/troupe/internal/tools/sandbox"
)

// startConfined starts a command under a policy, to which it adds the command's own installation and a
// temporary folder. It never starts one that the kernel cannot hold to the policy.
func (p *Process) startConfined(policy sandbox.Policy, search string) (err error) {
	if err := sandbox.Enforceable(sandbox.Version()); err != nil {
		return err
	}
	if err := policy.Check(); err != nil {
		return err
	}
	p.temp, err = os.MkdirTemp("", "troupe-server-")
	if err != nil {
		return err
	}
	needs := policy.NeedsOf(search, p.cmd.Path)
	if name := filepath.Base(p.cmd.Path); sandbox.LookPath(search, name) == p.cmd.Path {
		p.cmd.Path = sandbox.LookPath(needs.Path, name) // past a shim
		p.cmd.Args[0] = p.cmd.Path
	}
	p.cmd.Env = slices.Concat(needs.Env, p.cmd.Env, []string{"PATH=" + needs.Path, "TMPDIR=" + p.temp})
	return policy.Reading(needs.Read...).Writing(p.temp).Do(p.cmd.Start)
}
