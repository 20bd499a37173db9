import { existsSync } from "node:fs";
import path from "node:path";
import manifest from "../../package.json" with { type: "json" };
import { loadSettings, type Settings } from "../engine/config/settings.ts";
import { CONFIG_FILE, locateFolders } from "../engine/folders.ts";
import { withKey } from "../engine/model/key-command.ts";
import { credentialsIn, NO_KEY } from "../engine/model/keyring.ts";
import { findRoot } from "../engine/repo/checkout.ts";
import { Git } from "../engine/repo/git.ts";
import { backendChoice, baseUrlIn } from "../engine/tasks/binding.ts";
import { type Environment, hostEnv } from "../protocol/environment.ts";
import { messageOf } from "../protocol/failure.ts";
import { chooseBackend, probeBackends } from "../sandbox/choose.ts";
import { hostOf } from "../engine/workspaces/host.ts";
import { connectIfRunning } from "./connect.ts";

export interface Check {
  name: string;
  /** Only a `problem` keeps a task from running. */
  status: "ok" | "note" | "problem";
  detail: string;
}

/** What `pitwall doctor` reports. It starts no engine and sends nothing to the model service. */
export async function examine(cwd: string, env: Environment): Promise<Check[]> {
  if (env.PITWALL_HOST) return (await import("./server/examine.ts")).examineServer(cwd, env);
  const folders = locateFolders(env);
  const checks: Check[] = [];
  async function check(
    name: string,
    look: () => string | Promise<string>,
    onFailure: Check["status"] = "problem",
  ): Promise<void> {
    try {
      checks.push({ name, status: "ok", detail: await look() });
    } catch (error) {
      checks.push({ name, status: onFailure, detail: messageOf(error) });
    }
  }

  await check(
    "pitwall",
    () => `${manifest.version}, on Node ${process.versions.node} (${process.platform}-${process.arch})`,
  );
  await check("git", () => new Git("/").run(["version"]));
  let root = cwd;
  await check("project", async () => (root = await findRoot(cwd)), "note");
  let backend: Settings["backend"] = "auto";
  let keyCommand: string | null = null;
  await check("config", async () => {
    ({
      backend,
      model: { keyCommand },
    } = await loadSettings(folders.config, root, null, env));
    const files = [folders.config, path.join(root, CONFIG_FILE)].filter((file) => existsSync(file));
    return files.join("\n") || "none, so the defaults hold";
  });
  await check("key", async () => {
    if (!credentialsIn(await withKey(env, keyCommand))) throw new Error(NO_KEY);
    const address = baseUrlIn(env);
    return `set, and not tried${address ? `; requests go to ${new URL(address).origin}` : ""}`;
  });
  await check("engine", async () => {
    const session = await connectIfRunning({ cwd, env });
    session?.client.close();
    return `${session ? `running, as process ${session.engine.pid}` : "starts when needed"}; state in ${folders.state}`;
  });

  const host = hostOf(folders.state, { hostEnv: hostEnv(env), workspaces: "auto" });
  const reports = await probeBackends(host);
  const limits: Check[] = [];
  await check("sandbox", async () => {
    const { name, limits: held } = await chooseBackend(backendChoice(env, { backend }), host);
    for (const [limit, { enforced, how }] of Object.entries(held)) {
      limits.push({
        name: limit,
        status: enforced ? "ok" : "note",
        detail: `${enforced ? "limited" : "not limited"}: ${how}`,
      });
    }
    return name === "none"
      ? "none, by your choice: commands run on this machine as you"
      : `tasks run in ${name}`;
  });
  // When there is no sandbox, that check has already said why.
  if (checks.at(-1)?.status === "ok") {
    checks.push(
      ...limits,
      ...reports.map(({ name, ok, detail }): Check => ({ name, status: ok ? "ok" : "note", detail })),
    );
  }
  return checks;
}
