package budget_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/troupe/troupe/internal/engine/budget"
	"github.com/troupe/troupe/internal/models/provider"
	"github.com/troupe/troupe/internal/tests/trained"
	"github.com/troupe/troupe/model"
)

func TestEstimatesAreAboveATrainedModelsCountsAndUnderTwiceThem(t *testing.T) {
	m, err := provider.New(provider.Config{Provider: "ollama", Model: trained.Model, BaseURL: trained.Ollama(t)})
	if err != nil {
		t.Fatal(err)
	}
	var rows []string
	for i := range 8 {
		rows = append(rows, fmt.Sprintf(`{"order":%d,"amount":%d,"status":"shipped"}`, 1001+i, 37*i*i))
	}
	for kind, text := range map[string]string{
		"prose": strings.Repeat("The parcel arrived on Tuesday with one corner crushed, and the customer would like "+
			"either a replacement or her money back before the end of the month. ", 4),
		"code": strings.Repeat("func total(items []Item) (sum float64) {\n\tfor _, item := range items {\n"+
			"\t\tsum += item.UnitPrice * float64(item.Count)\n\t}\n\treturn sum\n}\n", 3),
		"JSON":    "[" + strings.Join(rows, ",") + "]",
		"Chinese": strings.Repeat("请帮我查询这个订单的物流状态，如果包裹已经损坏，就给客户退款。", 3),
	} {
		req := &model.Request{Messages: []*model.Message{{Role: model.User, Parts: []model.Part{model.Text(text)}}}, MaxTokens: 1}
		reply, err := m.Complete(t.Context(), req)
		if err != nil {
			t.Fatal(err)
		}
		estimate, counted := budget.RequestTokens(req), reply.Usage.InputTokens
		t.Logf("%s: %d estimated, %d counted: %.2f", kind, estimate, counted, float64(estimate)/float64(counted))
		if estimate < counted || estimate > 2*counted {
			t.Errorf("%s is estimated at %d tokens, and the model counts %d", kind, estimate, counted)
		}
	}
}
