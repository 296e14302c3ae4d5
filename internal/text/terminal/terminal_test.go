package terminal

import (
	"strings"
	"testing"
)

func TestTextCannotDriveTheTerminal(t *testing.T) {
	got := Safe("a\x1b]0;title\x07\r\nb\rc\u202e\u009b\tü")
	if want := "a\\u001b]0;title\\u0007\nb\\u000dc\\u202e\\u009b\tü"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLineIsCutByColumns(t *testing.T) {
	if got := Line("日本語\n  の本 "+strings.Repeat("x", 1<<20), 10); got != "日本語 の…" {
		t.Errorf("got %q", got)
	}
}

func TestTableIsAlignedAndPlainInAPipe(t *testing.T) {
	var out strings.Builder
	New(&out).Table([]string{"NAME", "N"}, [][]string{{"日本語", "1"}, {"a\nb", "2"}})
	if want := "NAME    N\n日本語  1\na b     2\n"; out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}
