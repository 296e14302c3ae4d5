package cli

import (
	"context"

	"github.com/troupe/troupe/internal/service"
)

// A person at the command line may name a run or a wait by a unique prefix, or as "last".
// The service takes only whole IDs.

const last = "last"

// findRun returns the run that ref means. The last is the latest top-level run.
func findRun(ctx context.Context, svc *service.Service, ref string) (*service.Result, error) {
	query := service.RunQuery{Page: service.Page{Size: 1}}
	if ref != last {
		query.IDPrefix, query.Children = ref, true
	}
	found, more, err := svc.Runs(ctx, operator(), query)
	switch {
	case err != nil:
		return nil, err
	case len(found) == 0 || ref == "":
		return nil, service.Refuse(service.NotFound, "no run matches %q", ref)
	case more != "" && ref != last:
		return nil, usage("%q matches more than one run: give more of the ID", ref)
	}
	return found[0], nil
}

// findWait returns the approval or question that ref means, open or not. The last is the latest that is
// unanswered, even if it has just timed out: whoever meant that one must not decide an older one in its place.
func findWait(ctx context.Context, svc *service.Service, ref string) (service.Wait, error) {
	query := service.WaitQuery{Page: service.Page{Size: 1}, Among: service.AmongUnanswered}
	if ref != last {
		query.IDPrefix, query.Among = ref, service.AmongAll
	}
	found, more, err := svc.Waits(ctx, operator(), query)
	switch {
	case err != nil:
		return service.Wait{}, err
	case len(found) == 0 || ref == "":
		return service.Wait{}, service.Refuse(service.NotFound, "no approval or question matches %q", ref)
	case more != "" && ref != last:
		return service.Wait{}, usage("%q matches more than one approval: give more of the ID", ref)
	}
	return found[0], nil
}
