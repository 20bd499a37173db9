import { existsSync } from "node:fs";
import path from "node:path";
import { z } from "zod";
import { CONFIG_FILE, locateFolders } from "../../engine/base/folders.ts";
import { pullableName } from "../../engine/services/environment/image.ts";
import { findRoot } from "../../engine/services/git/checkout.ts";
import { Git } from "../../engine/services/git/git.ts";
import { loadSettings, type Settings } from "../../engine/services/settings.ts";
import { backendChoice } from "../../engine/tasks/binding.ts";
import { hostOf } from "../../engine/workspace/sandboxes.ts";
import { type Environment, hostEnv } from "../../protocol/environment.ts";
import { messageOf } from "../../protocol/failure.ts";
import { DEFAULT_PROVIDER, PROVIDER_NAMES, type ProviderName } from "../../protocol/providers.ts";
import { Provider } from "../../protocol/values.ts";
import type { Backend, Diagnostic, ImageSource, SandboxSpec } from "../../sandbox/backend.ts";
import { BACKENDS, chooseBackend, probeBackends } from "../../sandbox/registry.ts";
import { quote } from "../../sandbox/quote.ts";
import type { ModelOptions } from "../shared/arguments.ts";
import { connectIfRunning } from "../shared/connect.ts";
import { forwardedEnv, sendsKey } from "../ssh/bridge.ts";
import { chosenProviders } from "../ssh/client.ts";
import { Server } from "../ssh/server.ts";
import { checkAgents } from "./doctor-agents.ts";
import { checkModels } from "./doctor-models.ts";
import manifest from "../../../package.json" with { type: "json" };

export interface Check extends Diagnostic {
  /** These two are for the checks of a model. */
  provider?: ProviderName;
  cause?: string;
}

export interface DoctorOptions extends ModelOptions {
  /** Makes a request to each model. */
  live?: boolean;
}

const IMAGE_TIMEOUT_MS = 120_000;

const Report = z.object({
  checks: z.array(
    z.object({
      name: z.string(),
      status: z.enum(["ok", "note", "problem"]),
      detail: z.string(),
      provider: Provider.optional(),
      cause: z.string().optional(),
    }),
  ),
});

/**
 * What `pitwall doctor` reports. It starts no engine, and sends nothing to a model service unless it is `live`.
 * `depth: "trial"` lets the backend start a sandbox, which takes a while.
 */
