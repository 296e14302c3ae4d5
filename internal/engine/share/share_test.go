package share

import "testing"

func takeAll(p *Pool, user string) (n int) {
	for p.TryTake(user, 1) != nil {
		n++
	}
	return n
}

func TestALoneUserGetsNearlyAllAndTheNextStillGetsIn(t *testing.T) {
	for limit, want := range map[int]int{1: 1, 8: 8, 16: 16, 17: 16, 64: 61, 1000: 942} {
		p := NewPool(limit)
		if got := takeAll(p, "flood"); got != want || Most(limit) != want {
			t.Errorf("of %d, a lone user gets %d and Most says %d, want %d", limit, got, Most(limit), want)
		}
		if takeAll(p, "second") == 0 {
			t.Errorf("of %d, the second user gets nothing", limit)
		}
		for _, user := range []string{"a", "b", "c", "d", "e"} {
			takeAll(p, user)
		}
		if p.total > limit+1 {
			t.Errorf("%d of %d are in use", p.total, limit)
		}
	}
}

func TestUsersWhoAllWantMoreEndUpLevel(t *testing.T) {
	p := NewPool(64)
	var first []func()
	for release := p.TryTake("first", 1); release != nil; release = p.TryTake("first", 1) {
		first = append(first, release)
	}
	for _, release := range first {
		release()
		p.TryTake("first", 1)
		takeAll(p, "second")
	}
	if a, b := p.byUser["first"], p.byUser["second"]; a < 30 || b < 30 {
		t.Errorf("they hold %d and %d", a, b)
	}
}
