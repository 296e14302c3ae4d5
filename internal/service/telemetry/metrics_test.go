package telemetry

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/prometheus/common/expfmt"
	prometheus "github.com/prometheus/common/model"

	"github.com/troupe/troupe/internal/engine/journal"
	"github.com/troupe/troupe/internal/engine/runner"
	"github.com/troupe/troupe/internal/stores/memstore"
)

func TestAnyNumberOfOddToolNamesMakesFewValidSeries(t *testing.T) {
	m := NewMetrics(runner.New(runner.Config{Store: memstore.New()}))
	for i := range 1000 {
		m.count(journal.Event{Body: &journal.ToolFinished{Tool: fmt.Sprint("é\"},a=\\\n\xff ", i), Outcome: journal.Returned}})
	}
	page := httptest.NewRecorder()
	m.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	parser := expfmt.NewTextParser(prometheus.LegacyValidation)
	families, err := parser.TextToMetricFamilies(page.Body)
	series, calls := families["troupe_tool_calls_total"].GetMetric(), 0.0
	for _, one := range series {
		calls += one.GetCounter().GetValue()
	}
	if err != nil || len(series) != mostValues+1 || calls != 1000 {
		t.Errorf("got %d series of %v calls, and %v", len(series), calls, err)
	}
}
