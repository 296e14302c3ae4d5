// Who is shown the buttons of a wait. The server decides who may press them.
/** @import { Me, Wait } from "../../api.ts" */

/** @param {Wait} wait @returns {string | undefined} the role that decides, unless the run's owner does */
export const roleOf = (wait) => (wait.role === "guest" ? undefined : wait.role);

/** @param {Wait} wait @param {Me} me */
export function mayDecide(wait, me) {
  if (wait.kind === "completion" || !me.can_decide) return false;
  if (me.admin) return true;
  const role = roleOf(wait);
  return role ? me.roles.includes(role) : wait.owner === me.id;
}
