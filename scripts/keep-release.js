// Makes a store through the built program, and keeps it under test/releases/VERSION for every later release to open.
import { execFile, execFileSync } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, mkdirSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import os from "node:os";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import pty from "node-pty";
import { WebSocket } from "ws";
import { importSource } from "./import-source.js";

const { bash, call, playbook, say, startStandIn } = await importSource(
  "src/standin/script.ts",
  "src/standin/server.ts",
);
const root = fileURLToPath(new URL("..", import.meta.url));
const { version } = JSON.parse(readFileSync(path.join(root, "package.json"), "utf8"));
const program = path.join(root, "dist", "pitwall.js");
const kept = path.join(root, "test", "releases", version);

// The store names its repository and PATH, so both are the same on any machine.
const folder = "/tmp/pitwall-release";
const [repo, state, home] = ["repo", "state", "home"].map((name) => path.join(folder, name));
const QUESTIONS = [
  "status --all",
  "approvals",
  "memory list t1",
  "deploy list",
  "why done.txt:1",
  "remote status",
  "pick t5",
  "diff t8 --comments",
  "eval report",
];

const PARTS = ["a", "b"].map((id) => ({
  id,
  title: `Part ${id}`,
  detail: "",
  needs: id === "b" ? ["a"] : [],
  check: `test -e ${id}`,
}));
const plays = playbook({
  "Finish this": [bash("echo done > done.txt"), say("Finished.")],
  "Pause here": [bash("echo saved > paused.txt"), bash("chmod +x paused.txt"), say("Went on.")],
  "Wait for me": [bash("echo saved > waiting.txt"), bash("chmod +x waiting.txt"), say("Went on.")],
  Compete: [bash("echo won > race.txt"), say("Raced.")],
  "Be hosted": [bash("echo saved > hosted.txt"), bash("chmod +x hosted.txt"), say("Went on.")],
  "Go elsewhere": [bash("echo saved > elsewhere.txt"), bash("chmod +x elsewhere.txt"), say("Went on.")],
  "Plan it": [call("plan", { subtasks: PARTS }), say("Planned.")],
});
const model = await startStandIn({
  script(request) {
    const part = request.headers["x-pitwall-subtask"];
    if (!PARTS.some(({ id }) => id === part)) return plays(request);
    return request.turn > 0 ? say("Made.") : bash(part === "a" ? "touch a" : "touch b && chmod +x b");
  },
});
const otherModel = await startStandIn({ script: plays, provider: "openai" });
const env = {
  ...{ PATH: "/usr/local/bin:/usr/bin:/bin", HOME: home, LANG: "C.UTF-8", TERM: "xterm-256color" },
  ...{ PITWALL_HOME: state, PITWALL_SANDBOX: "bubblewrap", PITWALL_EMBEDDINGS: "off" },
  ...{ ANTHROPIC_API_KEY: "sk-key-of-a-kept-release", ANTHROPIC_BASE_URL: model.url },
  ...otherModel.env,
};

async function pitwall(...args) {
  const run = promisify(execFile)(process.execPath, [program, ...args, "--json"], { cwd: repo, env });
  const needsPerson = (error) => (error.code === 3 ? error : Promise.reject(error));
  return JSON.parse((await run.catch(needsPerson)).stdout);
}

function visitCockpit() {
  const cockpit = pty.spawn(process.execPath, [program], { cwd: repo, env });
  const drawn = cockpit.onData((text) => text.includes("Wait") && (drawn.dispose(), cockpit.write("q")));
  return new Promise((resolve) => cockpit.onExit(resolve));
}

/** A link that nobody opens runs out. */
async function openPhonePage({ url }) {
  const { port, hash } = new URL(url);
  const socket = new WebSocket(`ws://127.0.0.1:${port}/ws`, ["pitwall", hash.replace("#token=", "token.")]);
  await once(socket, "open");
  socket.close();
  await once(socket, "close");
}

/** An eval's case, of the work that has landed. */
function writeCase() {
  const file = path.join(folder, "cases.jsonl");
  const commit = execFileSync("git", ["rev-parse", "HEAD"], { cwd: repo, encoding: "utf8" }).trim();
  writeFileSync(file, JSON.stringify({ id: "c1", goal: "Finish this", commit, check: "test -e done.txt" }));
  return file;
}

