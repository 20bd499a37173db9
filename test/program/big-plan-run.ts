import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { createWorld, eventually, gate } from "../support/world.ts";
import {
  BREAKER,
  crew,
  FINAL_FILES,
  GOAL_CHECK,
  LIAR,
  PARTS,
  RIVALS,
  STUCK,
  WORKERS,
} from "./big-plan-crew.ts";

/** What the plan takes when nothing interrupts it. */
const FEWEST_REQUESTS = 80;
/** Long enough for a kill to fall anywhere from a reply to the end of its merge. */
const LONGEST_DELAY_MS = 600;

export async function startBigPlan(script = crew()) {
  const world = await createWorld({ script, config: { agents: { max: WORKERS } } });
  await world.start("Make every part", "--plan", "--approvals", "auto", "--check", GOAL_CHECK);
  return world;
}

/** A moment is a request to the model and a delay after it, so kills spread over the run on any machine. */
function momentsOf(seed, count) {
  return Array.from({ length: count }, (_, index) => {
    const random = createHash("sha256").update(`${seed} ${index}`).digest();
    return {
      request: 1 + (random.readUInt32BE(0) % FEWEST_REQUESTS),
      delayMs: random.readUInt32BE(4) % LONGEST_DELAY_MS,
      over: gate(),
    };
  }).sort((a, b) => a.request - b.request);
}

/** Runs the plan to its end, with `resume --all` after each kill. */
export async function crashThroughBigPlan({ seed, kills }) {
  const moments = momentsOf(seed, kills);
  const play = crew();
  let asked = 0;
  const world = await startBigPlan(async (request) => {
    // The run may not pass one moment before the kill of the moment before it.
    const overdue = moments.filter(({ request }) => request <= asked + 1).at(-2);
    asked++;
    return (await Promise.all([play(request), overdue?.over.step()]))[0];
  });

  for (const { request, delayMs, over } of moments) {
    await eventually(() => expect(asked).toBeGreaterThanOrEqual(request));
    await sleep(delayMs);
    await world.killEngine();
    over.open();
    expect(await world.pitwall(["resume", "--all"])).toMatchObject({ code: 0 });
  }
  await expectFinished(world);

  const crashes = (await world.events("t1")).filter(({ afterCrash, ofSubtask }) => afterCrash && !ofSubtask);
  // Only the last kill can come after the end.
  expect(crashes.length).toBeGreaterThanOrEqual(kills - 1);
}

export async function expectFinished(world) {
  const task = await world.json("wait", "t1");
  expect(task).toMatchObject({ state: "done", reason: null, verified: true });
  const events = await world.events("t1");
  expectSoundBranch(world, task.branch, events);
  expectTroubles(events);
  expect(mostAgentsAtOnce(world.model.requests)).toBe(WORKERS);
}

/** Walks the branch in a clone, and runs the checks without pitwall. */
function expectSoundBranch(world, branch, events) {
  const format = "--format=%H %(trailers:key=Pitwall-Subtask,valueonly,separator=+)";
  const [, ...commits] = world.git("log", "--reverse", format, `main..${branch}`).split("\n");
  const merges = commits.map((line) => line.split(" "));
  expect(merges.map(([, id]) => id).sort()).toEqual(PARTS.map(({ id }) => id));
  expect(events.filter(({ type }) => type === "subtask.merged").map(({ commit }) => commit)).toEqual(
    merges.map(([commit]) => commit),
  );

  const cwd = path.join(world.folder, "clone");
  world.git("clone", "--quiet", world.repo, cwd);
  const passes = (checks) => spawnSync("bash", ["-c", checks.join(" && ")], { cwd }).status === 0;
  const checks = [];
  for (const [commit, id] of merges) {
    world.git("-C", cwd, "checkout", "--quiet", commit);
    checks.push(PARTS.find((part) => part.id === id).check);
    expect(passes(checks), `the checks up to the merge of ${id}`).toBe(true);
  }
  expect(passes([GOAL_CHECK])).toBe(true);

  const files = readdirSync(cwd)
    .filter((name) => name !== ".git")
    .map((name) => [name, readFileSync(path.join(cwd, name), "utf8").trimEnd()]);
  expect(Object.fromEntries(files)).toEqual(FINAL_FILES);
}

/** Each trouble happened, and no other. */
function expectTroubles(events) {
  const ofType = (wanted) => events.filter(({ type }) => type === wanted);
  expect(ofType("workspace.reset").filter(({ conflicts }) => conflicts.length > 0)).toMatchObject([
    { ofSubtask: expect.toBeOneOf(RIVALS), conflicts: ["index"] },
  ]);

  const checkOf = (wanted) => PARTS.find(({ id }) => id === wanted).check;
  const failures = ofType("check.finished").filter(({ outcome }) => outcome === "failed");
  expect(failures.map(({ ofSubtask, command }) => [ofSubtask, command]).sort()).toEqual([
    [BREAKER.id, checkOf(BREAKER.victim)],
    [LIAR, checkOf(LIAR)],
  ]);

  expect(ofType("agent.stuck")).toMatchObject([1, 2].map((times) => ({ ofSubtask: STUCK, times })));
}

/** As the model saw it: an agent is at work from its first request to its last. */
function mostAgentsAtOnce(requests) {
  const askers = requests.map(({ headers }) => headers["x-pitwall-subtask"]);
  const atWork = (at) => PARTS.filter(({ id }) => askers.indexOf(id) <= at && at <= askers.lastIndexOf(id));
  return Math.max(...askers.map((_, at) => atWork(at).length));
}
