import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { stripVTControlCharacters } from "node:util";
import { afterEach, expect, onTestFinished } from "vitest";
import type { Backend, Host } from "../../src/sandbox/backend.ts";
import { connectToDocker } from "../../src/sandbox/backends/docker/client.ts";
import { assignments, labelsOf } from "../../src/sandbox/backends/docker/storage.ts";
import { chooseBackend } from "../../src/sandbox/registry.ts";
import { openSandbox } from "../../src/sandbox/open.ts";
import type { Sandbox } from "../../src/sandbox/sandbox.ts";
import type { SandboxSpec } from "../../src/sandbox/backend.ts";
import { availableBackends, hostAt, onCluster, onRemoteDocker } from "./available.ts";
import { specFor } from "./spec.ts";

export interface Variant {
  title: string;
  name: string;
  dockerWorkspaces: Host["dockerWorkspaces"];
}

export const available = await availableBackends();

export const isolating = (
  [
    { title: "bubblewrap", name: "bubblewrap", dockerWorkspaces: "auto" },
    ...(onRemoteDocker
      ? ([{ title: "Docker over SSH", name: "docker", dockerWorkspaces: "auto" }] as const)
      : ([
          { title: "Docker with a host folder", name: "docker", dockerWorkspaces: "folder" },
          { title: "Docker with a volume", name: "docker", dockerWorkspaces: "volume" },
        ] as const)),
    { title: "Kubernetes", name: "kubernetes", dockerWorkspaces: "auto" },
  ] as const
).filter(({ name }) => available.includes(name));

const none: Variant = { title: "none", name: "none", dockerWorkspaces: "auto" };
export const variants: Variant[] = onCluster || onRemoteDocker ? isolating : [...isolating, none];

/** For what does not depend on where the workspace is kept. */
export const onePerBackend = variants.filter(({ dockerWorkspaces }) => dockerWorkspaces !== "volume");

/** Longer than any test may take. */
export const NEVER_MS = 3_600_000;

export const eventually = <T>(read: () => T) => expect.poll(read, { timeout: 60_000 });

/** A folder with a space in its name, removed after the test. */
export function temporaryFolder() {
  const folder = realpathSync(mkdtempSync(path.join(tmpdir(), "pitwall test-")));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

const engines: { host: Host; backend: Backend }[] = [];
afterEach(async () => {
  for (const { host, backend } of engines.splice(0)) {
    for (const workspace of await backend.listWorkspaces()) await backend.removeWorkspace(workspace);
    if (backend.name === "docker") await removeCacheVolumes(host);
  }
});

async function removeCacheVolumes(host: Host) {
  const docker = await dockerClient();
  const { Volumes } = await docker.listVolumes({ filters: { label: assignments(labelsOf(host)) } });
  for (const { Name } of Volumes ?? []) await docker.getVolume(Name).remove();
}

/** An engine's view of one backend. Its sandboxes and workspaces go when the test ends. */
export async function engineOn({ name, dockerWorkspaces }: Omit<Variant, "title">, env: Host["env"] = {}) {
  const host = hostAt(temporaryFolder(), { dockerWorkspaces });
  Object.assign(host.env, env);
  const backend = await chooseBackend(name, host);
  engines.push({ host, backend });
  const progress: string[] = [];
  const networkIsOpen: boolean[] = [];
  const options = {
    onProgress: (line) => progress.push(line),
    onNetwork: (open) => networkIsOpen.push(open),
  };
  const open = async (overrides: Partial<SandboxSpec> = {}) => {
    const spec = specFor(overrides);
    return withShortcuts(await openSandbox(backend, spec, options));
  };
  return { host, backend, progress, networkIsOpen, open };
}

export const sandboxOn = async (variant: Variant) => (await engineOn(variant)).open();

function withShortcuts(sandbox: Sandbox) {
  const run = (command: string, timeoutMs = NEVER_MS) => sandbox.shell.run(command, { timeoutMs });
  const shown = () => stripVTControlCharacters(sandbox.screen.tail({ cols: 120, rows: 300 }).join("\n"));
  return {
    ...sandbox,
    run,
    shown,
    output: async (command: string) => (await run(command)).output,
    /** Starts a command, and aborts it once it has printed a line that says "ready". */
    async interrupt(command: string) {
      const abort = new AbortController();
      const result = sandbox.shell.run(command, { timeoutMs: NEVER_MS, signal: abort.signal });
      await eventually(shown).toMatch(/^ready$/m);
      abort.abort();
      return result;
    },
    /** How many processes have this text in their command line. */
    async count(text: string) {
      const { stdout } = await sandbox.control.run("ps -Ao args=");
      return stdout.toString().split(text).length - 1;
    },
  };
}

/** A `sleep` that no other test runs. */
export const uniqueSleep = () => `sleep ${9000 + Math.random()}`;

export async function dockerEngine() {
  const engine = await connectToDocker(hostAt(tmpdir()));
  if ("fix" in engine) throw new Error(engine.detail);
  return engine;
}

export const dockerClient = async () => (await dockerEngine()).docker;
