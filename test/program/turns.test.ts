import { symlinkSync } from "node:fs";
import path from "node:path";
import { expect, test } from "vitest";
import { bash, say } from "../../src/standin/script.ts";
import { direct } from "../support/direct.ts";
import { obedient } from "../support/obedient.ts";
import { createWorld, writeFiles } from "../support/world.ts";

const tell = (world, task, text) => direct(world).say(text, task);

/** Without the cache's breakpoints, which move. */
const sent = ({ body }) =>
  body.messages.map((message) =>
    JSON.stringify(message, (key, value) => (key === "cache_control" ? undefined : value)),
  );
const lastTurn = (world, task) =>
  world.requests(task).findLast(({ headers }) => headers["x-pitwall-purpose"] === "turn");

test("a rewind to a turn takes messages back, keeps the cache, and tells the truth about the files", async () => {
  const world = await createWorld({ script: obedient });
  await direct(world).run("write alpha", { mode: "pairing" });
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
  await direct(world).request("task.wait", { task: "t1" });
  const [asked, recalled] = world.requests().slice(-2);
  expect(sent(asked).slice(0, before.length)).toEqual(before);
  expect(sent(asked).at(-1)).toMatch(/left the files as they are.*> beta\.txt/);
  expect(sent(recalled).join()).not.toMatch(/write beta|belongs in beta|take a note|tabs it is/);
  expect((await direct(world).request("cost", { task: "t1" })).misses).toEqual([]);
  expect(await direct(world).files()).toEqual(["alpha.txt", "beta.txt"]);

  // A new window is made from the memory, which has lost those messages too.
  await direct(world).request("task.compact", { task: "t1" });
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
  expect(await direct(world).files()).toEqual(["gamma.txt"]);
});

test("a question is rewound to before the last message", async () => {
  const world = await createWorld({ script: obedient });
  await direct(world).run("what is this", { mode: "question" });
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
  const world = await createWorld({ script: obedient });
  await direct(world).run("write alpha", { mode: "pairing", check: "test -f alpha.txt" });
  await tell(world, "t1", "take a note");
  const before = sent(lastTurn(world, "t1"));
  await direct(world).request("task.compact", { task: "t1" });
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
  expect((await direct(world).request("cost", { task: "t2" })).misses).toEqual([]);
  expect(await world.json("status", "t1")).toMatchObject({ usage: origin.usage, waitsFor: "turn" });
  expect(await direct(world).files()).toEqual(["alpha.txt", "beta.txt"]);

  // From after the compaction, and from a fork.
  await world.json("run", "--fork", "t1", "look round");
  expect([sent(lastTurn(world, "t3"))[0], world.heard("t3")]).toEqual([
    expect.stringContaining("So far: a file."),
    expect.stringMatching(/^alpha\.txt +beta\.txt\n/),
  ]);
  await direct(world).request("task.cancel", { task: "t1" });
  expect(await world.json("rm", "t1", "--force")).toMatchObject({ removed: true });
  await direct(world).request("gc");
  await world.json("run", "--fork", "t2", "write delta");
  expect(sent(lastTurn(world, "t4")).slice(0, before.length)).toEqual(before);
  await direct(world).request("task.finish", { task: "t4" });
  expect(await direct(world).request("task.wait", { task: "t4" })).toMatchObject({
    state: "done",
    verified: true,
  });
  await direct(world).request("task.land", { task: "t4" });
  const authors = [];
  for (const name of ["alpha", "gamma", "delta"])
    authors.push(await direct(world).request("why", { target: `${name}.txt:1` }));
  expect(authors.map(({ task, turn, certainty }) => [task, turn.number, certainty])).toEqual([
    ["t1", 1, "exact"],
    ["t2", 5, "exact"],
    ["t4", 7, "exact"],
  ]);
  expect(world.git("ls-files", "*.txt")).toBe("alpha.txt\ndelta.txt\ngamma.txt");
});

test("the code viewer reads the version that is asked for, and only files that git knows", async () => {
  const files = {
    ".gitignore": ".env\n",
    "src/cart.js": "old\n",
    "a/index.js": "",
    "b/index.js": "",
    "logo.png": "\0",
    "big.txt": "x".repeat(2 ** 21 + 1),
  };
  const world = await createWorld({
    files,
    plays: { edit: [bash("echo agent > src/cart.js; echo x > .env; ln -s README.md link.md"), say("Done.")] },
  });
  const engine = direct(world);
  const commit = world.git("rev-parse", "HEAD");
  await engine.run("edit", { mode: "pairing" });
  writeFiles(world.repo, { "src/cart.js": "mine\n", ".env": "TOKEN=1\n", "../outside.js": "outside\n" });
  symlinkSync(path.join(world.folder, "outside.js"), path.join(world.repo, "link.js"));
  const read = (path, version = {}) =>
    engine.request("code.read", { path, ...version }).catch(({ message }) => message);

  expect(await read("/workspace/src/cart.js", { task: "t1" })).toEqual({
    path: "src/cart.js",
    text: "agent\n",
    version: "in t1",
  });
  expect([
    await read("cart.js"),
    await read("b/src/cart.js", { commit }),
    await read("index.js"),
  ]).toMatchObject([{ text: "mine\n" }, { text: "old\n" }, { matches: ["a/index.js", "b/index.js"] }]);
  for (const [name, version, refusal] of [
    [".env", {}, "There is no file .env in your checkout"],
    [".env", { task: "t1" }, "There is no file .env in t1"],
    [".git/config", {}, "There is no file"],
    ["src/../../outside.js", {}, "outside the repository"],
    [path.join(world.folder, "outside.js"), {}, "outside the repository"],
    ["link.js", {}, "symbolic link"],
    ["link.md", { task: "t1" }, "symbolic link"],
    ["logo.png", { commit }, "binary file"],
    ["big.txt", {}, "over 2 MB"],
  ])
    expect(await read(name, version)).toContain(refusal);
});
