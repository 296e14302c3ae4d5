package window

import (
	"testing"

	"github.com/troupe/troupe/tool"
)

func TestSearchFindsAToolHoweverItsWordsAreWritten(t *testing.T) {
	tools := &Tools{specs: []tool.Spec{
		{Name: "crm__listCustomers", Description: "Lists them, with each one's latest invoice."},
		{Name: "crm__getUserById"},
		{Name: "billing__invoice", Description: "Shows one."},
		{Name: "de__suche", Description: "Findet eine Straße."},
		{Name: "kr__hoeui", Description: "서울에서 회의를 잡습니다"},
	}}
	for query, want := range map[string]string{
		"invoice": "billing__invoice", "invoices": "billing__invoice", "find a user": "crm__getUserById",
		"CUSTOMER": "crm__listCustomers", "STRASSE": "de__suche", "서울 회의": "kr__hoeui",
	} {
		if found := tools.search(query); len(found) == 0 || found[0] != want {
			t.Errorf("%q found %q, want %s first", query, found, want)
		}
	}
	if found := tools.search("* ?"); len(found) > 0 {
		t.Errorf("a query with no word found %q", found)
	}
}
