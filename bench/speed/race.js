// pitwall beside pi. `run.js` starts this in namespaces of its own, with no network, and reads the rows that it prints.
import { mkdirSync, writeFileSync } from "node:fs";
import path from "node:path";
import { importSource } from "../../scripts/import-source.js";
import { median, medianOf } from "../statistics.js";
import { onStage } from "./stage.js";
import { usageOf } from "./usage.js";

const ROUNDS = 5;
const [peers] = process.argv.slice(2);
const { connect } = await importSource("src/cli/shared/connect.ts");

/** Each takes a goal through to its end. */
const CONTENDERS = {
  async pitwall({ pitwall, repo, env }, goal) {
    const { id } = JSON.parse(await pitwall("run", goal, "--detach", "--json"));
    const client = await connect({ cwd: repo, env });
    const { state, reason } = await client.request("task.wait", { task: id }).finally(() => client.close());
    if (state !== "done") throw new Error(`${id} is ${state}: ${reason}`);
  },

  async pi({ run, home, env, model }, goal) {
    const config = path.join(home, "pi");
    mkdirSync(config, { recursive: true });
    const providers = { anthropic: { baseUrl: model.url } };
    writeFileSync(path.join(config, "models.json"), JSON.stringify({ providers }));
    const program = path.join(peers, "node_modules", ".bin", "pi");
    await run(process.execPath, [program, "-p", "--model", "anthropic/claude-sonnet-5-5", goal], {
      env: { ...env, PI_OFFLINE: "1", PI_CODING_AGENT_DIR: config },
    });
  },
};

async function measure(contender, stage) {
  async function play(name, length) {
    await contender(stage, `Agent ${name} takes ${length} turns`);
    return stage.model.turnsOf(name, length);
  }

  await play("warm-up", 0);
  const start = await medianOf(7, async (run) => {
    const launched = performance.now();
    return (await play(`start${run}`, 0))[0].arrived - launched;
  });
  const turns = await play("long", 200);
  const turn = median(turns.slice(1).map(({ arrived }, before) => arrived - turns[before].answered));
  // The engine's own start counts.
  await stage.pitwall("engine", "stop");
  const fleet = Array.from({ length: 8 }, (_, agent) => `agent${agent}`);
  return { start, turn, ...(await usageOf(() => Promise.all(fleet.map((name) => play(name, 50))))) };
}

const rounds = { pitwall: [], pi: [] };
for (let round = 0; round < ROUNDS; round++) {
  for (const name of peers ? ["pitwall", "pi"] : ["pitwall"])
    rounds[name].push(await onStage((stage) => measure(CONTENDERS[name], stage)));
}

function row(figure, key, unit, target) {
  const [value, baseline] = [rounds.pitwall, rounds.pi].map((all) => median(all.map((round) => round[key])));
  return { figure, value, unit, beside: "pi", baseline, target };
}

console.log(
  JSON.stringify([
    row("Overhead per turn", "turn", "ms", 1 / 2),
    row("CPU for 8 agents x 50 turns", "cpuSeconds", "s", 1 / 3),
    row("Memory of 8 agents", "peakMiB", "MiB", 1 / 3),
    row("`run` to the first model request", "start", "ms", 1 / 3),
  ]),
);
