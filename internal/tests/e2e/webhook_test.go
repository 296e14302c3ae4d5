package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"github.com/troupe/troupe/internal/tests/testenv"
)

const webhookPack = `agents: {helper: {model: fixed}}
notify: {url: "${HOOK_URL}", secret: "${HOOK_SECRET}"}`

// verifyInNode checks the request on its input with the standard's JavaScript library.
const verifyInNode = `
const [library, secret, format] = process.argv.slice(1);
const {Webhook} = require(library);
const {body, headers} = JSON.parse(require("fs").readFileSync(0, "utf8"));
console.log(new Webhook(secret, format ? {format} : undefined).verify(body, headers).type);`

func TestTheStandardsJavaScriptLibraryVerifiesTheWebhook(t *testing.T) {
	t.Parallel()
	library := filepath.Join(testenv.NodeModules(t), "standardwebhooks")
	const (
		base64Key = "q83vEjRWeJCrze8SNFZ4kKvN7xI0VniQq83vEjRWeJA="
		hexKey    = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
	)
	for secret, formats := range map[string][]string{
		"whsec_" + base64Key: {""},
		base64Key:            {"", "raw"},
		hexKey:               {"", "raw"},
		"any old words!":     {"raw"},
	} {
		var heard output
		hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			headers := map[string]string{}
			for name := range r.Header {
				headers[name] = r.Header.Get(name)
			}
			_ = json.NewEncoder(&heard).Encode(map[string]any{"body": string(body), "headers": headers})
		}))
		u := newUser(t).set("HOOK_URL="+hook.URL, "HOOK_SECRET="+secret).withPack(webhookPack)
		u.troupe(0, "run", "café <b>")
		hook.Close()
		for _, format := range formats {
			u.stdin = heard.String()
			node := u.command("node", "--input-type=commonjs", "-e", verifyInNode, library, secret, format)
			u.startCommand(node).exits(0).says("run.ended")
		}
	}
}

func TestAWebhookSecretThatDoesNotDecodeIsRefused(t *testing.T) {
	t.Parallel()
	u := newUser(t).set("HOOK_URL=http://"+testenv.FreeAddr(t), "HOOK_SECRET=whsec_not base64").withPack(webhookPack)
	u.troupe(2, "check").says("troupe.yaml:5", "not base64", "openssl rand")
}
