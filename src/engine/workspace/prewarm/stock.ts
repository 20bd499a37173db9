import { randomUUID } from "node:crypto";
import type { Backend } from "../../../sandbox/backend.ts";
import { unlessAborted } from "../../../sandbox/waiting.ts";
import { identityOf } from "../../services/git/checkout.ts";
import { moveClone } from "../../services/git/transfer.ts";
import type { TaskHandle } from "../task-handle.ts";
import { gatherProvisions, type Provisions } from "../provisions.ts";
import { growFrom, type Place, setUpAfresh, type SetUpWorkspace } from "./making.ts";
import { type Origin, originOf, serves } from "./same-set-up.ts";
import { Seed } from "./seed.ts";
import { AHEAD_BRANCH } from "./untaken.ts";

interface Prepared {
  origin: Origin;
  workspace: string;
  stop: AbortController;
  /** Null when the set-up or the copy has failed. */
  ready: Promise<SetUpWorkspace | null>;
}

/**
 * Where a project's set-up is slow, one more workspace is made ready before a task asks for it, and tasks that come
 * too soon for that get a copy of the seed. No agent has been in either.
 */
export class Stock {
  #prepared: Prepared | undefined;
  #seed: Seed | undefined;
  #closed = false;
  readonly #taken = new Set<string>();

  /** With those that a task has taken, and may still be waiting for. */
  holds(workspace: string): boolean {
    return [this.#prepared?.workspace, this.#seed?.workspace, ...this.#taken].includes(workspace);
  }

  /** Keeps a copy of this job's workspace, which has just been set up and waits for that. */
  async plant(handle: TaskHandle, backend: Backend, report: string, signal: AbortSignal): Promise<void> {
    const { copyWorkspace } = backend;
    const { workspaceName: workspace } = handle.execution;
    const provisions = await gatherProvisions(handle, backend, "agent");
    if (!copyWorkspace || workspace === null || !isWorthwhile(backend, provisions)) return;
    const [origin, old] = [originOf(handle, backend, provisions), this.#seed];
    if ((old && (await serves(old.origin, origin, handle))) || this.#closed || this.#seed !== old) return;

    void this.#dropSeed();
    const seed = (this.#seed = new Seed(origin, copyWorkspace, { handle, workspace, report, provisions }));
    const discard = async (): Promise<void> => {
      if (this.#seed === seed) await this.#dropSeed();
    };
    seed.planted.catch(discard);
    handle.sandboxes.live.progress(handle.task.id, "Keeping a copy of the set-up for the next tasks");
    await unlessAborted(seed.copied, signal).catch(discard);
    handle.sandboxes.live.progress(handle.task.id, null);
  }

  /** Makes one like this job's own, which has just been set up. */
  async prepare(handle: TaskHandle, backend: Backend): Promise<void> {
    const provisions = await gatherProvisions(handle, backend, "agent");
    if (!isWorthwhile(backend, provisions)) return;
    const wanted = originOf(handle, backend, provisions);
    const [held, seed] = [this.#prepared, this.#seed];
    if (held && (await serves(held.origin, wanted, handle))) return;
    const fromSeed = seed && (await serves(seed.origin, wanted, handle));
    if (this.#closed || this.#prepared !== held || this.#seed !== seed) return;

    void this.#dropPrepared();
    const prepared = (this.#prepared = fromSeed
      ? begin(seed.origin, (place) => growFrom(seed, provisions, place))
      : begin(wanted, (place) => setUpAfresh(handle, provisions, place)));
    const ready = await prepared.ready;
    await ready?.sandbox.closed;
    if (this.#prepared === prepared) await this.#dropPrepared();
  }

  /** One that is still being made is waited for, since a new one would be ready later. */
  async take(
    handle: TaskHandle,
    backend: Backend,
    provisions: Provisions,
    signal?: AbortSignal,
  ): Promise<SetUpWorkspace | null> {
    if (handle.execution.workspace !== "empty" || handle.execution.checkpoint !== null) return null;
    const prepared = await this.#claim(handle, originOf(handle, backend, provisions), provisions);
    if (!prepared) return null;
    this.#taken.add(prepared.workspace);
    try {
      handle.sandboxes.live.progress(handle.task.id, "Finishing the set-up that began ahead of this task");
      const ready = await unlessAborted(prepared.ready, signal);
      if (!ready) throw new Error("The workspace is not set up.");
      const { base, branch } = handle.task;
      const move = { from: prepared.origin.commit, head: base.commit, oldBranch: AHEAD_BRANCH, branch };
      await moveClone(ready.sandbox.control, handle.store, {
        ...move,
        identity: await identityOf(handle.repo),
      });
      return ready;
    } catch {
      await dispose(prepared);
      return null;
    } finally {
      this.#taken.delete(prepared.workspace);
    }
  }

  async drop(): Promise<void> {
    await Promise.all([this.#dropPrepared(), this.#dropSeed()]);
  }

  close(): Promise<void> {
    this.#closed = true;
    return this.drop();
  }

  async #claim(handle: TaskHandle, wanted: Origin, provisions: Provisions): Promise<Prepared | null> {
    const prepared = this.#prepared;
    if (prepared && (await serves(prepared.origin, wanted, handle)) && this.#prepared === prepared) {
      this.#prepared = undefined;
      return prepared;
    }
    const seed = this.#seed;
    if (!seed || !(await serves(seed.origin, wanted, handle))) return null;
    return begin(seed.origin, (place) => growFrom(seed, provisions, place));
  }

  async #dropPrepared(): Promise<void> {
    const prepared = this.#prepared;
    this.#prepared = undefined;
    if (prepared) await dispose(prepared);
  }

  async #dropSeed(): Promise<void> {
    const seed = this.#seed;
    this.#seed = undefined;
    await seed?.remove().catch(() => undefined);
  }
}

/** A database for nobody would cost more than it saves. */
function isWorthwhile(backend: Backend, { spec }: Provisions): boolean {
  return spec.services.length === 0 && !backend.reservesRoom;
}

function begin(origin: Origin, make: (place: Place) => Promise<SetUpWorkspace | null>): Prepared {
  const [workspace, stop] = [randomUUID(), new AbortController()];
  const ready = make({ backend: origin.backend, workspace, signal: stop.signal }).catch(() => null);
  return { origin, workspace, stop, ready };
}

async function dispose({ origin, workspace, stop, ready }: Prepared): Promise<void> {
  stop.abort();
  await ready;
  // `pitwall gc` finds what this cannot remove now.
  await origin.backend.removeWorkspace(workspace).catch(() => undefined);
}
