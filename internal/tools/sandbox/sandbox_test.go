package sandbox

import (
	"strings"
	"testing"
)

func TestAKernelThatCannotGuardEveryWriteIsRefusedWithTheReason(t *testing.T) {
	for version, want := range map[int]string{0: "Landlock switched on", 1: "version 1 lets", 2: "version 2 lets"} {
		if err := Enforceable(version); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("version %d: got %v", version, err)
		}
	}
	if err := Enforceable(3); err != nil {
		t.Error(err)
	}
}
