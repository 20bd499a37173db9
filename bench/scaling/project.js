import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import os from "node:os";
import path from "node:path";
import { importSource } from "../../scripts/import-source.js";

const { connectIfRunning, connect, startStandIn } = await importSource(
  "src/cli/shared/connect.ts",
  "src/standin/server.ts",
);

/**
 * Gives `use` a client of a new engine on bubblewrap, and that engine's process id. A second client receives every
 * event, as a cockpit would. `files` are pairs of a path and its content.
 */
export async function withEngine({ script, agents, files }, use) {
  const model = await startStandIn({ script, keepBodies: false });
  const folder = mkdtempSync(path.join(os.tmpdir(), "pitwall-scaling-"));
  const project = createProject(folder, model.url, agents, files);
  const client = await connect(project);
  try {
    const { engine, client: cockpit } = await connectIfRunning(project);
    await cockpit.request("subscribe", {});
    return await use(client, engine.pid);
  } finally {
    await client.request("engine.stop", {});
    await client.closed;
    await model.close();
    rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  }
}

function createProject(folder, url, agents, files) {
  const [cwd, HOME, PITWALL_HOME] = ["repo", "home", "state"].map((name) => path.join(folder, name));
  for (const made of [cwd, HOME, PITWALL_HOME]) mkdirSync(made);
  const env = {
    ...{ HOME, PITWALL_HOME, PATH: process.env.PATH },
    ...{ PITWALL_SANDBOX: "bubblewrap", PITWALL_EMBEDDINGS: "off" },
    ...{ ANTHROPIC_API_KEY: "sk-key-of-the-benchmark", ANTHROPIC_BASE_URL: url },
  };
  writeFileSync(`${PITWALL_HOME}/agent.config.json`, JSON.stringify({ agents, budget: { task: null } }));
  writeFileSync(`${HOME}/.gitconfig`, "[user]\nname = Bench\nemail = bench@example.com\n");
  const input = [
    "commit refs/heads/main\ncommitter Bench <bench@example.com> 0 +0000\ndata 5\nStart\n",
    ...files.map(([name, text]) => `M 100644 inline ${name}\ndata ${Buffer.byteLength(text)}\n${text}\n`),
  ].join("");
  const script = "git init -q -b main && git fast-import --quiet && git reset -q --hard";
  execFileSync("sh", ["-c", script], { cwd, env, input });
  return { cwd, env, tied: true };
}
