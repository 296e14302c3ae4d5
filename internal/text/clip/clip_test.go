package clip

import "testing"

func TestNoCharacterIsBroken(t *testing.T) {
	for n, want := range []string{"", "a", "a", "aé", "aé", "aé", "aé猫", "aé猫"} {
		if got := Bytes("aé猫", n); got != want {
			t.Errorf("%d bytes: got %q, want %q", n, got, want)
		}
	}
}

func TestALineShowsThatThereIsMore(t *testing.T) {
	for n, want := range map[int]string{8: "one two…", 100: "one two three"} {
		if got := Line("one\r\ntwo\tthree\n", n); got != want {
			t.Errorf("%d bytes: got %q, want %q", n, got, want)
		}
	}
}
