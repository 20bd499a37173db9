import { expect, test } from "vitest";
import { bash } from "../../src/standin/script.ts";
import { assistant, BINDING_BETA, connect, MARK, result, text, tool, user } from "./harness.ts";

const SHOWN = { thinking: { type: "adaptive", display: "summarized" } };
const UNBOUND = (index) => new RegExp(`messages.${index}.content.0: .*bound to a different conversation`);
const script = () => ({ thinking: "Hmm.", calls: [{ name: "bash", input: { command: "ls", timeout: 5 } }] });

/** A valid request after three tool rounds. The assistant speaks in messages 1, 3 and 5. */
async function threeRounds(options = {}) {
  const session = await connect({ script, ...options });
  const request = { ...SHOWN, system: "Rules", tools: [tool("bash")], messages: [user("Go")] };
  for (let round = 0; round < 3; round++) {
    const { content } = await session.stream(request).finalMessage();
    request.messages.push(assistant(...content), user(result(content.at(-1).id)));
  }
  return { ...session, request };
}

const strip =
  (...indexes) =>
  ({ messages }) =>
    indexes.forEach((index) => messages[index].content.shift());

test("thinking is signed, and its text is withheld unless asked for", async () => {
  const { create } = await connect({ script });
  const [hidden, shown] = [await create(), await create(SHOWN)];
  expect(hidden.content[0]).toEqual({
    type: "thinking",
    thinking: "",
    signature: expect.stringMatching(/\w/),
  });
  expect(shown.content[0].thinking).toBe("Hmm.");
  expect(hidden.usage.output_tokens).toBe(shown.usage.output_tokens);
});

test("a model with thinking disabled does not think", async () => {
  const { create } = await connect();
  const { content } = await create({ model: "claude-haiku-5-5", thinking: { type: "disabled" } });
  expect(content).toEqual([text("Hi")]);
});

test.each([
  ["the system prompt changed", (request) => (request.system = "Other"), UNBOUND(1)],
  ["a tool added", ({ tools }) => tools.push(tool("read")), UNBOUND(1)],
  ["a result edited", ({ messages }) => (messages[2].content[0].content = "pruned"), UNBOUND(3)],
  ["a call edited", ({ messages }) => (messages[3].content[1].input.timeout = 6), UNBOUND(5)],
  ["a round removed", ({ messages }) => messages.splice(1, 2), UNBOUND(1)],
  ["middle thinking left out", strip(3), UNBOUND(5)],
  [
    "thinking text edited",
    ({ messages }) => (messages[5].content[0].thinking = "No."),
    /Invalid `signature`/,
  ],
  ["a signature damaged", ({ messages }) => (messages[5].content[0].signature += " "), /Invalid `signature`/],
  ["a signature emptied", ({ messages }) => (messages[5].content[0].signature = ""), /Invalid `signature`/],
  [
    "a breakpoint on thinking",
    ({ messages }) => Object.assign(messages[5].content[0], MARK),
    /cache_control: Extra/,
  ],
])("refuses a history with %s", async (_what, change, reason) => {
  const { create, request } = await threeRounds();
  await create(request);
  change(request);
  await expect(create(request)).rejects.toThrow(reason);
});

test.each([
  ["the oldest thinking left out", strip(1)],
  ["the newest thinking left out", strip(5)],
  ["all thinking left out", strip(1, 3, 5)],
  ["a breakpoint added", ({ messages }) => Object.assign(messages[2].content[0], MARK)],
  ["input keys reordered", ({ messages }) => (messages[1].content[1].input = { timeout: 5, command: "ls" })],
  ["a string written as a block", (request) => (request.system = [text("Rules")])],
  ["other parameters changed", (request) => Object.assign(request, { thinking: undefined, max_tokens: 500 })],
  ["the last result edited", ({ messages }) => (messages[6].content[0].content = "other")],
])("carries on from a history with %s", async (_what, change) => {
  const { create, request } = await threeRounds();
  change(request);
  const { content } = await create(request);
  request.messages.push(assistant(...content), user(result(content[1].id)));
  await expect(create(request)).resolves.toMatchObject({ stop_reason: "tool_use" });
});

test("signatures outlive the stand-in that made them", async () => {
  const { standIn, request } = await threeRounds();
  await standIn.close();
  const restarted = await connect({ script: () => bash("ls") });
  await expect(restarted.create(request)).resolves.toMatchObject({ stop_reason: "tool_use" });
});

test("redacted thinking, and text ahead of thinking, must come back whole", async () => {
  const blocks = [
    text("\n\n"),
    { type: "thinking", thinking: "Hmm." },
    { type: "redacted_thinking" },
    { type: "redacted_thinking" },
    { type: "tool_use", name: "bash", input: {} },
  ];
  const { create, request } = await threeRounds({ script: () => ({ blocks }) });
  const whole = request.messages[5].content;
  for (const index of [0, 2]) {
    request.messages[5].content = whole.toSpliced(index, 1);
    await expect(create(request)).rejects.toThrow(/bound to a different conversation/);
  }
});

test("drop_block removes unbound thinking, reports it and does not bill it", async () => {
  const { create, request } = await threeRounds();
  request.thinking = { type: "adaptive", block_binding: { prefix_mismatch_behavior: "drop_block" } };
  const intact = await create(request, BINDING_BETA);
  request.messages[2].content[0].content = "no";
  const edited = await create(request, BINDING_BETA);

  const dropped = (path) => ({ type: "thinking_dropped", path, reason: "prefix_binding_mismatch" });
  const report = [dropped("messages.3.content.0"), dropped("messages.5.content.0")];
  expect(intact.input_transformations).toEqual([]);
  expect(edited.input_transformations).toEqual(report);
  expect(edited.usage.input_tokens).toBe(intact.usage.input_tokens - 2);

  request.messages.push(assistant(...edited.content), user(result(edited.content[1].id)));
  expect((await create(request, BINDING_BETA)).input_transformations).toEqual(report);
});
