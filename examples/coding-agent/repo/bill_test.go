package bill

import (
	"slices"
	"testing"
)

// This test fails on purpose: mending Split is the agent's task.
func TestNoCentIsLost(t *testing.T) {
	if got, want := Split(1000, 3), []int{334, 333, 333}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
