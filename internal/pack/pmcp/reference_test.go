package pmcp

import (
	"strings"
	"testing"
)

func TestRangesMeanWhatTheyDoInCargo(t *testing.T) {
	for _, c := range [][4]string{ // as written, as printed, allowed, refused
		{"1.2", "^1.2", "1.2.0 1.9.0", "1.1.9 2.0.0 1.3.0-rc.1"},
		{"^0.2.3", "^0.2.3", "0.2.3 0.2.9", "0.2.2 0.3.0"},
		{"^0.0.3", "^0.0.3", "0.0.3", "0.0.4"},
		{"^0", "^0", "0.0.1 0.9.0", "1.0.0"},
		{"~1.2.3", "~1.2.3", "1.2.4", "1.3.0"},
		{"1.*", "1.*", "1.0.0 1.9.9", "2.0.0"},
		{"1.x.x", "1.*", "1.2.3", "0.9.0"},
		{">=1.2.*", ">=1.2", "1.2.0 3.0.0", "1.1.9"},
		{"X", "*", "1.0.0", ""},
		{"*", "*", "0.0.1 9.0.0+build", "1.0.0-rc.1"},
		{">1,<= 3.1", ">1, <=3.1", "2.0.0 3.1.9", "1.9.0 3.2.0"},
		{"=1.0.0", "=1.0.0", "1.0.0", "1.0.1"},
		{">=1.0.0-rc.2", ">=1.0.0-rc.2", "1.0.0-rc.10 1.1.0", "1.0.0-rc.1 1.1.0-rc.3"},
	} {
		r := reference{Kind: "range", Range: c[0]}
		if r.wanted() != c[1] {
			t.Errorf("%s is printed as %s", c[0], r.wanted())
		}
		for want, versions := range map[bool]string{true: c[2], false: c[3]} {
			for version := range strings.FieldsSeq(versions) {
				if r.allows(version) != want {
					t.Errorf("%s allows %s: %v", c[0], version, !want)
				}
			}
		}
	}
}
