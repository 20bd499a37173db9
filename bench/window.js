// The engine's CPU for each turn, early and late in one context window. It needs Linux and bubblewrap.
// Usage: node bench/window.js [LAST_TURN...] [--watched]
import { readdirSync, readFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { importSource } from "../scripts/import-source.js";
import { onStage } from "./speed/stage.js";
import { sum } from "./statistics.js";

/** Each figure is a mean over this many turns, with their garbage collections and snapshots. */
const SPAN = 300;
/** The task's own start, with its clone and its index, is no part of a turn. */
const EARLY = 100 + SPAN;
/** Taken first by another task. V8's compilers would otherwise make the early turns dear, and flatter the ratios. */
const WARM_UP = 1200;

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { watched: { type: "boolean" } },
});
const ends = [EARLY, ...(positionals.length > 0 ? positionals.map(Number) : [1500, 2900])];
if (!ends.every((end) => Number.isInteger(end) && end >= SPAN))
  throw new Error(`Name each turn by a whole number, of ${SPAN} or more.`);
const { connect } = await importSource("src/cli/shared/connect.ts");

/** Of all its threads, in the kernel too. The model is in this process, so its time is no part of it. */
function cpuMsOf(pid) {
  const nanoseconds = (thread) => parseInt(readFileSync(`/proc/${pid}/task/${thread}/schedstat`, "utf8"));
  return sum(readdirSync(`/proc/${pid}/task`).map(nanoseconds)) / 1e6;
}

let engine;
const readings = new Map();
function onTurn(name, turn) {
  if (name === "long" && (ends.includes(turn) || ends.includes(turn + SPAN)))
    readings.set(turn, { engine: cpuMsOf(engine), model: cpuMsOf(process.pid) });
}

await onStage(
  async ({ pitwall, model, repo, env }) => {
    for (const [name, length] of Object.entries({ "warm-up": WARM_UP, long: Math.max(...ends) })) {
      const goal = `Agent ${name} takes ${length} turns`;
      const { id } = JSON.parse(await pitwall("run", goal, "--detach", "--json"));
      engine ??= JSON.parse(await pitwall("engine", "status", "--json")).pid;
      const client = await connect({ cwd: repo, env });
      if (values.watched) await watch(client, id);
      await client.request("task.wait", { task: id }).finally(() => client.close());
      // The last request holds every result, so the window was never compacted.
      model.turnsOf(name, length);
    }
  },
  { onTurn },
);

/** As a cockpit does. */
async function watch(client, task) {
  await client.request("subscribe", {});
  await client.request("panes.watch", { panes: [{ task, cols: 100, rows: 40 }] });
}

const perTurn = (end, who) => (readings.get(end)[who] - readings.get(end - SPAN)[who]) / SPAN;
console.log("| Turns | Engine's CPU per turn | Ratio | Scripted model's |\n| --- | --- | --- | --- |");
for (const end of ends) {
  const [own, early, model] = [perTurn(end, "engine"), perTurn(EARLY, "engine"), perTurn(end, "model")];
  const cells = [`${own.toFixed(2)} ms`, (own / early).toFixed(2), `${model.toFixed(2)} ms`];
  console.log(`| ${end - SPAN + 1} to ${end} | ${cells.join(" | ")} |`);
}
