// An OpenID provider for tests: npm's oidc-provider, with a sign-in page that asks only for a name.
// Usage: provider.ts ISSUER [REDIRECT_URI...]. It makes a new signing key at each start.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { text } from "node:stream/consumers";
// @ts-expect-error The package has no types.
import Provider from "oidc-provider";

const [issuer = "", ...redirects] = process.argv.slice(2);
const audience = "https://troupe.test";
const groups = new Map([["mia", ["manager"]], ["root", ["admin"]], ["eve", ["everyone"]]]);

const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
const serverOf = (resource: string) => ({ scope: "troupe", audience: resource, accessTokenFormat: "jwt" });
const provider = new Provider(issuer, {
  jwks: { keys: [{ ...key, kid: randomUUID() }] },
  cookies: { keys: [randomUUID()] },
  // A native client may redirect to any port of a loopback address.
  clients: [{
    client_id: "page", application_type: "native", token_endpoint_auth_method: "none",
    redirect_uris: ["http://127.0.0.1/", ...redirects],
  }],
  clientBasedCORS: () => true,
  findAccount: (_: unknown, sub: string) => ({ accountId: sub, claims: () => ({ sub }) }),
  extraTokenClaims: (_: unknown, token: { accountId: string }) => ({ groups: groups.get(token.accountId) }),
  features: {
    devInteractions: { enabled: false }, // its pages load a font from the web
    resourceIndicators: {
      defaultResource: () => audience,
      useGrantedResource: () => true,
      getResourceServerInfo: (_: unknown, resource: string) => serverOf(resource),
    },
  },
});

async function signIn(request: IncomingMessage, response: ServerResponse) {
  const { params } = await provider.interactionDetails(request, response);
  if (request.method !== "POST") {
    response.setHeader("Content-Type", "text/html");
    response.end(`<link rel="icon" href="data:,"><form method="post"><input name="login"><button>Continue</button></form>`);
    return;
  }
  const accountId = new URLSearchParams(await text(request)).get("login");
  if (!accountId) return provider.interactionFinished(request, response, { error: "access_denied" });
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope("openid");
  grant.addResourceScope(params.resource ?? audience, "troupe");
  await provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
}

/** Answers with the access token that signing in would give. */
async function issue(query: URLSearchParams, response: ServerResponse) {
  const resource = query.get("audience") ?? audience;
  const token = new provider.AccessToken({
    accountId: query.get("name"), client: await provider.Client.find("page"), scope: "troupe",
    expiresIn: Number(query.get("seconds") ?? 3600),
    resourceServer: new provider.ResourceServer(resource, serverOf(resource)),
  });
  response.end(await token.save());
}

const answer = provider.callback();
async function route(request: IncomingMessage, response: ServerResponse) {
  const { pathname, searchParams } = new URL(request.url ?? "/", issuer);
  if (pathname.startsWith("/interaction/")) return signIn(request, response);
  if (pathname === "/test/token") return issue(searchParams, response);
  return answer(request, response);
}

createServer((request, response) => {
  route(request, response).catch((error: unknown) => response.writeHead(500).end(String(error)));
}).listen(Number(new URL(issuer).port), "127.0.0.1");
