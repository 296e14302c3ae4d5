package mcpclient

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/troupe/troupe/store"
)

// storePlain stores a login as the first release does.
func (g *guarded) storePlain(login string) {
	g.t.Helper()
	key := fmt.Sprintf("s %x", sha256.Sum256([]byte(g.config.URL)))
	_, err := g.opts.Records.PutRecord(g.t.Context(), store.Record{Scope: "oauth/shop", Key: key, Value: []byte(login)})
	if err != nil {
		g.t.Fatal(err)
	}
}

// oldLogin stores one whose access token has expired, and whose refresh token works once.
func (g *guarded) oldLogin() {
	g.t.Helper()
	resp, err := http.PostForm(g.URL+"/token", nil)
	if err != nil {
		g.t.Fatal(err)
	}
	resp.Body.Close()
	g.storePlain(fmt.Sprintf(`{"token":{"access_token":"access-token-1","refresh_token":"refresh-token-1","expiry":%q},`+
		`"token_url":"%s/token","auth_style":1,"client_id":"fixed"}`, time.Now().Format(time.RFC3339), g.URL))
}

// stored returns every record of the pack's logins, old and new.
func (g *guarded) stored() (all []byte) {
	for _, scope := range []string{"oauth/shop", "logins/shop"} {
		records, _ := g.opts.Records.FindRecords(g.t.Context(), store.RecordQuery{Scope: scope})
		for _, record := range records {
			all = append(all, record.Value...)
		}
	}
	return all
}

func (g *guarded) expectNoPlainToken() {
	g.t.Helper()
	stored := g.stored()
	for _, text := range bytes.Split(stored, []byte(`"`)) {
		decoded, _ := base64.StdEncoding.DecodeString(string(text))
		if bytes.Contains(append(decoded, text...), []byte("-token-")) {
			g.t.Errorf("the store holds %s", stored)
		}
	}
}

func TestALoginOfTheFirstReleaseIsEncryptedAndSpentOnce(t *testing.T) {
	g := newGuarded(t, plainJSON, &OAuth{ClientID: "fixed"})
	g.opts.Key = Key{File: filepath.Join(t.TempDir(), "data", "secret.key"), MakeFile: true}
	g.oldLogin()
	var wg sync.WaitGroup
	for range 6 {
		wg.Go(g.works)
	}
	wg.Wait()
	if all, refused := g.Requests(); len(all) != 2 || refused > 0 {
		t.Errorf("want one refresh: %v", all)
	}
	g.expectNoPlainToken()
	if files, _ := os.ReadDir(filepath.Dir(g.opts.Key.File)); len(files) != 1 {
		t.Errorf("the data folder has %v", files)
	}

	g.storePlain(`{"challenge":["Bearer"]}`) // from a worker of the first release that is still running
	g.works()

	key, _ := os.ReadFile(g.opts.Key.File)
	g.opts.Key = Key{Secret: string(key)} // the file's key serves as the variable's
	g.works()
}

func TestAWrongOrMissingKeyIsNamedAndLosesNothing(t *testing.T) {
	g := newGuarded(t, plainJSON, &OAuth{ClientID: "fixed"})
	g.login()
	right, before, file := g.opts.Key, g.stored(), filepath.Join(t.TempDir(), "secret.key")
	for want, key := range map[string]Key{
		"encrypted with another key":        {Secret: strings.Repeat("x", 32)},
		"there is no key file " + file:      {File: file, MakeFile: true},
		"TROUPE_SECRET_KEY is shorter than": {Secret: "short"},
	} {
		g.opts.Key = key
		contains(t, g.process().failure("s__echo", `{}`, true), want, "TROUPE_SECRET_KEY")
		contains(t, g.loginError(), want)
	}
	if _, err := os.Stat(file); err == nil || !bytes.Equal(g.stored(), before) {
		t.Error("a process with no key, or the wrong one, has written")
	}
	g.opts.Key = right
	g.works()

	g.opts.Key = Key{File: file, MakeFile: true}
	if err := g.process().LogoutAll(t.Context()); err != nil {
		t.Fatal(err)
	}
	g.login()
	g.works()
}

func TestAFleetNeedsItsKeyOnlyOnceItHasAToken(t *testing.T) {
	g := newGuarded(t, plainJSON, &OAuth{ClientID: "fixed"})
	g.opts.Key = Key{File: filepath.Join(t.TempDir(), "secret.key")}
	g.oldLogin()
	before := g.stored()
	contains(t, g.process().failure("s__echo", `{}`, true), "every node needs the same key")
	if !bytes.Equal(g.stored(), before) {
		t.Error("the old login was touched")
	}

	machine := g.config
	machine.Name, machine.OAuth = "m", &OAuth{Grant: "client_credentials", ClientID: "id", ClientSecret: "pw"}
	contains(t, newRigWith(t, g.opts, machine).text(nil, "m__echo", `{"a":1}`), `{"a":1}`)
}
