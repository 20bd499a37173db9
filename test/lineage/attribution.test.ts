import { rmSync } from "node:fs";
import path from "node:path";
import { describe, expect, test } from "vitest";
import { repositoryOf } from "../../src/engine/features/lineage/attribution/scope.ts";
import { Git } from "../../src/engine/services/git/git.ts";
import { writeFiles } from "../support/world.ts";
import { VERSION } from "./rows.ts";
import { workbench } from "./workbench.ts";

const BASE = "function start() {\n  return null;\n}\n";
const RETRY = "function retry(request) {\n  const delay = backoff(request.attempts);\n  return null;\n}\n";
const [mine, theirs] = [
  [null, null, null],
  ["t1", "t1", "t1", "t1"],
];

describe("a line", () => {
  test("is exact in the engine's commit, and matched after a squash that has no trailer", async () => {
    const bench = workbench({ "a.js": BASE });
    const { session, commits } = await bench.agent("t1", { "a.js": BASE + RETRY });
    expect(await bench.why("a.js", 5)).toMatchObject({ commit: commits[0], session, certainty: "exact" });
    const commit = bench.squash("t1");
    expect(await bench.why("a.js", 5)).toMatchObject({
      commit,
      session,
      agentVersion: VERSION,
      certainty: "matched",
    });
    expect(await bench.tasksOf("a.js")).toEqual([...mine, ...theirs]);
  });

  test("that a person amends into an agent's commit is theirs, whatever the trailers say", async () => {
    const bench = workbench({ "a.js": BASE });
    await bench.agent("t1", { "a.js": BASE + RETRY });
    const amended = RETRY.replace("  const", "  if (done) {\n    return null;\n  }\n  const");
    bench.commit(
      { "a.js": BASE + amended, "b.js": "  const delay = backoff(request.attempts);\n" },
      "--amend",
      "--no-edit",
    );
    expect(await bench.tasksOf("a.js")).toEqual([...mine, "t1", null, null, null, "t1", "t1", "t1"]);
    expect(await bench.tasksOf("b.js")).toEqual([null]);
  });

  test("that a person copies is theirs, and one that they move to another file stays the agent's", async () => {
    const bench = workbench({ "a.js": BASE });
    await bench.agent("t1", { "a.js": BASE + RETRY });
    bench.squash("t1");
    bench.commit({ "copy.js": RETRY });
    expect(await bench.tasksOf("copy.js")).toEqual([null, null, null, null]);
    bench.commit({ "a.js": BASE, "moved.js": RETRY });
    expect(await bench.tasksOf("moved.js")).toEqual(theirs);
  });

  test("that a person shares with abandoned work, or wrote before the task, is theirs", async () => {
    const bench = workbench({ "a.js": BASE });
    await bench.agent("t1", { "a.js": `import fs from "fs";\n${BASE}`, "b.js": RETRY });
    bench.git("switch", "--quiet", "main");
    bench.commit({ "a.js": `import fs from "fs";\n${BASE}` });
    expect((await bench.why("a.js", 1)).task).toBeNull();

    bench.commit({ "b.js": RETRY });
    const [task] = bench.warehouse.where("tasks", "true");
    bench.warehouse.put("tasks", [{ ...task, created_at: new Date(Date.now() + 60_000).toISOString() }]);
    expect((await bench.why("b.js", 2)).task).toBeNull();
  });

  test("that is long, but all that a person shares with abandoned work, is theirs", async () => {
    const imports = 'import { readFileSync, writeFileSync } from "node:fs";\nimport path from "node:path";\n';
    const bench = workbench({ "a.js": BASE });
    await bench.agent("t1", { "a.js": imports + BASE, "b.js": RETRY });
    bench.git("switch", "--quiet", "main");
    const commit = bench.commit({ "a.js": imports + BASE });
    expect(await bench.tasksOf("a.js")).toEqual([null, null, ...mine]);
    expect((await bench.why(commit)).task).toBeNull();
  });

  test("that is all of a task, and long, is matched", async () => {
    const bench = workbench({ "a.js": BASE });
    await bench.agent("t1", { "a.js": BASE.replace("null", "Number(process.env.RETRY_LIMIT ?? 3) * 1000") });
    bench.squash("t1");
    expect(await bench.why("a.js", 2)).toMatchObject({ task: "t1", certainty: "matched" });
  });

  test("that is older than a shallow clone is nobody's, and the answer says why", async () => {
    const bench = workbench({ "a.js": BASE });
    const { commits } = await bench.agent("t1", { "b.js": RETRY });
    writeFiles(bench.root, { ".git/shallow": `${commits[0]}\n` });
    expect(await bench.why("b.js", 2)).toMatchObject({ task: "t1", certainty: "exact", notices: [] });
    for (const table of ["tasks", "sessions", "commits", "changes", "fingerprints"])
      bench.warehouse.remove(table, "true");
    expect(await bench.why("a.js", 2)).toMatchObject({
      task: null,
      basis: expect.stringContaining("Not known"),
      notices: [expect.stringContaining("git fetch --unshallow")],
    });
  });

  test("that is common counts only with the lines that it was written with", async () => {
    const bench = workbench({ "a.js": "function start() {\n}\n", "b.js": "start();\n" });
    const guarded = "function start() {\n  if (late) {\n    return null;\n  }\n}\n";
    await bench.agent("t1", { "a.js": guarded, "c.js": RETRY });
    bench.commit({ "a.js": BASE, "b.js": "return null;\n" }, "--amend", "--no-edit");
    expect([await bench.tasksOf("a.js"), await bench.tasksOf("b.js")]).toEqual([mine, [null]]);
    expect(await bench.tasksOf("c.js")).toEqual(theirs);
  });

  test("that is all of a task, and short, is only likely", async () => {
    const bench = workbench({ "a.js": BASE });
    await bench.agent("t1", { "a.js": BASE.replace("null", "0") });
    bench.squash("t1");
    expect(await bench.why("a.js", 2)).toMatchObject({ task: "t1", certainty: "likely" });
  });

  test("is not credited to a task of another repository", async () => {
    const bench = workbench({ "a.js": BASE });
    await bench.agent("t1", { "b.js": RETRY });
    bench.squash("t1");
    const [task] = bench.warehouse.where("tasks", "true");
    bench.warehouse.put("tasks", [{ ...task, repository: "example.com/other", base: "1".repeat(40) }]);
    expect((await bench.why("b.js", 2)).task).toBeNull();
  });

  test("outlasts odd names, Latin-1 and new line ends", async () => {
    const name = 'dé jà/"a\tb".js';
    const bench = workbench({ "a.js": BASE });
    const text = RETRY.replace("delay", "délai");
    await bench.agent("t1", { [name]: Buffer.from(text, "latin1") });
    bench.squash("t1", { [name]: Buffer.from(text.replaceAll("\n", "\r\n"), "latin1") });
    expect(await bench.tasksOf(name)).toEqual(theirs);
  });

  test("whose records are elsewhere is only claimed", async () => {
    const bench = workbench({ "a.js": BASE });
    const { task, session } = await bench.agent("t1", { "b.js": RETRY });
    for (const table of ["tasks", "sessions", "commits", "changes", "fingerprints"])
      bench.warehouse.remove(table, "true");
    expect(await bench.why("b.js", 1)).toMatchObject({
      task,
      session,
      agentVersion: VERSION,
      certainty: "claimed",
    });
  });
});

