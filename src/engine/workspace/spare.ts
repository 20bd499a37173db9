import { randomUUID } from "node:crypto";
import type { Backend } from "../../sandbox/backend.ts";
import { openSandbox } from "../../sandbox/open.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import { prepareCache } from "./package-cache.ts";
import type { Provisions } from "./provisions.ts";

type Spec = Provisions["spec"];

interface Warm {
  backend: Backend;
  spec: Spec;
  workspace: string;
  /** Null when it failed to start or has died. */
  sandbox: Promise<Sandbox | null>;
}

/** One sandbox, started ahead on an empty workspace, for the next task that needs the same kind. */
export class Spare {
  #warm: Warm | undefined;
  #closed = false;

  get workspace(): string | undefined {
    return this.#warm?.workspace;
  }

  async take(backend: Backend, spec: Spec): Promise<{ workspace: string; sandbox: Sandbox } | null> {
    const warm = this.#warm;
    if (!warm || !fits(warm, backend, spec)) return null;
    this.#warm = undefined;
    const sandbox = await warm.sandbox;
    if (!sandbox) await dispose(warm);
    return sandbox && { workspace: warm.workspace, sandbox };
  }

  /** A database for nobody would cost more than it saves, so a kind with services gets no spare. */
  prepare(backend: Backend, spec: Spec): void {
    if (this.#closed || spec.services.length > 0 || (this.#warm && fits(this.#warm, backend, spec))) return;
    if (this.#warm) void dispose(this.#warm);
    const workspace = randomUUID();
    const sandbox = openSandbox(backend, { ...spec, workspace }, { onProgress: () => undefined }).catch(
      () => null,
    );
    const warm = (this.#warm = { backend, spec, workspace, sandbox });
    void sandbox.then((started) => started?.closed).then(() => (warm.sandbox = Promise.resolve(null)));
    this.updateCache();
  }

  /** Copies the shared cache now, so that the task which takes the sandbox does not wait for that. */
  updateCache(): void {
    const warm = this.#warm;
    void warm?.sandbox
      .then(async (sandbox) => {
        if (sandbox && this.#warm === warm)
          await prepareCache(sandbox.control, warm.backend, warm.spec, "unused");
      })
      .catch(() => undefined);
  }

  /** Lets go of the cache that it has mounted. The next task prepares another. */
  async drop(): Promise<void> {
    const warm = this.#warm;
    this.#warm = undefined;
    if (warm) await dispose(warm);
  }

  close(): Promise<void> {
    this.#closed = true;
    return this.drop();
  }
}

function fits(warm: Warm, backend: Backend, spec: Spec): boolean {
  return warm.backend === backend && JSON.stringify(warm.spec) === JSON.stringify(spec);
}

async function dispose({ backend, workspace, sandbox }: Warm): Promise<void> {
  await sandbox;
  // `pitwall gc` finds what this cannot remove now.
  await backend.removeWorkspace(workspace).catch(() => undefined);
}
