import Anthropic from "@anthropic-ai/sdk";
import { expect, test } from "vitest";
import { attempts, bash, call, httpError, playbook, say } from "../../src/standin/script.ts";
import { assistant, connect, gate, params, result, text, use, user } from "./harness.ts";

const words = (message) => message.content.find((block) => block.type === "text")?.text;

test("a playbook carries an agent through its turns, then says that it has ended", async () => {
  const script = playbook({
    "fix the bug": [
      bash("npm test", "Looking."),
      call("read", { path: "a.js" }),
      ({ heard }) => say(`Saw ${heard}`),
    ],
  });
  const { stream } = await connect({ script });
  const messages = [user("Please fix the bug.")];
  const replies = [];
  for (let turn = 0; turn < 5; turn++) {
    const reply = await stream({ messages }).finalMessage();
    const calls = reply.content.filter((block) => block.type === "tool_use");
    replies.push([reply.stop_reason, words(reply), calls[0]?.input]);
    messages.push(assistant(...reply.content), user(...calls.map(({ id }) => result(id)), "go on"));
  }
  expect(replies).toEqual([
    ["tool_use", "Looking.", { command: "npm test" }],
    ["tool_use", undefined, { path: "a.js" }],
    ["end_turn", "Saw ok\ngo on", undefined],
    ["end_turn", "The script has ended.", undefined],
    ["end_turn", "The script has ended.", undefined],
  ]);
});

test("the longest matching key wins, and an unknown goal is answered as such", async () => {
  const { create } = await connect({ script: playbook({ "job 1": [say("one")], "job 10": [say("ten")] }) });
  expect(words(await create({ messages: [user("Do job 10")] }))).toBe("ten");
  expect(words(await create({ messages: [user("Do job 1")] }))).toBe("one");
  expect(words(await create({ messages: [user("Other")] }))).toMatch(
    /scripted model.*no script for this goal/,
  );
});

test("a script sees the request as sent and its place in the conversation", async () => {
  let seen;
  const { create, standIn } = await connect({ script: (request) => ((seen = request), say("ok")) });
  const messages = [
    user("Rules", "Goal"),
    assistant(use("a")),
    user(result("a", { content: [text("output")] })),
    { role: "user", content: "and this" },
  ];
  const { usage } = await create({ messages }, { "x-purpose": "turn" });
  const sent = { body: params({ messages }), headers: { "x-purpose": "turn" } };
  expect(seen).toMatchObject({ ...sent, turn: 1, opening: "Rules\nGoal", heard: "output\nand this" });
  expect(seen.signal.aborted).toBe(false);
  expect(standIn.requests).toMatchObject([{ ...sent, path: "/v1/messages", status: 200, refusal: null }]);
  expect(usage).toMatchObject(standIn.requests[0].usage);
});

test("bodies can be left out of the record", async () => {
  const { create, standIn } = await connect({ keepBodies: false });
  await create();
  expect(standIn.requests).toMatchObject([{ body: null, usage: { input_tokens: 2 } }]);
});

test("attempts lets one turn fail and then succeed", async () => {
  const { create } = await connect({ script: playbook({ Hello: [attempts(httpError(529), say("up"))] }) });
  await expect(create()).rejects.toMatchObject({ status: 529 });
  expect([words(await create()), words(await create())]).toEqual(["up", "up"]);
});

test("the signal fires when the client hangs up, and nothing is billed", async () => {
  const [asked, hungUp] = [gate(), gate()];
  const { stream, standIn } = await connect({
    script: async ({ signal }) => {
      signal.addEventListener("abort", hungUp.open);
      asked.open();
      await hungUp.opened;
      return say("too late");
    },
  });
  const reply = stream();
  const outcome = expect(reply.finalMessage()).rejects.toThrow(Anthropic.APIUserAbortError);
  await asked.opened;
  reply.abort();
  await Promise.all([outcome, hungUp.opened]);
  await standIn.close();
  expect(standIn.requests).toMatchObject([{ status: null, usage: null, refusal: null }]);
});

test("a script that throws gives an error that no client retries", async () => {
  const { create, standIn } = await connect({ script: () => Promise.reject(new Error("typo")) });
  await expect(create()).rejects.toMatchObject({ status: 400 });
  expect(standIn.requests[0].refusal).toMatch(/script threw.*typo/);
});

test("tool-use ids differ between calls, requests and stand-ins", async () => {
  const script = () => ({ calls: [...bash("ls").calls, ...bash("ls").calls] });
  const [first, second] = [await connect({ script }), await connect({ script })];
  const replies = [await first.create(), await first.create(), await second.create()];
  expect(new Set(replies.flatMap(({ content }) => content.slice(1).map(({ id }) => id))).size).toBe(6);
});
