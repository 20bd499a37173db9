// One engine with 8, 32 and 128 agents at once, on bubblewrap and a slow scripted model. Linux only.
// Usage: npm run build && node bench/scaling.js [AGENTS...]
import os from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { importSource } from "../scripts/import-source.js";
import { settledUsageOf } from "./scaling/processes.js";
import { withEngine } from "./scaling/project.js";

const SIZES = process.argv.length > 2 ? process.argv.slice(2).map(Number) : [8, 32, 128];
const TURN_MS = 2000;
/** Run before anything is counted, so that the smallest size does not pay for loading code. */
const WARM_UP_AGENTS = 2;
/** The most that a cost per agent may grow from the smallest size to the largest. */
const TARGET = 1.25;

const { bash, call, say } = await importSource("src/standin/script.ts");

/** Two of the four change files, and so are followed by a checkpoint. */
const turnsOf = (name) => [
  call("write", { path: `${name}.sh`, content: `echo ${name} 0\n` }),
  call("read", { path: `${name}.sh` }),
  bash(`sed -i s/0$/1/ ${name}.sh && bash ${name}.sh && seq 200`),
  bash("git status --short"),
];
const TURNS = turnsOf("").length;

/** Holds every agent until all have come, and until it is opened. */
function barrier(count) {
  let fill, open;
  const full = new Promise((resolve) => (fill = resolve));
  const opened = new Promise((resolve) => (open = resolve));
  return { full, open, pass: () => (--count === 0 && fill(), opened) };
}

/** Usage is read while all the agents are held: before their first reply, and before their last. */
async function runCrew(client, pid, agents, barriers) {
  const [first, last] = [barrier(agents), barrier(agents)];
  barriers.splice(0, 2, first, last);
  const readings = { idle: await settledUsageOf(pid) };
  const tasks = [];
  for (let agent = 0; agent < agents; agent++)
    tasks.push((await client.request("task.start", { goal: "Count to one", approvals: "auto" })).task.id);
  const finished = Promise.all(
    tasks.map(async (id) => {
      const { state, reason } = await client.request("task.wait", { task: id });
      if (state !== "done") throw new Error(`${id} is ${state}: ${reason}`);
    }),
  );
  for (const [name, { full, open }] of Object.entries({ started: first, worked: last })) {
    await Promise.race([full, finished]);
    readings[name] = await settledUsageOf(pid);
    open();
  }
  await finished;
  // What the engine has put off counts too.
  await client.request("warehouse.refresh", {});
  return { ...readings, done: await settledUsageOf(pid) };
}

async function measure(agents) {
  const barriers = [];
  async function script({ turn, headers }) {
    await sleep(TURN_MS);
    if (turn === 0 || turn === TURNS) await barriers[turn / TURNS].pass();
    return turnsOf(headers["x-pitwall-task"])[turn] ?? say("It counts to one.");
  }
  const files = [["README.md", "# sample\n"]];
  return withEngine({ script, agents: { max: agents }, files }, async (client, pid) => {
    await runCrew(client, pid, Math.min(agents, WARM_UP_AGENTS), barriers);
    const { idle, started, worked, done } = await runCrew(client, pid, agents, barriers);
    const each = (to, from, what, times = 1) => (to[what] - from[what]) / agents / times;
    return {
      "start: engine ms": each(started, idle, "engineMs"),
      "start: git and sandbox ms": each(started, idle, "otherMs"),
      "turn: engine ms": each(worked, started, "engineMs", TURNS),
      "turn: git and sandbox ms": each(worked, started, "otherMs", TURNS),
      // A sandbox that stops takes the record of its CPU time with it.
      "finish: engine ms": each(done, worked, "engineMs"),
      "all of these ms": each(done, idle, "engineMs") + each(worked, idle, "otherMs"),
      "engine MB": each(worked, idle, "engineMB"),
      "sandbox MB": each(worked, idle, "otherMB"),
      processes: each(worked, idle, "processes"),
      "engine descriptors": each(worked, idle, "descriptors"),
    };
  });
}

const results = [];
for (const agents of SIZES) results.push(await measure(agents));
const growth = (cost) => results.at(-1)[cost] / results[0][cost];
const costs = Object.keys(results[0]);
const rowOf = (cost) => ({
  ...Object.fromEntries(
    SIZES.map((agents, index) => [`${agents} agents`, Number(results[index][cost].toFixed(1))]),
  ),
  ratio: Number(growth(cost).toFixed(2)),
});
console.log(`For each agent, on ${os.availableParallelism()} cores of ${os.cpus()[0].model}:`);
console.table(Object.fromEntries(costs.map((cost) => [cost, rowOf(cost)])));
const grown = costs.filter((cost) => growth(cost) > TARGET);
if (SIZES.length > 1)
  console.log(`Flat within ${TARGET} times: ${grown.length === 0 ? "met" : `MISSED by ${grown.join(", ")}`}`);
process.exit();
