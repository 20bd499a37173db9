import { execFileSync } from "node:child_process";
import { readdirSync, statSync } from "node:fs";
import path from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { Overlaps } from "../../src/engine/features/overlaps/overlaps.ts";
import { mergeKey, readChangeSet, sharedFiles, trialMerge } from "../../src/engine/services/git/compare.ts";
import { Git } from "../../src/engine/services/git/git.ts";
import { conflictLines, overlapLabel, overlapLines } from "../../src/protocol/present/overlaps.ts";
import { bash, call, playbook, say } from "../../src/standin/script.ts";
import { localEngine } from "../remote/support.ts";
import { direct } from "../support/direct.ts";
import { createWorld, gate, scratchFolder, writeFiles } from "../support/world.ts";

const LINES = Array.from({ length: 30 }, (_, line) => `line ${line + 1}\n`).join("");
const set = (line, text, file = "app") => `sed -i '${line}s/.*/${text}/' ${file}`;

test("status shows overlaps and conflicts while tasks run, and follows a landing", async () => {
  const held = gate(say("Done."));
  const world = await createWorld({
    files: { "café.txt": LINES, other: LINES },
    plays: {
      first: [bash(`${set(1, "first", "café.txt")}; ${set(1, "first", "other")}`), say("Done.")],
      second: [bash(`${set(1, "second", "café.txt")}; ${set(30, "second", "other")}`), held.step],
      third: [bash(set(15, "third", "other")), say("Done.")],
    },
  });
  const engine = direct(world);
  expect(await engine.run("first")).toMatchObject({ overlaps: [], conflicts: [] });
  await engine.start("second");
  await held.reached;
  const files = ["café.txt", "other"];
  expect(await world.json("status", "t2")).toMatchObject({
    state: "running",
    overlaps: [{ task: "t1", files, conflicts: true }],
    conflicts: [{ with: "t1", isBase: false, files: ["café.txt"] }],
    diffstat: { files: 2, added: 2, removed: 2 },
  });
  expect((await world.json("run", "third")).overlaps).toEqual([
    { task: "t1", files: ["other"], conflicts: false },
    { task: "t2", files: ["other"], conflicts: false },
  ]);
  expect((await world.pitwall(["status"])).stdout).toMatch(
    /first +conflicts with t2\n.*t1\n.*overlaps t1, t2\n/,
  );

  const { task: told } = await engine.request("task.say", { task: "t2", text: "Go on" });
  expect(told).toMatchObject({ overlapsStale: true, conflicts: [{ with: "t1" }] });

  await engine.request("task.land", { task: "t1" });
  const snapshot = () =>
    readdirSync(world.repo, { recursive: true }).map((file) => [
      file,
      statSync(path.join(world.repo, file)).size,
    ]);
  const before = snapshot();
  const { stdout } = await world.pitwall(["status", "t2"]);
  expect(stdout).toContain(
    "conflict with main in café.txt\n  overlap  t3 also changes other, and merges cleanly",
  );
  expect(stdout).toMatch(/diff +2 files \+2 -2\n[^]*budget +\$\S+ of \$20\.00/);
  expect(snapshot()).toEqual(before);
  expect(await engine.request("task.show", { task: "t1" })).toMatchObject({ overlaps: [], diffstat: null });

  world.commit({ "café.txt": LINES });
  await engine.request("task.archive", { task: "t3" });
  expect(await engine.request("task.show", { task: "t2", compare: true })).toMatchObject({
    overlaps: [],
    conflicts: [],
  });
  held.open();
});

test("a plan counts as one task, and what a fork or a later task starts with is no overlap", async () => {
  const held = gate(say("Done."));
  const subtasks = [{ id: "part", title: "Part", detail: "", needs: [], check: "grep -q part other" }];
  const plays = playbook({
    origin: [bash(set(1, "origin")), say("Done."), bash(set(30, "fork")), say("Done.")],
    stacked: [bash(`${set(1, "stacked")}; ${set(1, "stacked", "other")}`), say("Done.")],
    planned: [call("plan", { subtasks }), say("Planned.")],
  });
  const engine = await localEngine({
    files: { app: LINES, other: LINES },
    script: (request) => {
      if (!request.headers["x-pitwall-subtask"]) return plays(request);
      return request.turn === 0 ? bash(set(1, "part", "other")) : held.step(request);
    },
  });
  await engine.run("origin");
  await engine.request("conversation.fork", { task: "t1", text: "More" });
  expect(await engine.wait("t2")).toMatchObject({ overlaps: [], diffstat: { added: 2 } });
  await engine.request("task.archive", { task: "t2" });
  expect(await engine.run("stacked", { from: "t1" })).toMatchObject({ overlaps: [], conflicts: [] });
  await engine.start("planned", { plan: true, approvals: "auto" });
  await held.reached;
  expect((await engine.request("task.list")).map(({ id, overlaps }) => [id, overlaps])).toEqual([
    ["t1", []],
    ["t3", [{ task: "t4", files: ["other"], conflicts: true }]],
    ["t4", [{ task: "t3", files: ["other"], conflicts: true }]],
  ]);
  held.open();
});