function addHostedAgent() {
  const agent = path.join(home, "scripted-agent.mjs");
  copyFileSync(path.join(root, "test", "hosted", "scripted-agent.mjs"), agent);
  mkdirSync(path.join(state, "agents"));
  const command = JSON.stringify(["node", agent]);
  writeFileSync(path.join(state, "agents", "scripted.md"), `---\ncommand: ${command}\nasks: true\n---\n`);
}

async function fillStore() {
  await pitwall("run", "Finish this", "--check", "test -e done.txt");
  await pitwall("memory", "add", "Keep it short.", "--task", "t1");
  await pitwall("land", "t1");
  await pitwall("deploy", "record", "--env", "production");
  await pitwall("run", "Pause here");
  await pitwall("pause", "t2");
  await pitwall("say", "t2", "Mind the tests.");
  await pitwall("pause", "t2");
  await pitwall("run", "Wait for me");
  await pitwall("run", "Plan it", "--plan");
  await pitwall("approve", (await pitwall("approvals")).find(({ kind }) => kind === "plan").id);
  await pitwall("wait", "t4");
  await pitwall("run", "Compete", "--attempts", "2", "--check", "test -e race.txt");
  await pitwall("run", "Be hosted", "--agent", "scripted");
  await pitwall("run", "Go elsewhere", "--provider", "openai");
  for (const task of ["t6", "t7"]) await pitwall("pause", task);
  await pitwall("run", "Compete", "--fork", "t1", "--turn", "1");
  await pitwall("say", "t8", "Keep this line.", "--on", "done.txt:1");
  await pitwall("eval", "run", writeCase(), "--yes");
  await openPhonePage(await pitwall("remote", "--name", "phone", "--port", "0"));
  await pitwall("remote", "off");
  await visitCockpit();
  await pitwall("engine", "stop");
  const answers = {};
  for (const question of QUESTIONS) answers[question] = await pitwall(...question.split(" "));
  return answers;
}

function refuseTracesOfThisMachine() {
  for (const name of readdirSync(folder, { recursive: true })) {
    const file = path.join(folder, name);
    const text = statSync(file).isFile() ? readFileSync(file, "latin1") : "";
    const trace =
      [root, `${os.homedir()}/`, process.execPath].find((place) => text.includes(place)) ??
      /https?:\/\/(?!127\.0\.0\.1)[\w.-]+/.exec(text)?.[0];
    if (trace) throw new Error(`${name} mentions ${trace}.`);
  }
}

mkdirSync(folder);
try {
  for (const made of [repo, state, home]) mkdirSync(made);
  writeFileSync(path.join(home, ".gitconfig"), "[user]\nname = Test Person\nemail = person@example.com\n");
  writeFileSync(path.join(state, "agent.config.json"), '{ "approvals": { "ask": ["chmod *"] } }\n');
  writeFileSync(path.join(repo, "README.md"), "# sample\n");
  const commit = "git init -q --template= --initial-branch=main && git add --all && git commit -qm Start";
  execFileSync("sh", ["-c", commit], { cwd: repo, env });
  addHostedAgent();
  const answers = await fillStore().finally(() => pitwall("engine", "stop"));

  // Workspaces come back from their checkpoints.
  for (const name of ["sandboxes", "index", "run", "engine.log", "engine.lock", "journal.db-reserve"])
    rmSync(path.join(state, name), { recursive: true, force: true });
  refuseTracesOfThisMachine();
  mkdirSync(kept, { recursive: true });
  const anonymous = ["--owner=0", "--group=0", "--numeric-owner"];
  execFileSync("tar", ["-czf", path.join(kept, "store.tar.gz"), ...anonymous, "-C", folder, "repo", "state"]);
  writeFileSync(path.join(kept, "answers.json"), `${JSON.stringify(answers, null, 2)}\n`);
  console.log(`Kept the store of ${version} in ${path.relative(process.cwd(), kept)}.`);
} finally {
  await Promise.all([model.close(), otherModel.close()]);
  rmSync(folder, { recursive: true, force: true });
}
