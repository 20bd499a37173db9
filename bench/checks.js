// The wait from the request for a check to the start of its command, beside a clone and an install on this machine.
// Usage: node bench/checks.js REPOSITORY... [--sandbox bubblewrap,docker] [--check-seconds N] [--afresh]
// Each project gets its detected set-up, and the package cache is warm on both sides. The check only notes the time and
// sleeps: the shorter it is, the less time there is to make the next copy. --afresh turns prepared copies off.
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { onStage, timed } from "./speed/stage.js";
import { median } from "./statistics.js";

const TASKS = 5;
const AGENT_SECONDS = 3;
const TARGET = 1 / 5;

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    sandbox: { type: "string", default: "bubblewrap" },
    "check-seconds": { type: "string", default: "3" },
    afresh: { type: "boolean", default: false },
  },
});
const checkSeconds = Number(values["check-seconds"]);
if (positionals.length === 0) throw new Error("Name the folders of one or more repositories.");
if (!(checkSeconds >= 0)) throw new Error("--check-seconds takes a number of seconds.");

// The repository's own config would name another set-up, and an old commit would get the packages of its day.
const CLONE = `rm -rf "$2" && git clone -q "$1" "$2" && cd "$2" && git rm -q --ignore-unmatch agent.config.json &&
  git config user.name bench && git config user.email bench@example.com && git commit -q --allow-empty -m Today`;

function measure(repository, sandbox, knownBaseline) {
  const options = {
    sandbox,
    env: process.env,
    command: `sleep ${AGENT_SECONDS} && echo work > note-$RANDOM$RANDOM.txt && echo hi`,
    config: values.afresh ? { agents: { setUpAheadAfter: null } } : {},
  };
  return onStage(async ({ folder, repo, run, pitwall }) => {
    await run("sh", ["-c", CLONE, "-", repository, repo], { cwd: folder });
    const check = `date +began=%s%3N; sleep ${checkSeconds}`;
    const tasks = Array.from({ length: TASKS }, (_, index) => `t${index + 1}`);
    const work = (task) => pitwall("run", `Agent ${task} takes 1 turns`, "--check", check);
    const logOf = async (task) =>
      (await pitwall("log", task, "--json"))
        .trim()
        .split("\n")
        .map((line) => JSON.parse(line));

    await work("t1");
    const setup = (await logOf("t1")).find(({ type }) => type === "setup.started").command;
    const install = (name) =>
      run("bash", [
        "-c",
        `git clone -q --no-local . "$1" && cd "$1" && ${setup}`,
        "-",
        path.join(folder, name),
      ]);
    const baseline = knownBaseline ?? (await install("warming").then(() => timed(() => install("measured"))));

    for (const task of tasks.slice(1)) await work(task);
    // The person reads the work.
    await sleep(baseline);
    await pitwall("land", ...tasks);

    const waits = [];
    for (const task of tasks.slice(1)) {
      const log = await logOf(task);
      const [starts, ends] = ["started", "finished"].map((end) =>
        log.filter(({ type }) => type === `check.${end}`),
      );
      waits.push(ends.map(({ content }, at) => /began=(\d+)/.exec(content)[1] - new Date(starts[at].at)));
    }
    return {
      setup,
      baseline,
      atEnd: waits.map(([first]) => first),
      inQueue: waits.map(([, second]) => second),
    };
  }, options);
}

const printRow = (cells) => console.log(`| ${cells.join(" | ")} |`);

const head = [
  "Project",
  "Sandbox",
  "Clone and install",
  "A task's check",
  "In a landing queue",
  "The queue's worst",
];
printRow(head);
printRow(head.map(() => "---"));
const setups = new Set();
for (const repository of positionals.map((folder) => path.resolve(folder))) {
  let known;
  for (const sandbox of values.sandbox.split(",")) {
    const { setup, baseline, atEnd, inQueue } = await measure(repository, sandbox, known);
    known = baseline;
    setups.add(`${path.basename(repository)}: ${setup}`);
    const waits = [median(atEnd), median(inQueue), Math.max(...inQueue)];
    const cells = waits.map((ms) => `${ms} ms (${(ms / baseline).toFixed(2)})`);
    printRow([path.basename(repository), sandbox, `${baseline.toFixed(0)} ms`, ...cells]);
  }
}
console.log(
  `\nMedians of ${TASKS - 1}, with agents that work for ${AGENT_SECONDS} s and checks of ${checkSeconds} s. The target is ${TARGET}.`,
);
console.log([...setups].join("\n"));