export async function diagnose(
  cwd: string,
  env: Environment,
  depth: "quick" | "trial" = "quick",
  options: DoctorOptions = {},
): Promise<Check[]> {
  if (env.PITWALL_HOST) return diagnoseServer(cwd, env, options);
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
      const detail = messageOf(error);
      const cause = checks.find((earlier) => earlier.detail === detail);
      checks.push({ name, status: onFailure, detail: cause ? `see ${cause.name}, above` : detail });
    }
  }

  await check(
    "pitwall",
    () => `${manifest.version}, on Node ${process.versions.node} (${process.platform}-${process.arch})`,
  );
  await check("sqlite", async () =>
    (await import("../../engine/services/journal/database.ts")).sqliteVersion(),
  );
  await check("git", () => Git.version());
  let root = cwd;
  await check("project", async () => (root = await findRoot(cwd)), "note");
  const repository = checks.at(-1)?.status === "ok" ? root : undefined;
  let settings = undefined as Settings | undefined;
  await check("config", async () => {
    settings = await loadSettings(folders.config, root, await trustedDigest(folders.state, root), env);
    const files = [folders.config, path.join(root, CONFIG_FILE)].filter((file) => existsSync(file));
    return files.join("\n") || "none, so the defaults hold";
  });
  if (settings && !settings.trusted && settings.widenings.length > 0) {
    const detail = ["until you run `pitwall trust`, this is ignored:", ...settings.widenings].join("\n");
    checks.push({ name: "trust", status: "note", detail });
  }
  // Without its config, a request could go to a service that the person has not chosen.
  const unconfigured = { files: [], idleSeconds: 0, prices: {} };
  checks.push(
    ...(await checkModels(settings?.model ?? unconfigured, env, {
      ...options,
      live: settings && options.live,
    })),
  );
  checks.push(...(await checkAgents(folders.state, env, repository)));
  await check("engine", async () => {
    const running = await connectIfRunning({ cwd, env });
    running?.client.close();
    return `${running ? `running, as process ${running.engine.pid}` : "starts when needed"}; state in ${folders.state}`;
  });

  const host = hostOf(folders.state, { workspaces: "auto", ...settings?.sandbox, hostEnv: hostEnv(env) });
  const reports = await probeBackends(host);
  const findings: Check[] = [];
  await check("sandbox", async () => {
    const backend = await chooseBackend(backendChoice(env, settings ?? { backend: "auto" }), host);
    const { name, limits: held } = backend;
    if (depth === "trial" && settings) findings.push(...(await tryOut(backend, settings, root, env)));
    for (const [limit, { enforced, how }] of Object.entries(held)) {
      findings.push({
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
      ...findings,
      ...reports.map(({ name, ok, detail }): Check => ({ name, status: ok ? "ok" : "note", detail })),
    );
  }
  return checks;
}

/** Null too when there is no journal yet, or none that can be read. */
async function trustedDigest(stateFolder: string, root: string): Promise<string | null> {
  try {
    const { peekState } = await import("../../engine/services/journal/database.ts");
    const { projects } = peekState(path.join(stateFolder, "journal.db"));
    return Object.values(projects).find((project) => project.root === root)?.trustedConfig ?? null;
  } catch {
    return null;
  }
}

async function tryOut(
  backend: Backend,
  { sandbox }: Settings,
  root: string,
  env: Environment,
): Promise<Diagnostic[]> {
  const { cpus, memoryBytes, processes, diskBytes } = sandbox;
  const name = pullableName(env.PITWALL_IMAGE || sandbox.image, root);
  const image: ImageSource =
    name === null ? { kind: "bundled", name: "base", args: {} } : { kind: "named", name };
  const bare = { workspace: "doctor", cache: null, services: [], env: {} };
  const spec = { ...bare, image, cpus, memoryBytes, processes, diskBytes };
  const findings = (await backend.examine?.(spec)) ?? [];
  // A bundled image has all that it needs, and a cluster's own trial has tried the image.
  if (name === null || BACKENDS[backend.name]?.images !== "builds") return findings;
  return [...findings, await tryImage(backend, spec, name)];
}

async function tryImage(backend: Backend, spec: SandboxSpec, image: string): Promise<Diagnostic> {
  const { openSandbox } = await import("../../sandbox/open.ts");
  const signal = AbortSignal.timeout(IMAGE_TIMEOUT_MS);
  try {
    await (await openSandbox(backend, spec, { onProgress: () => undefined, signal })).stop();
    return { name: "image", status: "ok", detail: `${image} starts, and has bash and git` };
  } catch (error) {
    return signal.aborted
      ? { name: "image", status: "note", detail: `not tried, since it is slow to get: docker pull ${image}` }
      : { name: "image", status: "problem", detail: messageOf(error) };
  } finally {
    await backend.removeWorkspace(spec.workspace);
  }
}

/** The server's own `pitwall doctor`, as a task started from here would find things. */
export async function diagnoseServer(
  cwd: string,
  env: Environment,
  options: DoctorOptions = {},
): Promise<Check[]> {
  const server = new Server(env, cwd);
  const { PITWALL_SANDBOX: backend } = forwardedEnv(env);
  const choice = backend ? `export PITWALL_SANDBOX=${quote(backend)}; ` : "";
  const flags = (["provider", "model"] as const).flatMap((flag) =>
    options[flag] ? `--${flag}=${options[flag]}` : [],
  );
  async function ask(...more: string[]): Promise<Check[]> {
    const ran = await server.run(choice + server.pitwall(["doctor", "--json", ...flags, ...more]));
    try {
      // Whatever the shell's start-up files print comes first.
      const printed = ran.output.toString();
      const { checks } = Report.parse(JSON.parse(printed.slice(printed.indexOf('{\n  "ok"'))));
      return [{ name: "server", status: "ok", detail: `${server.name}, which the rest is about` }, ...checks];
    } catch {
      return [{ name: "server", status: "problem", detail: messageOf(server.failure(ran)) }];
    }
  }
  const chosen = PROVIDER_NAMES.filter((name) => name === options.provider).concat(chosenProviders(env));
  const hasKeyHere = ({ name, provider }: Check): boolean =>
    (name === "key" || provider !== undefined) && sendsKey(env, provider ?? DEFAULT_PROVIDER, chosen);

  const checks = await ask();
  // A key goes to the server's engine alone, and never onto a command line.
  if (options.live && checks.length > 1 && !checks.some(hasKeyHere)) return ask("--live");
  const detail = "set here, and sent with each connection";
  const untried: Check = {
    name: "live",
    status: "problem",
    detail: "not tried, since the key is on this machine. Try it from here: pitwall --host= doctor --live",
  };
  return [
    ...checks.map((check): Check => (hasKeyHere(check) ? { name: check.name, status: "ok", detail } : check)),
    ...(options.live && checks.length > 1 ? [untried] : []),
  ];
}
