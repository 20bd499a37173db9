import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import os from "node:os";
import path from "node:path";
import { afterAll, expect, onTestFinished, vi } from "vitest";
import { assetPath } from "../../src/assets.ts";
import { playbook } from "../../src/standin/script.ts";
import { startStandIn } from "../../src/standin/server.ts";

export const PROGRAM = assetPath("dist", "pitwall.js");
/** For copying the built program, without the files that other tests are writing beside it. */
export const WITHOUT_CACHE = {
  recursive: true,
  filter: (file) => !/^(cache|source-)/.test(path.relative(path.dirname(PROGRAM), file)),
};
export const KEY = "sk-test-key-of-this-world";

/** Waits for a condition outside this process. The limit is only reached by a hang. */
export const eventually = (check) => vi.waitFor(check, { timeout: 100_000, interval: 50 });

/** A folder that is removed after the test. By default its path has a space, as people's do. */
export function scratchFolder(name = "with a space", atEnd = onTestFinished) {
  const folder = realpathSync(mkdtempSync(path.join(os.tmpdir(), `pitwall-${name}-`)));
  atEnd(() => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
  return folder;
}

/**
 * One set-up for several tests of a `describe`, made when the first asks for it. They must leave it as they found it.
 * `setUp` is given an `atEnd` for `createWorld`, which cleans up after the last test.
 */
export function shared(setUp) {
  const cleanUps = [];
  let made;
  afterAll(async () => {
    for (const cleanUp of cleanUps.reverse()) await cleanUp();
  });
  return () => (made ??= setUp((cleanUp) => cleanUps.push(cleanUp)));
}

export function writeFiles(folder, files) {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(path.dirname(path.join(folder, name)), { recursive: true });
    writeFileSync(path.join(folder, name), content);
  }
}

function textOf({ text, content }) {
  return text ?? (Array.isArray(content) ? content.map(textOf).join("\n") : content);
}

/** A scripted reply that is held back until the test lets it go. */
export function gate(reply) {
  let open, reach;
  const opened = new Promise((resolve) => (open = resolve));
  const reached = new Promise((resolve) => (reach = resolve));
  return { open, reached, step: (request) => (reach(request), opened.then(() => reply)) };
}

/**
 * A repository, a state folder and a scripted model, for driving the built program.
 * `provider` is played by the stand-in and chosen in the config.
 * `user` runs pitwall as someone else: their `uid` and `gid`, and a `program` that they can read.
 * `files: null` leaves the repository without a commit. The test fails if the model had to refuse a request.
 */
export async function createWorld({
  backend = "bubblewrap",
  plays = {},
  script = playbook(plays),
  files = { "README.md": "# sample\n" },
  config,
  provider,
  model: modelOptions,
  user: { program = PROGRAM, ...user } = {},
  atEnd = onTestFinished,
} = {}) {
  const folder = scratchFolder(undefined, atEnd);
  const [repo, home, userHome] = ["my repo", "state", "home"].map((name) => path.join(folder, name));
  for (const made of [repo, home, userHome]) mkdirSync(made);
  writeFiles(userHome, { ".gitconfig": "[user]\nname = Test Person\nemail = person@example.com\n" });
  // The test cluster's one node is small.
  if (backend === "kubernetes") config ??= { sandbox: { kubernetes: { reserve: 0.02 } } };
  const model = await startStandIn({ script, provider, apiKey: KEY, ...modelOptions });
  if (provider) config = { ...config, model: { provider, name: model.model, ...config?.model } };
  if (config) writeFiles(home, { "agent.config.json": JSON.stringify(config) });

  const inherited = Object.entries(process.env).filter(
    ([name]) =>
      /^(PATH|DOCKER_\w+|PITWALL_BASE_IMAGE)$/.test(name) ||
      (backend === "kubernetes" && /^(KUBECONFIG|PITWALL_IMAGE)$/.test(name)),
  );
  const env = {
    DOCKER_CONFIG: path.join(os.homedir(), ".docker"),
    ...Object.fromEntries(inherited),
    HOME: userHome,
    LANG: "C.UTF-8",
    PITWALL_HOME: home,
    PITWALL_EMBEDDINGS: "off",
    PITWALL_SANDBOX: backend,
    ...model.env,
  };

  const giveToUser = () => user.uid && execFileSync("chown", ["-R", `${user.uid}:${user.gid}`, folder]);
  giveToUser();
  const git = (...args) =>
    execFileSync("git", args, { cwd: repo, env, encoding: "utf8", stdio: "pipe", ...user }).trimEnd();
  const commit = (changes, message = "Change") => {
    writeFiles(repo, changes);
    giveToUser();
    git("add", "--all");
    git("commit", "--quiet", "--message", message);
  };
  git("init", "--quiet", "--initial-branch=main");
  if (files) commit(files, "Start");

  async function pitwall(args, options = {}) {
    const child = spawn(process.execPath, [program, ...args], {
      ...user,
      cwd: options.cwd ?? repo,
      env: { ...env, ...options.env },
    });
    child.stdin.on("error", () => undefined).end(options.input);
    const result = { code: null, stdout: "", stderr: "" };
    for (const stream of ["stdout", "stderr"])
      child[stream].setEncoding("utf8").on("data", (text) => (result[stream] += text));
    [result.code] = await once(child, "close");
    return result;
  }

  async function json(...args) {
    const { stdout, stderr } = await pitwall([...args, "--json"]);
    if (!stdout) throw new Error(`pitwall ${args.join(" ")} printed nothing: ${stderr}`);
    return JSON.parse(stdout);
  }

  const events = async (task) =>
    (await pitwall(["log", task, "--json"])).stdout
      .split("\n")
      .filter(Boolean)
      .map((line) => JSON.parse(line));

  atEnd(async () => {
    await pitwall(["engine", "stop"]);
    await model.close();
    // With Docker in a VM, workspaces are volumes, which outlive the scratch folder.
    if (backend === "docker") await removeDockerWorkspaces();
    expect(
      model.requests
        .filter(({ authenticated, refusal }) => authenticated && refusal)
        .map(({ refusal }) => refusal),
    ).toEqual([]);
  });

  async function removeDockerWorkspaces() {
    // Imported here, since they bring a large part of the engine into every test file.
    const { hostOf } = await import("../../src/engine/workspace/sandboxes.ts");
    const { chooseBackend } = await import("../../src/sandbox/registry.ts");
    const docker = await chooseBackend("docker", hostOf(home, { hostEnv: env, workspaces: "auto" }));
    for (const workspace of await docker.listWorkspaces()) await docker.removeWorkspace(workspace);
  }

  return {
    ...{ folder, repo, home, env, model, git, commit, pitwall, json, events },
    read: (file) => readFileSync(path.join(repo, file), "utf8"),
    start: (goal, ...flags) => json("run", goal, "--detach", ...flags),

    /** The requests of one task, and the text that the latest of them added. */
    requests: (task = "t1") => model.requests.filter(({ headers }) => headers["x-pitwall-task"] === task),
    heard(task = "t1") {
      const { messages } = this.requests(task).at(-1).prompt;
      const news = messages.slice(messages.findLastIndex(({ role }) => role === "assistant") + 1);
      return news.flatMap(({ content }) => content.map(textOf)).join("\n");
    },

    /** Waits until the task's workspace shows that a command has got as far as making `file`. */
    untilWritten: (task, file) =>
      eventually(async () => expect((await json("diff", task)).files).toContain(file)),

    async killEngine() {
      const { pid } = await json("engine", "status");
      process.kill(pid, "SIGKILL");
      await eventually(async () => expect((await json("engine", "status")).running).toBe(false));
    },
  };
}
