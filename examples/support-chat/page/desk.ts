// A manager's list of the refunds that wait, on the approvals API.
interface Approval {
  id: string;
  arguments: { customer: string; order_id: string; amount: number };
}

const list = document.querySelector("ol")!;
const status = document.querySelector("[role=status]")!;

function card({ arguments: refund }: Approval, decide: (decision: object) => Promise<boolean>) {
  const item = document.importNode(document.querySelector("template")!.content.querySelector("li")!, true);
  const field = (name: string) => item.querySelector<HTMLInputElement>(`[name=${name}]`)!;
  item.querySelector("p")!.textContent = `${refund.customer} asks for ${refund.amount} back on order ${refund.order_id}.`;
  field("amount").valueAsNumber = refund.amount;
  item.querySelector("form")!.addEventListener("submit", async (event) => {
    event.preventDefault();
    const amount = field("amount").valueAsNumber;
    const approval = amount === refund.amount ? { decision: "approve" } : { decision: "edit", arguments: { ...refund, amount } };
    const decision = event.submitter?.getAttribute("value") === "deny" ? { decision: "deny" } : approval;
    if (await decide({ ...decision, note: field("note").value })) item.remove();
  });
  return item;
}

export async function openDesk(troupe: string, headers: Record<string, string>) {
  const decide = async (id: string, decision: object) => {
    const answer = await fetch(`${troupe}/v1/approvals/${id}`, { method: "POST", headers, body: JSON.stringify(decision) });
    status.textContent = answer.ok ? "Decided." : (await answer.json()).error.message;
    return answer.ok;
  };
  const { approvals }: { approvals: Approval[] } = await (await fetch(`${troupe}/v1/approvals`, { headers })).json();
  list.append(...approvals.map((approval) => card(approval, (decision) => decide(approval.id, decision))));
  status.textContent = "Reload the page to see new refunds.";
}
