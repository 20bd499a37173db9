import { expect, test } from "vitest";
import { bash, call, say } from "../../src/standin/script.ts";
import { createWorld } from "../support/world.ts";

const thinking = (reply) => ({ ...reply, thinking: "Let me see." });

/** Does what the person's latest words say, whatever came before. */
function script({ heard, headers }) {
  if (headers["x-pitwall-purpose"] === "summary") return say("So far: a file.");
  const [, name] = /write (\w+)\n<\/(?:goal|instruction)>(?![^]*<instruction>)/.exec(heard) ?? [];
  if (name) return thinking(bash(`echo 'the line that belongs in ${name}' > ${name}.txt`));
  if (heard.includes("take a note"))
    return call("notes", { add: [{ kind: "decision", text: "tabs it is" }] });
  if (heard.includes("search your memory")) return call("recall", { query: "beta" });
  if (heard.includes("look round")) return bash("ls *.txt; cat .env");
  return thinking(say("Done that."));
}

async function tell(world, task, text) {
  await world.json("say", task, text);
  return world.json("wait", task);
}

/** Without the cache's breakpoints, which move. */
const sent = ({ body }) =>
  body.messages.map((message) =>
    JSON.stringify(message, (key, value) => (key === "cache_control" ? undefined : value)),
  );
const lastTurn = (world, task) =>
  world.requests(task).findLast(({ headers }) => headers["x-pitwall-purpose"] === "turn");

