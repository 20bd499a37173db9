// What a long task costs and remembers, on the stand-in's simulated bill. docs/figures.md has the method.
// Usage: node bench/context.js [long] [restarts] [together] [PROVIDER...] [openrouter-gpt]
import { importSource } from "../scripts/import-source.js";
import { costOfEditing } from "./context/editing.js";
import { sampleHeap, startModelApart } from "./context/measure.js";
import { FILES, GOAL, TURN_MS, turnOfWork } from "./context/workload.js";

const { startLocalEngine, PROVIDER_NAMES } = await importSource(
  "test/support/local-engine.ts",
  "src/protocol/providers.ts",
);

const FINISHED = { text: "Finished." };
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const percent = (share) => `${(100 * share).toFixed(2)}%`;
const promptTokens = (usage) =>
  usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens;

function report(line, met = true) {
  console.log(`  ${line}${met ? "" : "  TARGET MISSED"}`);
  if (!met) process.exitCode = 1;
}

async function withEngine(options, work) {
  const engine = await startLocalEngine({ files: FILES, ...options });
  await work(engine).finally(engine.close);
}

function requireDone({ state, reason }) {
  if (state !== "done") throw new Error(`The task is ${state}: ${reason}`);
}

async function restarts(provider = "anthropic", name = undefined) {
  console.log(`200 turns with three restarts: ${provider} ${name ?? ""}`);
  let clock;
  const script = ({ turn }) => (clock.jump(TURN_MS), turn < 199 ? turnOfWork(turn) : FINISHED);
  // No provider's window may force a compaction, nor its prices a pause.
  const config = { model: name ? { name } : {}, budget: { task: null } };
  const model = { keepBodies: false, contextWindow: 1_000_000 };
  await withEngine({ script, provider, config, model }, async (engine) => {
    clock = engine.clock;
    await engine.start(GOAL);
    const ways = [
      engine.restart,
      () => engine.crashAt("tool.started"),
      () => engine.crashAt("model.requested"),
    ];
    for (const [index, restart] of ways.entries()) {
      await engine.events("model.replied", { count: 50 * (index + 1) });
      await restart();
      clock.jump(60_000);
      await engine.request("task.resume", { task: "t1" });
    }
    requireDone(await engine.wait());

    // A request can read at most the whole prompt of the one before it.
    const bills = engine.model.requests.flatMap(({ usage }) => usage ?? []);
    const possible = sum(bills.slice(0, -1).map(promptTokens));
    const read = sum(bills.map((usage) => usage.cache_read_input_tokens));
    const { misses } = await engine.request("cost", { task: "t1" });
    const unexplained = misses.filter(({ cause }) =>
      ["unexplained", "prefix changed"].includes(cause),
    ).length;
    report(
      `cache reads: ${read} of ${possible} possible tokens, ${percent(read / possible)}`,
      read / possible >= 0.99,
    );
    report(`misses: ${misses.length}, unexplained: ${unexplained}`, unexplained === 0);
  });
}

async function together() {
  console.log("Eight agents started together");
  let allAreReady;
  // No response begins before every agent could have sent its request, which is the worst case.
  const ready = new Promise((resolve) => (allAreReady = resolve));
  await withEngine(
    { script: () => ready.then(() => FINISHED), config: { agents: { max: 8 } } },
    async (engine) => {
      const tasks = await Promise.all(Array.from({ length: 8 }, (_, agent) => engine.start(`Job ${agent}`)));
      await Promise.all(tasks.map((task) => engine.events("session.started", { task, count: 1 })));
      allAreReady();
      for (const task of tasks) requireDone(await engine.wait(task));

      const bills = engine.model.requests.map(({ usage }) => usage);
      // An agent's own part is a goal of two words, so any write as large as the guide is of shared text.
      const writes = bills.filter(
        (usage) => usage.cache_creation_input_tokens >= FILES["AGENTS.md"].length / 4,
      );
      const shared = Math.max(...bills.map((usage) => usage.cache_read_input_tokens));
      report(`writes of the shared prefix (${shared} tokens): ${writes.length}`, writes.length === 1);
    },
  );
}

