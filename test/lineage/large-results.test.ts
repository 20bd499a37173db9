import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import path from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { connect } from "../../src/cli/shared/connect.ts";
import { bash, say } from "../../src/standin/script.ts";
import { openCockpit, script } from "../cockpit/session.ts";
import { createWorld, eventually, PROGRAM } from "../support/world.ts";
import { squash } from "./shop.ts";

const plays = (commands) =>
  Object.fromEntries(
    Object.entries(commands).map(([goal, command]) => [goal, [bash(command), say("Done.")]]),
  );

/** A process that nobody has waited for yet still has its id. */
function isRunning(pid) {
  const stat = existsSync(`/proc/${pid}`) && readFileSync(`/proc/${pid}/stat`, "utf8");
  return Boolean(stat) && !/\) Z /.test(stat);
}

/** Puts a git on the engine's path that holds up the reading of lines, and says which worker it serves. */
function holdLines(world) {
  const git = execFileSync("sh", ["-c", "command -v git"], { encoding: "utf8" }).trim();
  const [hold, note] = ["hold", "held"].map((name) => path.join(world.folder, name));
  mkdirSync(path.join(world.folder, "bin"));
  const wait = `echo $PPID $$ > '${note}'; while [ -e '${hold}' ]; do sleep 0.05; done`;
  script(
    world,
    "bin/git",
    `case "$*" in *" -w -M "*) [ -e '${hold}' ] && { ${wait}; };; esac\nexec ${git} "$@"`,
  );
  world.env.PATH = `${path.join(world.folder, "bin")}:${world.env.PATH}`;
  writeFileSync(hold, "");
  return {
    release: () => rmSync(hold),
    async next() {
      await eventually(() => expect(readFileSync(note, "utf8")).toMatch(/\n/));
      const [worker, heldGit] = readFileSync(note, "utf8").split(" ").map(Number);
      rmSync(note);
      return { worker, heldGit };
    },
  };
}

test("the engine works and stops while lines are being followed, and outlives the worker", async () => {
  const world = await createWorld({ plays: plays({ First: "seq 9 > one", Second: "seq 20 29 > two" }) });
  const lines = holdLines(world);
  await world.json("run", "First");
  const { worker, heldGit } = await lines.next();
  expect(worker).not.toBe((await world.json("engine", "status")).pid);

  expect(await world.json("status", "t1")).toMatchObject({ state: "done" });
  expect(await world.json("run", "Second", "--check", "test -e two")).toMatchObject({ verified: true });
  for (const task of ["t1", "t2"]) await world.json("land", task);
  expect([worker, heldGit].map(isRunning)).toEqual([true, true]);
  expect(await world.pitwall(["engine", "stop"])).toMatchObject({ code: 0 });
  await eventually(() => expect([worker, heldGit].map(isRunning)).toEqual([false, false]));

  // The next engine takes both up. One worker dies as it does when its heap is full, and one is killed.
  const asked = world.json("query", "SELECT path, reason FROM unattributed ORDER BY path");
  process.kill((await lines.next()).worker, "SIGABRT");
  const second = await lines.next();
  const { pid } = await world.json("engine", "status");
  process.kill(second.worker, "SIGKILL");
  expect(await asked).toEqual([
    { path: "one", reason: "following the lines took over 512 MB of memory" },
    { path: "two", reason: expect.stringContaining("failed") },
  ]);

  lines.release();
  expect(await world.json("why", "one:3")).toMatchObject({
    ...{ task: "t1", certainty: "unattributed", turn: null },
    basis: expect.stringContaining("over 512 MB of memory"),
  });
  expect(await world.json("why", "two:3")).toMatchObject({ task: "t2", certainty: "exact" });
  expect(await world.json("query", "SELECT path FROM unattributed")).toEqual([{ path: "one" }]);
  expect(await world.json("engine", "status")).toMatchObject({ pid });
});

async function largeResult() {
  const make = [
    "seq 60000 > long",
    "head -c 17000000 /dev/zero | tr '\\0' x > wide",
    "printf 'caf\\351 au lait, and a line that is long enough to be known by\\n' > 'zz menu'",
  ];
  const world = await createWorld({ plays: plays({ Generate: make.join("; ") }) });
  const task = await world.json("run", "Generate");
  const client = await connect({ cwd: world.repo, env: world.env });
  onTestFinished(() => client.close());
  return { world, task, client };
}

test("a patch that is too large for a screen says what it lacks, and is printed whole", async () => {
  const { world, client } = await largeResult();
  const { base, commit, ...shown } = await client.request("task.diff", { task: "t1" });
  expect(shown).toMatchObject({ omitted: ["long", "wide"], patch: expect.stringContaining("au lait") });
  const options = { cwd: world.repo, env: world.env, maxBuffer: Infinity };
  const whole = execFileSync("git", ["diff", base, commit], options);
  expect(execFileSync(process.execPath, [PROGRAM, "diff", "t1"], options).equals(whole)).toBe(true);
  expect((await world.json("diff", "t1")).patch === whole.toString()).toBe(true);
  const end = await client.request("task.patch", { task: "t1", base, commit, offset: whole.length - 9 });
  expect(end).toEqual({ base64: whole.subarray(-9).toString("base64"), nextOffset: null });

  const ui = openCockpit(world, { cols: 80, rows: 24 });
  await ui.see("Generate");
  await ui.step("view.changes", /Too large to show here[^]*wide \(new, too large to compare\)[^]*au lait/);
});

test("lines past the limits are never put down to a person", async () => {
  const { world, task, client } = await largeResult();
  const tooLong = "not attributed, because the change to the file is over 50,000 lines";
  const tooWide = "not attributed, because the file is over 16 MB";
  async function expectTruth(certainty, at) {
    const why = (target) => client.request("why", { target, at });
    const unattributed = (reason) => ({
      task: "t1",
      certainty: "unattributed",
      basis: expect.stringContaining(reason),
    });
    expect(await why("zz menu:1")).toMatchObject({ task: "t1", certainty });
    expect(await why("long:5")).toMatchObject(unattributed(tooLong));
    expect(await why("wide:1")).toMatchObject(unattributed(tooWide));
    const { stdout } = await world.pitwall(["why", at ?? "HEAD"]);
    for (const words of ["t1", tooLong, tooWide]) expect(stdout).toContain(words);
  }
  await expectTruth("exact", task.branch);
  const squashed = squash(world, task, "Squashed elsewhere");
  await expectTruth("matched");
  await eventually(async () =>
    expect(await client.request("task.show", { task: "t1" })).toMatchObject({ landed: true }),
  );

  world.commit({ long: world.read("long").replace("\n5\n", "\nfive\n") }, "Spell it out");
  expect(await world.json("why", "long:5")).toMatchObject({
    task: null,
    certainty: null,
    unattributed: null,
  });
  const traced = (await world.pitwall(["trace", "HEAD"])).stdout;
  expect(traced).toMatch(/Spell it out {2}\(a person\)\n.*Squashed elsewhere\n.*t1 "Generate"/);
  expect(traced).toContain(tooLong);
  const frames = (await world.pitwall(["trace", "Error\n./long: line 7: broken", "--at", squashed])).stdout;
  expect(frames).toContain(tooLong);
  expect((await world.pitwall(["agents", "compare", "default", "default"])).stdout).toContain(
    "leave out 2 files",
  );
});
