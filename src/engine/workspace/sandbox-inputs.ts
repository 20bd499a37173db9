import { createHash } from "node:crypto";
import type { Backend, ImageSource, SandboxSpec } from "../../sandbox/backend.ts";
import { hostNamesOf } from "../../sandbox/backends/services.ts";
import { BACKENDS } from "../../sandbox/registry.ts";
import { resolveImage } from "../services/environment/image.ts";
import { type IncludedFile, readIncludedFiles } from "../services/environment/included-files.ts";
import { cacheEnv, stackEnv } from "../services/environment/variables.ts";
import { credentialValuesOf } from "../services/model/access.ts";
import { discoverNetwork, type NetworkSettings } from "../services/network/settings.ts";
import { syncFingerprints } from "../services/secrets/secrets.ts";
import { settingsAt } from "../services/settings.ts";
import { cacheName } from "./package-cache.ts";
import type { TaskHandle } from "./task-handle.ts";

const NO_IMAGE: ImageSource = { kind: "bundled", name: "base", args: {} };

export type Spec = Omit<SandboxSpec, "workspace">;

/** What a sandbox gets from the person's machine. It holds secrets, so it is gathered anew each time and never stored. */
export interface SandboxInputs {
  spec: Spec;
  files: IncludedFile[];
  /** Null without a sandbox, where commands have the machine's own network. */
  network: NetworkSettings | null;
}

/** For a check, whose outcome and prepared copy also depend on the programs that its sandbox has. */
export interface CheckInputs extends SandboxInputs {
  backend: Backend;
  /** Null where the backend cannot tell. */
  tools: string | null;
}

/** Changes when any of the inputs does, or anything in `more`. */
export function digestOf(inputs: SandboxInputs & Partial<CheckInputs>, more: unknown[]): string {
  const { spec, files, network, backend, tools } = inputs;
  const hash = createHash("sha256");
  for (const { path, mode, content } of files)
    hash.update(`${path}\0${mode}\0${content.length}\0`).update(content);
  return hash.update(JSON.stringify([spec, network?.files, backend?.name, tools, ...more])).digest("hex");
}

export async function gatherCheckInputs(handle: TaskHandle): Promise<CheckInputs> {
  const backend = await handle.sandboxes.backend(handle.task.binding.sandbox);
  const inputs = await gatherInputs(handle, backend, "check");
  return { ...inputs, backend, tools: (await backend.toolsOf?.(inputs.spec)) ?? null };
}

export async function gatherInputs(
  handle: TaskHandle,
  backend: Backend,
  purpose: "agent" | "check",
): Promise<SandboxInputs> {
  const { secrets, task, project, store, environment } = handle;
  const { image, cpus, memoryBytes, processes, diskBytes, variables } = task.binding.sandbox;
  const runsImages = BACKENDS[backend.name]?.images !== undefined;
  const [files, source, services] = await Promise.all([
    readIncludedFiles(project.root),
    // Not from a subtask's own base, where the Dockerfile may be an agent's or a teammate's.
    runsImages ? resolveImage(image, store, handle.root.base.commit) : NO_IMAGE,
    runsImages && !handle.kind.readOnly
      ? settingsAt(handle, project.root, environment).then((settings) => settings.services)
      : [],
  ]);
  const network = backend.name === "none" ? null : discoverNetwork(environment, hostNamesOf(services));
  const keys = keysOf(handle);
  const { withoutSecrets } = handle.root;
  const named = Object.entries(environment).filter(
    ([name, value]) =>
      !withoutSecrets && variables.includes(name) && !keys.some((key) => value.includes(key)),
  );

  await secrets.learnFromFiles(files);
  for (const secret of network?.secrets ?? []) secrets.learn("password", secret);
  await syncFingerprints(secrets, store, handle.root.id);

  const cache = cacheName(handle.root, backend, purpose);
  const isCheck = purpose === "check";
  const env = {
    ...stackEnv(),
    // Test runners that see a terminal would otherwise go into watch mode.
    ...(isCheck && { CI: "true" }),
    ...cacheEnv(backend.cachePath(cache)),
    ...network?.sandboxEnv,
    ...Object.fromEntries(named),
  };
  return {
    spec: {
      image: source,
      versions: task.binding.sandbox.versions,
      cpus,
      memoryBytes,
      processes,
      diskBytes,
      cache,
      services,
      env,
      disposable: isCheck,
    },
    files: withoutSecrets ? [] : files.map((file) => ({ ...file, content: withoutKeys(file.content, keys) })),
    network,
  };
}

/** A model's key or header never enters a sandbox or a tool server, even where a file or another variable has it too. */
export function keysOf({ keyring, task, environment }: TaskHandle): string[] {
  return credentialValuesOf(keyring, task.binding.model, environment);
}

export function withoutKeys(content: Buffer, keys: string[]): Buffer {
  const text = keys.reduce((rest, key) => rest.replaceAll(key, ""), content.toString("latin1"));
  return Buffer.from(text, "latin1");
}
