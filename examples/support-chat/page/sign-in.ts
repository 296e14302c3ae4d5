import { UserManager } from "oidc-client-ts";

/** Returns whoever has signed in, or leaves for the provider's sign-in page. */
export async function signIn(issuer: string) {
  const users = new UserManager({
    authority: issuer, client_id: "support-chat", redirect_uri: `${location.origin}/`, scope: "openid chat",
    prompt: "login", automaticSilentRenew: false,
  });
  if (new URLSearchParams(location.search).has("code")) {
    await users.signinCallback();
    history.replaceState(null, "", "/");
  }
  const user = await users.getUser();
  if (user && !user.expired) return user;
  await users.signinRedirect();
  return undefined;
}
