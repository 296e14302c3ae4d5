// Shows a customer the chat, and a manager the refunds that wait. Whatever the page shows, troupe checks the token.
import { openChat } from "./chat.ts";
import { openDesk } from "./desk.ts";
import { signIn } from "./sign-in.ts";

const { issuer, troupe }: { issuer: string; troupe: string } = await (await fetch("settings.json")).json();
const user = await signIn(issuer);
if (user) {
  document.querySelector("#who")!.textContent = user.profile.sub;
  const headers = { Authorization: `Bearer ${user.access_token}` };
  const me: { roles?: string[] } = await (await fetch(`${troupe}/v1/me`, { headers })).json();
  await (me.roles?.includes("manager") ? openDesk : openChat)(troupe, headers);
}