test("no action waits for a comparison, and status outlasts one that hangs or fails", async () => {
  const engine = await localEngine({ script: playbook({ work: [bash("echo x > app"), say("Done.")] }) });
  const compare = vi.spyOn(Overlaps.prototype, "compare");
  onTestFinished(() => compare.mockRestore());
  await engine.run("work");
  const [overlaps] = compare.mock.contexts;
  const [[[task]]] = compare.mock.calls;
  compare.mockClear();
  await engine.request("task.show", { task: "t1" });
  await engine.request("task.approvals", { task: "t1", mode: "strict" });
  expect(compare).not.toHaveBeenCalled();

  const stale = { [task.id]: { diffstat: { files: 1 }, overlapsStale: true } };
  const git = vi.spyOn(Git.prototype, "attempt").mockReturnValueOnce(new Promise(() => {}));
  expect(await overlaps.compare([task], 200)).toMatchObject(stale);
  git.mockRestore();
  vi.spyOn(overlaps.jobs, "jobOf").mockImplementationOnce(() => {
    throw new Error("The store is gone.");
  });
  expect(await overlaps.compare([task])).toMatchObject(stale);
  expect((await overlaps.compare([task]))[task.id]).not.toHaveProperty("overlapsStale");
});

test("only what each of two changes does itself is compared", async () => {
  const folder = scratchFolder();
  const env = { PATH: process.env.PATH, HOME: folder };
  const sh = (script) => execFileSync("sh", ["-ec", script], { cwd: folder, env, encoding: "utf8" }).trim();
  const commit = (on, script) =>
    sh(`git checkout -q ${on}; ${script}; git add -A; git commit -qm change; git rev-parse HEAD`);
  writeFiles(folder, { app: LINES, log: "a\n", image: "\0one", ".gitattributes": "log merge=union\n" });
  const root = sh(
    "git init -q; git config user.name T; git config user.email t@t; git add -A; git commit -qm start; git rev-parse HEAD",
  );
  const git = new Git(folder);
  const change = (from, script) => readChangeSet(git, from, commit(from, script));
  async function compare(a, b) {
    const shared = sharedFiles(a, b);
    expect(sharedFiles(b, a)).toEqual(shared);
    return [shared, await trialMerge(git, git, [a, b], shared)];
  }
  const [CLEAN, CONFLICT, APART] = [
    [["app"], []],
    [["app"], ["app"]],
    [[], []],
  ];

  const top = await change(root, set(1, "top"));
  for (const [script, expected] of [
    [set(1, "other"), CONFLICT],
    [set(1, "top"), CLEAN],
    ["git rm -q app", CONFLICT],
    ["git mv app moved", CLEAN],
    [`${set(1, "other")}; git mv app moved`, CONFLICT],
    ["git rm -q app; mkdir app; echo x > app/inner", CONFLICT],
    ["echo x > new", APART],
  ])
    expect(await compare(top, await change(root, script)), script).toEqual(expected);
  for (const [a, b, file, conflicts] of [
    ["printf '\\0two' > image", "printf '\\0three' > image", "image", true],
    ["echo b >> log", "echo c >> log", "log", false],
    ["echo x > new", "mkdir new; echo x > new/inner", "new", true],
  ])
    expect(await compare(await change(root, a), await change(root, b)), a).toEqual([
      [file],
      conflicts ? [file] : [],
    ]);

  // One that builds on the other, also after that has gone on.
  const stacked = await change(top.to, set(1, "stacked"));
  expect(await compare(top, stacked)).toEqual(APART);
  expect(await compare(await readChangeSet(git, root, commit(top.to, set(30, "on"))), stacked)).toEqual(
    CLEAN,
  );

  // A conflict with what lies between the two bases is not the other's.
  const newer = commit(root, set(1, "base"));
  expect(await compare(top, await change(newer, set(20, "far")))).toEqual(CLEAN);
  expect(await compare(await change(root, set(20, "near")), await change(newer, set(20, "far")))).toEqual(
    CONFLICT,
  );

  const more = await change(root, `${set(1, "top")}; echo x > new`);
  expect(mergeKey(stacked, more, ["app"])).toBe(mergeKey(top, stacked, ["app"]));
  expect(mergeKey(stacked, await change(root, set(2, "top")), ["app"])).not.toBe(
    mergeKey(top, stacked, ["app"]),
  );
});

test("the words count what they leave out, and claim no merge that was not tried", () => {
  const overlaps = Array.from({ length: 12 }, (_, at) => ({ task: `t${at}`, files: ["a"], conflicts: null }));
  const conflicts = [{ with: "main", isBase: true, files: ["a", "b", "c", "d"], moreFiles: 10 }];
  expect(overlapLabel({ overlaps, conflicts: [] })).toBe("overlaps t0, t1, t2 and 9 more");
  expect(overlapLabel({ overlaps, conflicts })).toBe("conflicts with main");
  expect(conflictLines({ overlaps, conflicts })).toEqual(["with main in a, b, c and 11 more"]);
  expect(overlapLines({ overlaps, conflicts }).slice(-2)).toEqual([
    "t6 also changes a; no merge was tried yet",
    "and 5 more tasks",
  ]);
});
