"""Uses the gateway through OpenAI's Python client, and prints one line for each thing that it tries."""

from collections.abc import Callable

import openai
from openai.types.chat import ChatCompletionMessageParam
from pydantic import BaseModel


class Address(BaseModel):
    city: str


class Person(BaseModel):
    """Its schema has a $ref and an anyOf."""

    name: str
    address: Address | None


client = openai.OpenAI()
chat = client.chat.completions


def says(text: str) -> list[ChatCompletionMessageParam]:
    return [{"role": "user", "content": text}]


def fails(what: str, attempt: Callable[[], object]) -> None:
    try:
        attempt()
    except openai.APIStatusError as error:
        wait = error.response.headers.get("retry-after", "-")
        print(f"{what}: {type(error).__name__} {error.code} {wait} {error.message}")


person = chat.parse(model="gpt", messages=says("person"), response_format=Person).choices[0].message.parsed
assert person and person.address
print("parsed:", person.address.city)

with chat.stream(model="gpt", messages=says("call"), tools=[openai.pydantic_function_tool(Person)]) as stream:
    calls = stream.get_final_completion().choices[0].message.tool_calls
assert calls and isinstance(calls[0].function.parsed_arguments, Person)
print("called:", calls[0].function.parsed_arguments.name)

tuned = chat.create(
    model="gpt",
    messages=says("tuned"),
    response_format={"type": "json_object"},
    frequency_penalty=0.5,
    presence_penalty=-1,
    logit_bias={"42": -100},
    reasoning_effort="high",
    user="someone",
)
print("tuned:", tuned.choices[0].finish_reason)

fails("prose", lambda: chat.parse(model="gpt", messages=says("prose"), response_format=Person))
fails("refused", lambda: chat.create(model="gpt", messages=says("refused")))
fails("wrong key", lambda: chat.create(model="gpt", messages=says("wrong key")))
fails("logprobs", lambda: chat.create(model="gpt", messages=says("never sent"), logprobs=True))
fails("unknown", lambda: chat.create(model="gpt", messages=says("never sent"), extra_body={"min_p": 0.1}))
fails("responses", lambda: client.responses.create(model="gpt", input="never sent"))
impatient = client.with_options(max_retries=0).chat.completions
fails("limited", lambda: impatient.create(model="gpt", messages=says("limited")))
