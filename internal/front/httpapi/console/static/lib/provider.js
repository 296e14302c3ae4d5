// Signing in at the pack's identity provider. The tab leaves the console, and comes back with a code.
import { post } from "./api.js";
import { setToken } from "./session.js";

const begunKey = "troupe.sign-in";

const here = () => location.origin + location.pathname;

export async function leaveForProvider() {
  const { url, state, verifier } = await post("sign-in/begin", { redirect_uri: here() });
  const page = location.hash === "#/sign-in" ? "#/inbox" : location.hash;
  sessionStorage.setItem(begunKey, JSON.stringify({ state, verifier, page }));
  location.assign(url);
}

/** Redeems the code in the address, if there is one, and goes back to the page that asked for the sign-in. */
export async function returnFromProvider() {
  const answer = new URLSearchParams(location.search);
  if (!answer.has("state")) return;
  const begun = JSON.parse(sessionStorage.getItem(begunKey) ?? "{}");
  sessionStorage.removeItem(begunKey);
  history.replaceState(null, "", here() + (begun.page ?? ""));
  if (answer.get("state") !== begun.state) throw new Error("This sign-in did not begin in this tab. Try again.");
  if (answer.has("error")) {
    throw new Error(`The identity provider refused: ${answer.get("error_description") ?? answer.get("error")}`);
  }
  const proof = { redirect_uri: here(), code: answer.get("code"), verifier: begun.verifier };
  const { token } = await post("sign-in/finish", proof);
  setToken(token);
}
