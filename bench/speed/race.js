// pitwall beside its peers. `run.js` starts this in namespaces of its own, with no network, and reads the medians that it prints.
import { median, medianOf } from "../statistics.js";
import { CONTENDERS } from "./contenders.js";
import { onStage } from "./stage.js";
import { usageOf } from "./usage.js";

const settings = JSON.parse(process.argv[2]);

const SCENARIOS = {
  async start(play) {
    const start = await medianOf(7, async (run) => {
      const launched = performance.now();
      return (await play(`start${run}`, 0))[0].arrived - launched;
    });
    return { start };
  },

  async turn(play) {
    const turns = await play("long", 200);
    return { turn: median(turns.slice(1).map(({ arrived }, before) => arrived - turns[before].answered)) };
  },

  async fleet(play, { pitwall, env }) {
    // The engine's own start counts.
    await pitwall("engine", "stop");
    const agents = () => Promise.all(Array.from({ length: 8 }, (_, agent) => play(`agent${agent}`, 50)));
    return usageOf(agents, { withDocker: env.PITWALL_SANDBOX === "docker" });
  },
};

async function measure({ ready }, stage) {
  const reach = await ready(stage, settings);
  async function play(name, length) {
    await reach(`Agent ${name} takes ${length} turns`);
    return stage.model.turnsOf(name, length);
  }

  await play("warm-up", 1);
  const figures = {};
  for (const name of settings.scenarios) Object.assign(figures, await SCENARIOS[name](play, stage));
  return figures;
}

const rounds = new Map(settings.contenders.map((name) => [name, []]));
for (let round = 0; round < settings.rounds; round++) {
  for (const [name, results] of rounds) {
    const contender = CONTENDERS[name];
    results.push(await onStage((stage) => measure(contender, stage), { sandbox: contender.sandbox }));
    const shown = Object.entries(results[round]).map(([key, value]) => `${key} ${value.toFixed(1)}`);
    console.error(`Round ${round + 1}, ${contender.title}: ${shown.join(", ")}`);
  }
}

const mediansOf = (results) =>
  Object.fromEntries(Object.keys(results[0]).map((key) => [key, median(results.map((each) => each[key]))]));
console.log(JSON.stringify(Object.fromEntries([...rounds].map(([name, all]) => [name, mediansOf(all)]))));
