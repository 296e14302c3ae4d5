package userid

import "testing"

func TestNoTwoPeopleShareAnIDAndNonePassesForAPacksUser(t *testing.T) {
	seen := map[string]bool{}
	for _, via := range []string{"shop", "shop:42", "https://id.example:8443"} {
		for _, name := range []string{"42", "42:", "42:7", "7", "42%3A7", "via:shop:42", "Zoë", "boss", "BOSS", "admin"} {
			id := Join(via, name, []string{"boss"})
			if seen[id] {
				t.Errorf("%q is the ID of two people", id)
			}
			seen[id] = true
			want := name
			if name == "boss" || name == "BOSS" || name == "admin" {
				want = id
			}
			if gotVia, got := Split(id); gotVia != via || got != want {
				t.Errorf("Split(%q) = %q, %q; want %q, %q", id, gotVia, got, via, want)
			}
		}
	}
	for _, id := range []string{"", "boss", "mcp:local"} {
		if via, name := Split(id); via != "" || name != id {
			t.Errorf("Split(%q) = %q, %q", id, via, name)
		}
	}
}

func TestNobodyPassesForATrigger(t *testing.T) {
	owner := OfTrigger("nightly")
	for _, id := range []string{Join("shop", owner, nil), Join("trigger", "nightly", nil)} {
		if _, name := Split(id); id == owner || name == owner {
			t.Errorf("%s passes for %s", id, owner)
		}
	}
}
