package replay

import (
	"testing"

	"github.com/troupe/troupe/model"
)

func TestAnEmptyResultIsTheSameAsTheWordsThatWereRecordedForIt(t *testing.T) {
	for texts, same := range map[[2]string]bool{
		{"(no output)", ""}: true, {"(no output)", "\n"}: true, {"", ""}: true,
		{"(no output)", "some"}: false, {"", "some"}: false, {"some", ""}: false,
	} {
		was, now := &Call{Result: Content{model.Text(texts[0])}}, &Call{Result: Content{model.Text(texts[1])}}
		if sameResult(was, now) != same {
			t.Errorf("%q: want %v", texts, same)
		}
	}
}
