import { randomUUID } from "node:crypto";
import Anthropic from "@anthropic-ai/sdk";

/** Asks the service directly about rules that pitwall is built never to break, so that no task can show them. */
export async function probeService(model, check) {
  const { messages } = new Anthropic();
  const rules = Array.from({ length: 150 }, (_, index) => `Rule ${index}: answer with a number alone.`);
  // The id keeps an earlier run's cache entry out of this one.
  const system = [
    { type: "text", text: [randomUUID(), ...rules].join("\n"), cache_control: { type: "ephemeral" } },
  ];
  const question = { role: "user", content: "Think it through: how many primes lie between 1000 and 1050?" };
  const request = { model, system, max_tokens: 4000, thinking: { type: "adaptive", display: "summarized" } };
  const ask = (changes) => messages.stream({ ...request, messages: [question], ...changes }).finalMessage();

  const warmed = await messages.create({ ...request, messages: [question], max_tokens: 0 });
  const written = warmed.usage.cache_creation_input_tokens;
  check("a request for no output writes the cache", written > 0 && warmed.content.length === 0, warmed.usage);

  const first = await ask();
  check(
    "the next request reads all that was written",
    written > 0 && first.usage.cache_read_input_tokens === written,
    first.usage,
  );
  const isSigned = first.content.some(({ type, signature }) => type === "thinking" && signature);
  check(
    "thinking comes signed",
    isSigned,
    first.content.map(({ type }) => type),
  );

  const later = [
    { role: "assistant", content: first.content },
    { role: "user", content: "Double it." },
  ];
  const refusalOf = (opening) =>
    ask({ messages: [opening, ...later] }).then(
      () => null,
      ({ status, message }) => ({ status, message }),
    );
  const unchanged = await refusalOf(question);
  check("thinking is accepted back unchanged", unchanged === null, unchanged);
  const edited = await refusalOf({ ...question, content: `${question.content} Be quick.` });
  check(
    "thinking is refused once an earlier message is edited",
    edited?.status === 400 && /signature|bound/.test(edited.message),
    edited ?? "accepted",
  );
}
