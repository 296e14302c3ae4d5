// Uses the gateway through OpenAI's Node client, and prints one line for each thing that it tries.
import { APIError, OpenAI } from "openai";
import { zodFunction, zodResponseFormat } from "openai/helpers/zod";
import { z } from "zod";

const Person = z.object({ name: z.string(), address: z.object({ city: z.string() }).nullable() });
const asPerson = { response_format: zodResponseFormat(Person, "Person") };

const client = new OpenAI();
const chat = client.chat.completions;

function says(content: string) {
  return { model: "gpt", messages: [{ role: "user" as const, content }] };
}

async function fails(what: string, attempt: Promise<unknown>): Promise<void> {
  try {
    await attempt;
  } catch (error) {
    if (!(error instanceof APIError)) throw error;
    const wait = error.headers?.get("retry-after") ?? "-";
    console.log(`${what}: ${error.constructor.name} ${error.code} ${wait} ${error.message}`);
  }
}

const person = await chat.parse({ ...says("person"), ...asPerson });
console.log("parsed:", person.choices[0]?.message.parsed?.address?.city);

const tools = [zodFunction({ name: "Person", parameters: Person })];
const called = await chat.stream({ ...says("call"), tools }).finalChatCompletion();
const call = called.choices[0]?.message.tool_calls?.[0];
console.log("called:", call?.type === "function" && Person.parse(call.function.parsed_arguments).name);

const tuned = await chat.create({
  ...says("tuned"),
  response_format: { type: "json_object" },
  frequency_penalty: 0.5,
  presence_penalty: -1,
  logit_bias: { 42: -100 },
  reasoning_effort: "high",
  user: "someone",
});
console.log("tuned:", tuned.choices[0]?.finish_reason);

const withUnknownField = { ...says("never sent"), min_p: 0.1 };
await fails("prose", chat.parse({ ...says("prose"), ...asPerson }));
await fails("refused", chat.create(says("refused")));
await fails("wrong key", chat.create(says("wrong key")));
await fails("logprobs", chat.create({ ...says("never sent"), logprobs: true }));
await fails("unknown", chat.create(withUnknownField));
await fails("responses", client.responses.create({ model: "gpt", input: "never sent" }));
await fails("limited", chat.create(says("limited"), { maxRetries: 0 }));
