// An identity provider to try the chat with. It signs anyone in under any name, so it is only for loopback.
// The name "manager" has the role manager. Usage: provider.ts [ISSUER]
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { text } from "node:stream/consumers";
// @ts-expect-error The package has no types.
import Provider from "oidc-provider";

const issuer = process.argv[2] ?? "http://127.0.0.1:9000";
const audience = "urn:example:support-chat";

const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
const provider = new Provider(issuer, {
  jwks: { keys: [{ ...key, kid: randomUUID() }] },
  cookies: { keys: [randomUUID()] },
  // A native client may redirect to any port of a loopback address.
  clients: [{
    client_id: "support-chat", application_type: "native", token_endpoint_auth_method: "none",
    redirect_uris: ["http://127.0.0.1/"],
  }],
  clientBasedCORS: () => true,
  findAccount: (_: unknown, sub: string) => ({ accountId: sub, claims: () => ({ sub }) }),
  extraTokenClaims: (_: unknown, token: { accountId: string }) => ({ groups: token.accountId === "manager" ? ["manager"] : [] }),
  features: {
    devInteractions: { enabled: false },
    resourceIndicators: {
      defaultResource: () => audience,
      useGrantedResource: () => true,
      getResourceServerInfo: () => ({ scope: "chat", audience, accessTokenFormat: "jwt" }),
    },
  },
});

const form = `<link rel="icon" href="data:,"><form method="post">
  <label>Sign in as customer-1, customer-2 or manager <input name="login" required autofocus></label>
  <button>Continue</button></form>`;

async function signIn(request: IncomingMessage, response: ServerResponse) {
  const { params } = await provider.interactionDetails(request, response);
  if (request.method !== "POST") return response.setHeader("Content-Type", "text/html").end(form);
  const accountId = new URLSearchParams(await text(request)).get("login");
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope("openid");
  grant.addResourceScope(params.resource ?? audience, "chat");
  return provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
}

const answer = provider.callback();
createServer((request, response) => {
  if (!request.url?.startsWith("/interaction/")) return answer(request, response);
  signIn(request, response).catch((error: unknown) => response.writeHead(400).end(String(error)));
}).listen(Number(new URL(issuer).port), "127.0.0.1", () => console.log(`Signing people in at ${issuer}`));