describe("a commit", () => {
  test("names every session that a squash holds, the largest first", async () => {
    const bench = workbench({ "a.js": BASE });
    await bench.agent("t1", { "b.js": "export const limit = Number(process.env.RETRY_LIMIT ?? 3);\n" });
    await bench.agent("t2", { "c.js": RETRY });
    bench.git("merge", "--quiet", "--no-edit", "t1");
    const { task, authors } = await bench.why(bench.squash("t2", { "d.js": BASE }));
    expect([task, authors.map((author) => [author.task, author.lines])]).toEqual([
      "t2",
      [
        ["t2", 4],
        ["t1", 1],
      ],
    ]);
    expect(await bench.why("main^")).toMatchObject({ task: null, session: null, agentVersion: null });
  });

  test("that only deletes is known after a squash, and its revert is a person's", async () => {
    const bench = workbench({ "a.js": BASE, "b.js": RETRY });
    await bench.agent("t1", () => (rmSync(path.join(bench.root, "b.js")), {}));
    expect((await bench.why(bench.squash("t1"))).task).toBe("t1");
    bench.git("revert", "--no-edit", "HEAD");
    expect((await bench.why("HEAD")).task).toBeNull();
  });
});

test("a repository has one name, however it is reached, and the name holds no password", async () => {
  const bench = workbench({ "a.js": BASE });
  for (const url of [
    "git@example.com:team/shop.git",
    "https://me:secret@example.com/team/shop/",
    "ssh://git@example.com:22/team/shop.git",
  ]) {
    bench.git("config", "remote.origin.url", url);
    expect(await repositoryOf(new Git(bench.root))).toBe("example.com/team/shop");
  }
});

describe("past the limits", () => {
  const numbered = (count, word) => Array.from({ length: count }, (_, n) => `${word} ${n}\n`).join("");
  const SOURCE =
    "export function total(cart) {\n  const prices = cart.map(priceOf);\n  return sum(prices);\n}\n";

  test("a vast folder does not crowd out the source beside it", async () => {
    const bench = workbench({ "README.md": "# sample\n" });
    const generated = [..."abcdef"].map((name) => [`generated/${name}`, numbered(49_000, name)]);
    const { commits } = await bench.agent("t1", { ...Object.fromEntries(generated), "src/total.js": SOURCE });
    expect(await bench.why("src/total.js", 2)).toMatchObject({ task: "t1", certainty: "exact" });
    expect(await bench.why("generated/f", 2)).toMatchObject({
      certainty: "unattributed",
      unattributed: expect.stringContaining("the work as a whole is over 10,000 files, 250,000 lines"),
    });
    expect((await bench.why(commits[0])).unattributed).toContain("The lines of 1 file were not attributed");
  });

  test("a small change to a long file is attributed, and what a step left of a vast one is not a person's", async () => {
    const long = numbered(60_000, "old");
    const bench = workbench({ long });
    const { commits } = await bench.agent("t1", { long: SOURCE + long, cut: long }, { cut: "old 7\n" });
    bench.squash("t1");
    expect(await bench.why("long", 2)).toMatchObject({ task: "t1", certainty: "matched" });
    expect(await bench.why("cut", 1)).toMatchObject({ task: "t1", certainty: "unattributed" });
    expect(await bench.why(commits[1])).toMatchObject({ task: "t1" });
  });

  test("a file in UTF-16, or one that a person changed as they squashed it, is not put down to them", async () => {
    const bench = workbench({ "README.md": "# sample\n" });
    const long = numbered(60_000, "line");
    await bench.agent("t1", { "wide.txt": Buffer.from(SOURCE, "utf16le"), long });
    bench.squash("t1", { long: `${long}mine\n` });
    expect(await bench.why("wide.txt", 2)).toMatchObject({ task: "t1", certainty: "unattributed" });
    expect(await bench.why("long", 2)).toMatchObject({ task: null, certainty: "unattributed" });
  });
});
