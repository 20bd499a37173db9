// A busy run without an end: a project, its agents, and a model that works from what it sees, so that no kill confuses it.
import { setTimeout as sleep } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { packTar } from "modern-tar";
import { onTestFinished } from "vitest";
import { bash, call, explore, say } from "../../src/standin/script.ts";
import { startStandIn } from "../../src/standin/server.ts";
import { agentFile } from "../hosted/support.ts";
import { createWorld, KEY, writeFiles } from "../support/world.ts";

export const PROVIDERS = ["anthropic", "openai", "google", "openai-compatible"];
export const AGENTS = [...PROVIDERS, "hosted"];
/** What the person has not committed, which no landing may touch. */
export const UNCOMMITTED = { "README.md": "# mine\n", "untracked.txt": "mine\n" };

const PARTS = ["a", "b"];
const PACKAGE_FILES = 100;
/** Long enough for a kill to find a reply or a command in flight. */
const BUSY_MS = 40;

/** Fails on half an install, and on one that an agent has been in, other than that of job $1. */
const INSTALLED = `test -f package.json || exit 0
set -- "$1" node_modules/part/*.js
test $# = ${PACKAGE_FILES + 1} || { echo "half an install"; exit 1; }
for file in node_modules/soiled-*; do
  test ! -e "$file" || test "$file" = "node_modules/soiled-$1" || { echo "$file"; exit 1; }
done
`;

/** With `installs`, npm's set-up is detected, and is worth a template however quick it is. */
export async function busyWorld({ backend, workspaces = "auto", installs }) {
  const script = busyModel(installs);
  const world = await createWorld({
    backend,
    script,
    files: { "README.md": "# sample\n", "installed.sh": INSTALLED, ...(installs && (await npmProject())) },
    config: {
      agents: { max: 2, stuckDetection: false, setUpAheadAfter: 0 },
      approvals: { ask: ["chmod *"] },
      sandbox: { workspaces, ...(backend === "docker" && { image: "pitwall:base" }) },
    },
  });
  writeFiles(world.repo, UNCOMMITTED);
  writeFiles(world.home, { "agents/hosted.md": agentFile() });
  const models = [];
  for (const provider of PROVIDERS) {
    const model = provider === "anthropic" ? world.model : await otherService(provider, script);
    models.push(model);
    Object.assign(world.env, model.env);
    writeFiles(world.home, {
      [`agents/${provider}.md`]: `---\nprovider: ${provider}\nmodel: ${model.model}\n---\n`,
    });
  }
  return { ...world, models };
}

async function otherService(provider, script) {
  const model = await startStandIn({ provider, script, apiKey: KEY });
  onTestFinished(() => model.close());
  return model;
}

async function npmProject() {
  const part = { name: "part", version: "1.0.0" };
  const modules = Array.from({ length: PACKAGE_FILES }, (_, index) => [`${index}.js`, "\n"]);
  const entries = [["package.json", JSON.stringify(part)], ...modules].map(([name, body]) => ({
    header: { name: `package/${name}`, size: body.length },
    body,
  }));
  const dependencies = { part: "file:vendor/part.tgz" };
  const packages = { "": { dependencies }, "node_modules/part": { ...part, resolved: dependencies.part } };
  return {
    ".gitignore": "node_modules\n",
    "package.json": JSON.stringify({ dependencies }),
    "package-lock.json": JSON.stringify({ lockfileVersion: 3, packages }),
    "vendor/part.tgz": gzipSync(await packTar(entries)),
  };
}

/** What `task.start` takes for the nth job. Shapes and agents take turns, so every pair of them comes up. */
export function jobNumber(number) {
  const name = `job${number}`;
  const [agent, rival] = [0, 2].map((ahead) => AGENTS[(number + ahead) % AGENTS.length]);
  const check = (command) => `sh installed.sh && ${command}`;
  if (number % 6 === 1)
    return { goal: `Keep ${name} in parts`, agent, plan: true, check: check(`test -s ${name}a.log`) };
  if (number % 6 === 4) {
    const test = `test/${name}.test.sh`;
    const ownTest = `if test -f ${test}; then sh ${test}; fi`;
    return { goal: `Keep ${name} with a test`, agents: [agent, rival], check: check(ownTest) };
  }
  return { goal: `Keep ${name}`, agent, check: check(`test -s ${name}.log`) };
}

/** Every command that it asks for writes a line of its own to a log, which is how a second run would show. */
function busyModel(installs) {
  let commands = 0;

  function reply({ headers, body, opening, heard, turn }) {
    if (headers["x-pitwall-purpose"] === "explore")
      return turn === 0 ? call("list", {}) : say("It is there.");
    const [, name, isPlanned, isTested] = /Keep (job\d+)( in parts)?( with a test)?/.exec(opening);
    const blocks = body.messages.flatMap(({ content }) => content);
    const hasCalled = (tool) => blocks.some(({ type, name }) => type === "tool_use" && name === tool);
    const isHosted = body.tools.some(({ name }) => name === "misbehave");
    const part = isPlanned ? headers["x-pitwall-subtask"] : "";
    if (part === undefined) {
      const plan = isHosted ? "mcp__pitwall__plan" : "plan";
      const subtasks = PARTS.map((id) => ({ id, title: id, check: `test -s ${name}${id}.log` }));
      return !hasCalled(plan) || /Call `\w*plan`/.test(heard) ? call(plan, { subtasks }) : say("Planned.");
    }

    const log = `${name}${part}.log`;
    const first = [
      installs && `sh installed.sh ${name}${part} && touch node_modules/soiled-${name}${part}`,
      isTested && `mkdir -p test && echo 'test -s ${log}' > test/${name}.test.sh`,
      `git add -A && git commit -qm Log && sleep ${BUSY_MS / 1000}`,
    ];
    const steps = [first.filter(Boolean).join(" && "), `chmod u+w ${log}`];
    // Only Anthropic's API marks a result as an error.
    const worked = blocks.filter(
      ({ type, content }) => type === "tool_result" && JSON.stringify(content).includes("step-is-over"),
    ).length;
    if (worked < steps.length)
      return bash(`echo run${++commands} >> ${log} && ${steps[worked]} && echo step-is-$(echo over)`);
    if (isHosted || isPlanned || hasCalled("explore")) return say("Done.");
    return explore(`Is ${log} there?`, "What else is there?");
  }

  // Its reasoning comes back signed or sealed, and the stand-ins refuse any change to that.
  return (request) => sleep(BUSY_MS, { thinking: "One step at a time.", ...reply(request) });
}
