package pack

import "testing"

func TestAnOriginIsReadAsABrowserSendsIt(t *testing.T) {
	for written, want := range map[string]string{
		"https://shop.example.com":       "https://shop.example.com",
		"HTTPS://Shop.Example.com:443/":  "https://shop.example.com",
		"http://127.0.0.1:8080":          "http://127.0.0.1:8080",
		"http://[::1]:80":                "http://[::1]",
		"*":                              "",
		"null":                           "",
		"shop.example.com":               "",
		"https://*.example.com":          "",
		"https://shop.example.com/chat":  "",
		"https://user@shop.example.com/": "",
	} {
		if got, ok := originOf(written); got != want || ok != (want != "") {
			t.Errorf("%s is read as %q, %v", written, got, ok)
		}
	}
}