test("a rewind to a turn takes messages back, keeps the cache, and tells the truth about the files", async () => {
  const world = await createWorld({ script });
  await world.json("run", "--pair", "write alpha");
  const before = sent(lastTurn(world, "t1"));
  await tell(world, "t1", "write beta");
  await tell(world, "t1", "take a note");
  expect(
    (await world.json("rewind", "t1", "--turns")).map((turn) => [
      turn.number,
      turn.files,
      ...turn.messages.map(({ text }) => text),
    ]),
  ).toEqual([
    [0, "changed"],
    [1, "changed"],
    [2, "changed", "write beta"],
    [3, "same"],
    [4, "same", "take a note"],
    [5, "same"],
    [6, "same"],
  ]);

  expect(await world.json("rewind", "t1", "--turn", "2", "--keep-files")).toMatchObject({
    waitsFor: "turn",
    result: "Done that.",
    takenBack: ["write beta", "take a note"],
  });
  await world.killEngine();
  expect(await world.json("memory", "t1")).toEqual([]);
  await world.json("say", "t1", "search your memory");
  await world.json("wait", "t1");
  const [asked, recalled] = world.requests().slice(-2);
  expect(sent(asked).slice(0, before.length)).toEqual(before);
  expect(sent(asked).at(-1)).toMatch(/left the files as they are.*> beta\.txt/);
  expect(sent(recalled).join()).not.toMatch(/write beta|belongs in beta|take a note|tabs it is/);
  expect((await world.json("cost", "t1")).misses).toEqual([]);
  expect((await world.json("diff", "t1")).files).toEqual(["alpha.txt", "beta.txt"]);

  // A new window is made from the memory, which has lost those messages too.
  await world.json("compact", "t1");
  await tell(world, "t1", "hello again");
  expect(sent(lastTurn(world, "t1"))[0]).toMatch(/So far: a file.*search your memory.*hello again/);
  expect(sent(lastTurn(world, "t1"))[0]).not.toMatch(/write beta|take a note|tabs it is/);

  // Back across that compaction, and this time with the files of then.
  expect(await world.pitwall(["rewind", "t1", "--turn", "4"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("t1 no longer has turn 4"),
  });
  expect((await world.json("rewind", "t1", "--turn", "2")).takenBack).toEqual([
    "search your memory",
    "hello again",
  ]);
  await tell(world, "t1", "look round");
  expect(sent(lastTurn(world, "t1")).slice(0, before.length)).toEqual(before);
  expect(sent(lastTurn(world, "t1")).join()).toMatch(/files and conversation back to this point/);
  expect(world.heard()).toMatch(/^alpha\.txt\n/);

  await world.json("rewind", "t1", "--turn", "0");
  await tell(world, "t1", "write gamma");
  expect(sent(lastTurn(world, "t1"))[0]).not.toMatch(/already worked|look round/);
  expect((await world.json("diff", "t1")).files).toEqual(["gamma.txt"]);
});

test("a question is rewound to before the last message", async () => {
  const world = await createWorld({ script });
  await world.json("ask", "what is this");
  expect((await world.pitwall(["rewind", "t1", "--keep-files"])).stderr).toContain("no message of yours");
  await tell(world, "t1", "a silly question");
  expect((await world.pitwall(["rewind", "t1", "--keep-files"])).stdout).toMatch(
    /to turn 1.*\nTaken back: a silly question/,
  );
  expect(await tell(world, "t1", "a better one")).toMatchObject({ state: "done", kind: "question" });
  expect(sent(lastTurn(world, "t1"))).toEqual([
    expect.stringContaining("what is this"),
    expect.stringContaining("Done that."),
    expect.stringMatching(/^(?!.*silly).*Your files are as they were here.*a better one/),
  ]);
});

test("a fork goes on from a turn by itself, outlives its origin, and credits it with its lines", async () => {
  const world = await createWorld({ script });
  await world.json("run", "--pair", "write alpha", "--check", "test -f alpha.txt");
  await tell(world, "t1", "take a note");
  const before = sent(lastTurn(world, "t1"));
  await world.json("compact", "t1");
  const origin = await tell(world, "t1", "write beta");

  expect((await world.pitwall(["run", "--fork", "t1", "--with-secrets", "x"])).stderr).toContain(
    "--with-secrets does not apply",
  );
  const fork = await world.json("run", "--fork", "t1", "--turn", "4", "--budget", "3", "now write gamma");
  expect(fork).toMatchObject({
    id: "t2",
    check: origin.check,
    mode: "pairing",
    branch: "pitwall/t2-now-write-gamma",
  });
  const [first] = world.requests("t2");
  expect(sent(first).slice(0, before.length)).toEqual(before);
  expect(sent(first).at(-1)).toMatch(/forked the task.*t2\.1 decision: tabs it is/);
  expect(await world.json("budget", "t2")).toMatchObject({ budget: { usd: 3 }, spent: { turns: 2 } });
  expect((await world.json("cost", "t2")).misses).toEqual([]);
  expect(await world.json("status", "t1")).toMatchObject({ usage: origin.usage, waitsFor: "turn" });
  expect((await world.json("diff", "t1")).files).toEqual(["alpha.txt", "beta.txt"]);

  // From after the compaction, and from a fork.
  await world.json("run", "--fork", "t1", "look round");
  expect([sent(lastTurn(world, "t3"))[0], world.heard("t3")]).toEqual([
    expect.stringContaining("So far: a file."),
    expect.stringMatching(/^alpha\.txt +beta\.txt\n/),
  ]);
  await world.json("cancel", "t1");
  expect(await world.json("rm", "t1", "--force")).toMatchObject({ removed: true });
  await world.json("gc");
  await world.json("run", "--fork", "t2", "write delta");
  expect(sent(lastTurn(world, "t4")).slice(0, before.length)).toEqual(before);
  await world.json("finish", "t4");
  expect(await world.json("wait", "t4")).toMatchObject({ state: "done", verified: true });
  await world.json("land", "t4");
  const authors = [];
  for (const name of ["alpha", "gamma", "delta"]) authors.push(await world.json("why", `${name}.txt:1`));
  expect(authors.map(({ task, turn, certainty }) => [task, turn.number, certainty])).toEqual([
    ["t1", 1, "exact"],
    ["t2", 5, "exact"],
    ["t4", 7, "exact"],
  ]);
  expect(world.git("ls-files", "*.txt")).toBe("alpha.txt\ndelta.txt\ngamma.txt");
});