async function long() {
  const [TURNS, WINDOW, PLANTED] = [1000, 50_000, 20];
  console.log("1,000 turns in a 50,000-token window, with useless summaries");
  const instructions = [];
  const samples = [];
  let engine;
  let turn = 0;

  async function script({ purpose }) {
    engine.clock.jump(TURN_MS);
    if (purpose === "summary") return { text: "Some work was done." };
    if (turn % (TURNS / PLANTED) === 10) {
      instructions.push(`Rule ${instructions.length + 1}: never rename field_${turn}, whatever a test says.`);
      await engine.request("task.say", { task: "t1", text: instructions.at(-1) });
    }
    if (++turn % (TURNS / 10) === 0) samples.push(sampleHeap());
    return turn < TURNS ? turnOfWork(turn) : FINISHED;
  }

  const config = { context: { maxTokens: WINDOW }, budget: { task: null } };
  await withEngine({ script, config, startModel: startModelApart }, async (started) => {
    engine = started;
    requireDone(await engine.run(GOAL));
    const record = await engine.model.record();
    const kept = instructions.filter((instruction) => record.lastPrompt.includes(instruction)).length;
    const largest = Math.max(...record.bills.map(promptTokens));
    const windows = (await engine.events("session.started")).length;
    report(
      `instructions in the last request: ${kept} of ${PLANTED}, after ${windows} windows`,
      kept === PLANTED,
    );
    report(`largest request: ${largest} tokens`, largest <= WINDOW);

    const perTurn = (clockName) => (tenth) =>
      (samples[tenth].before[clockName] - samples[tenth - 1].after[clockName]) / (TURNS / 10);
    for (const [name, unit, of] of [
      ["engine heap", "MB", (tenth) => samples[tenth].heapBytes / 1e6],
      ["engine CPU per turn", "ms", perTurn("cpuMs")],
      ["wall time per turn", "ms", perTurn("wallMs")],
    ]) {
      const tenths = [1, 2, 3, 4, 5, 6, 7, 8, 9].map(of);
      const ratio = (tenths.at(-1) / tenths[0]).toFixed(2);
      report(
        `${name}, last tenth to second: ${ratio} (${tenths.map((n) => n.toFixed(1)).join(" ")} ${unit})`,
      );
    }
    const results = await engine.events("tool.finished");
    const turns = results.map(({ content }, index) => ({ reply: turnOfWork(index + 1), output: content }));
    await compareCost({ ...record, turns: [...turns, { reply: FINISHED }] }, WINDOW);
  });
}

async function compareCost(record, window) {
  const { billOf } = await importSource("src/engine/services/model/cost.ts");
  const { countsOf } = await importSource("src/engine/services/model/anthropic/provider.ts");
  const dollars = (bills) =>
    sum(bills.map((usage) => billOf("anthropic", record.firstRequest.model, {}, countsOf(usage)).usd));
  const own = dollars(record.bills);
  const row = (name, bills) =>
    report(`${name}: $${dollars(bills).toFixed(2)}, ${(dollars(bills) / own).toFixed(2)}x`);
  console.log("The cost of that run");
  row("as pitwall ran it", record.bills);
  row(
    "with no caching",
    record.bills.map((usage) => ({ input_tokens: promptTokens(usage), output_tokens: usage.output_tokens })),
  );
  row("editing history, just enough each turn", await costOfEditing(record, window, window));
  row("editing history, down to half when full", await costOfEditing(record, window, window / 2));
}

// The long run goes first, so that its heap holds nothing that the others leave behind.
const PARTS = {
  ...{ long, restarts, together },
  ...Object.fromEntries(PROVIDER_NAMES.map((provider) => [provider, () => restarts(provider)])),
  "openrouter-gpt": () => restarts("openrouter", "openai/gpt-5.5"),
};
const asked = process.argv.length > 2 ? process.argv.slice(2) : ["long", "restarts", "together"];
if (!asked.every((name) => Object.hasOwn(PARTS, name))) {
  console.error("Usage: node bench/context.js [long] [restarts] [together] [PROVIDER...] [openrouter-gpt]");
  process.exit(2);
}
for (const name of asked) await PARTS[name]();
