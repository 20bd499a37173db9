// What a turn that changes one file costs, in repositories of 500, 5,000 and 50,000 files. Linux and bubblewrap only.
// Usage: npm run build && node bench/checkpoints.js [FILES...]
import { setTimeout as sleep } from "node:timers/promises";
import { importSource } from "../scripts/import-source.js";
import { settledUsageOf } from "./scaling/processes.js";
import { withEngine } from "./scaling/project.js";
import { median } from "./statistics.js";

const SIZES = process.argv.length > 2 ? process.argv.slice(2).map(Number) : [500, 5000, 50_000];
/** In each case. They follow these, which pay for the case before, or for the first look at a new clone. */
const [TURNS, WARM_UP_TURNS] = [9, 3];

const { bash, call, say } = await importSource("src/standin/script.ts");

const pathOf = (file) => `src/part${Math.floor(file / 1000)}/folder${Math.floor(file / 25) % 40}/${file}.txt`;
const byTool = (file) => call("edit", { path: pathOf(file), old_text: "First", new_text: "Changed" });
const byShell = (file) => bash(`sed -i s/First/Changed/ ${pathOf(file)}`);

const CASES = [
  { name: "edit tool, instant model", edit: byTool, modelMs: 0 },
  { name: "shell, instant model", edit: byShell, modelMs: 0 },
  { name: "edit tool, model of 1 s", edit: byTool, modelMs: 1000 },
  { name: "shell, model of 1 s", edit: byShell, modelMs: 1000 },
];
const STEPS = CASES.flatMap((each) => Array(WARM_UP_TURNS + TURNS).fill(each));

/** For each case, the median time from a reply to the next request, and the CPU time of a turn. */
async function measure(size) {
  const waits = [];
  const cpuMs = [];
  let enginePid, repliedAt;
  async function script({ turn }) {
    if (turn > 0) waits.push(performance.now() - repliedAt);
    // The first of these also waits for the search index.
    if ([0, WARM_UP_TURNS].includes(turn % (WARM_UP_TURNS + TURNS))) {
      const { engineMs, otherMs } = await settledUsageOf(enginePid);
      cpuMs.push(engineMs + otherMs);
    }
    await sleep(STEPS[turn]?.modelMs ?? 0);
    repliedAt = performance.now();
    return STEPS[turn]?.edit(Math.floor((turn * size) / STEPS.length)) ?? say("Done.");
  }
  const files = Array.from({ length: size }, (_, file) => [
    pathOf(file),
    `First line\n${`A line of file ${file}\n`.repeat(20)}`,
  ]);
  await withEngine({ script, agents: { stuckDetection: false }, files }, async (client, pid) => {
    enginePid = pid;
    const { task } = await client.request("task.start", { goal: "Change files", approvals: "auto" });
    await client.request("task.wait", { task: task.id });
    const { length } = (await client.request("task.diff", { task: task.id })).files;
    if (length !== STEPS.length) throw new Error(`${length} of ${STEPS.length} files were changed.`);
  });
  return CASES.map((each, place) => ({
    wait: median(waits.filter((_, turn) => STEPS[turn] === each).slice(WARM_UP_TURNS)),
    cpu: (cpuMs[2 * place + 2] - cpuMs[2 * place + 1]) / TURNS,
  }));
}

const results = [];
for (const size of SIZES) results.push(await measure(size));
const TITLES = { wait: "From a reply to the next request, in ms:", cpu: "CPU time of a turn, in ms:" };
for (const [figure, title] of Object.entries(TITLES)) {
  const rowOf = (values) => ({
    ...Object.fromEntries(SIZES.map((size, index) => [`${size} files`, Math.round(values[index])])),
    ratio: Number((values.at(-1) / values[0]).toFixed(2)),
  });
  console.log(title);
  console.table(
    Object.fromEntries(
      CASES.map(({ name }, place) => [name, rowOf(results.map((all) => all[place][figure]))]),
    ),
  );
}
process.exit();
