// One agent, alone and hosted in turn. `hosted.js` starts this in namespaces of its own, and reads what it prints.
import { mkdirSync, mkdtempSync, symlinkSync } from "node:fs";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { onStage } from "../speed/stage.js";
import { othersPss, procFile } from "../speed/usage.js";
import { sum } from "../statistics.js";
import { readyAlone, source } from "./alone.js";
import { AGENTS, GOAL, timingModel } from "./task.js";

/** After a task, the engine traces its lines and starts a spare sandbox. */
const SETTLE_MS = 500;
/** They serve the built-in agent's tasks too, and end a while after their last use. An adapter has a dist/index.js as well. */
const HELPERS = [`${path.resolve(import.meta.dirname, "../../dist/index.js")}\0`, "\0pitwall-lineage"];
const KEY = "for-the-benchmark";

const { agent, programs, rounds, latencyMs } = JSON.parse(process.argv[2]);
const { provider } = AGENTS[agent];
const model = timingModel(AGENTS[agent]);
const service = await source.startStandIn({ provider, script: model.script, apiKey: KEY, keepBodies: false });
const name = service.model;

const isOfHelper = (pid) => HELPERS.some((name) => procFile(`${pid}/cmdline`).includes(name));

/** In MiB. Only the engine's anonymous pages count, since its share of Node's own rises whenever a helper ends. */
function memoryOf(engine) {
  const sizes = [...othersPss()].filter(([pid]) => pid !== engine);
  const total = (isHelper) => sum(sizes.map(([pid, size]) => (isOfHelper(pid) === isHelper ? size : 0)));
  const anonymous = /^Pss_Anon:\s+(\d+)/m.exec(procFile(`${engine}/smaps_rollup`))[1];
  return { engine: anonymous / 1024, helpers: total(true), rest: total(false) };
}

async function compare({ folder, repo, home, state, env, run, pitwall }) {
  const [kept, link] = [programs, state].map((each) => source.keptPrograms(each).folderOf("."));
  mkdirSync(path.dirname(link), { recursive: true });
  symlinkSync(kept, link);

  // The idle engine has done one task of the built-in agent's, and has loaded nothing for hosting.
  await pitwall("run", "Agent idle takes 1 turns");
  const { pid } = JSON.parse(await pitwall("engine", "status", "--json"));
  const client = await source.connect({ cwd: repo, env: { ...env, ...service.env } });
  await sleep(SETTLE_MS);
  const idle = memoryOf(pid);

  function overIdle() {
    const { engine, helpers, rest } = memoryOf(pid);
    const memory = engine + rest - idle.engine - idle.rest;
    return { memory, withHelpers: memory + helpers, engine: engine - idle.engine };
  }

  async function hosted(latencyMs) {
    const figures = await model.measure(latencyMs, overIdle, async () => {
      const started = await client.request("task.start", {
        goal: GOAL,
        agent,
        provider,
        model: name,
        check: null,
      });
      const task = await client.request("task.wait", { task: started.task.id });
      if (task.state !== "done") throw new Error(`${task.id} is ${task.state}: ${task.reason}`);
    });
    await sleep(SETTLE_MS);
    return figures;
  }

  async function alone(latencyMs) {
    const cwd = mkdtempSync(path.join(folder, "alone-"));
    await run("git", ["clone", "--quiet", repo, cwd]);
    const program = await readyAlone({
      ...{ agent, programs, cwd, env: { HOME: home, PATH: env.PATH, LANG: env.LANG } },
      ...{ model: { provider, name }, gateway: { url: service.url, key: KEY } },
    });
    const others = othersPss();
    function ofProgram() {
      const memory = sum([...othersPss()].map(([pid, size]) => (others.has(pid) ? 0 : size)));
      return { memory, withHelpers: memory, engine: 0 };
    }
    const figures = await model.measure(latencyMs, ofProgram, () => program.prompt(GOAL));
    await program.stop();
    return figures;
  }

  const pair = async (latencyMs) => ({ alone: await alone(latencyMs), hosted: await hosted(latencyMs) });
  // Not counted: it reads the program from the disk, and has pitwall prove it once.
  await hosted(0);
  const results = { instant: [], slow: [] };
  for (let round = 0; round < rounds; round++) {
    results.instant.push(await pair(0));
    // These take long, so there is one for every three.
    if (round % 3 === 0) results.slow.push(await pair(latencyMs));
  }
  client.close();
  return results;
}

console.log(JSON.stringify(await onStage(compare)));
await service.close();
