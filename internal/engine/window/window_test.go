package window

import (
	"fmt"
	"slices"
	"testing"

	"github.com/troupe/troupe/model"
	"github.com/troupe/troupe/tool"
)

func TestAResultThatLosesOnlyItsImageIsNotSaidToBeCut(t *testing.T) {
	result := &model.Message{Parts: []model.Part{model.Text("A cat."), {Type: model.MediaPart}}}
	if got := new(Window).clipped(result, minResultBytes).Parts; len(got) != 1 || got[0].Text != "A cat. [Its media was removed.]" {
		t.Errorf("got %+v", got)
	}
}

func TestAToolThatIsFoundAgainIsNotTheNextToGo(t *testing.T) {
	var c Window
	for i := range maxFoundTools {
		c.addFound([]string{fmt.Sprint(i)})
	}
	if c.addFound([]string{"0", "new"}); len(c.found) != maxFoundTools || !slices.Contains(c.found, "0") {
		t.Errorf("got %q", c.found)
	}
}

func TestAResultWithoutTextIsNeverSentBlank(t *testing.T) {
	for want, result := range map[string]*tool.Result{"(no output)": tool.Text(" "), `{"n":1}`: {Structured: []byte(`{"n":1}`)}} {
		if got, _ := ContentOf(result); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
