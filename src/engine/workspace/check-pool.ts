import { CACHE_PATH, SHARED_CACHE_PATH } from "../../sandbox/backend.ts";
import type { Control } from "../../sandbox/sandbox.ts";
import { unlessAborted } from "../../sandbox/unless-aborted.ts";
import {
  type Footprint,
  isMovable,
  ownScripts,
  PYTHON_MANIFEST,
} from "../services/environment/plain-install.ts";
import { GIT_HEAD, type ListReads, pathsIn, watchReads } from "./file-reads.ts";
import { connectNetwork, wantedNewHost } from "./network.ts";
import { prepareCache } from "./package-cache.ts";
import type { CheckInputs } from "./sandbox-inputs.ts";
import {
  begin,
  cloneAndSetUp,
  copyOf,
  dispose,
  hasRoomFor,
  mayPrewarm,
  moveTo,
  type Pending,
  type Target,
  type WarmSandbox,
} from "./spare.ts";
import type { TaskHandle } from "./task-handle.ts";
import {
  hasSameInputs,
  type SetupKey,
  setupKeyOf,
  Template,
  TEMPLATE_PREFIX,
  watchHome,
} from "./template.ts";

// A project's prepared copies for checks. The install runs once, on a task's starting commit, with a check's own
// variables and in a sandbox where nothing else has run. Which files it opens says which commits it serves: names
// alone would miss a requirements file that another includes, or a schema that a dependency generates code from.

/** A verdict often takes two runs, one straight after the other. */
const SPARES = 2;
/** Packages that no lock file pins move on. */
const KEPT_MS = 24 * 3_600_000;
/** An install that failed, or serves no other commit, is not tried after every check. */
const RETRY_MS = 3_600_000;
/** No install reads this much of a project, and inotify would lose count. */
const MOST_READ = 4000;

/** Prints something if a local folder was installed as a copy. Hard links, clones and cached builds show as no read. */
const FIND_LOCAL_COPIES = `{
  find . ~ -name .git -prune -o -path '*/node_modules/.pnpm/*' -prune -name '*file+*' -print \\
    -o -name direct_url.json -exec grep -lE '"dir_info": *[{]("editable": *false)?[}]' {} +
  find . -name .git -prune -o -name node_modules -prune -o -type f \\( -name '*-lock.*' -o -name '*.lock' \\) \\
    -exec grep -hE 'type: directory|@file:|"resolved": "file:' {} + | grep -vE '[.](tgz|tar)'
}`;
/** Prints something if the set-up has written to the image, as root can. */
const FIND_OUTSIDE = `
  for folder in "$PWD" ~ ${CACHE_PATH} ${SHARED_CACHE_PATH} /tmp /var/tmp /run /proc /sys /dev; do
    set -- "$@" -path "$folder" -o
  done
  find / -xdev \\( "$@" -name __pycache__ \\) -prune -o -type f -newer ${GIT_HEAD} -print 2> /dev/null`;
const SEARCH_TIMEOUT_MS = 10 * 60_000;

/** One run of the install. */
interface Install {
  key: SetupKey;
  /** When another run may take its place. */
  expires: number;
  /** Resolves when the run has been looked at. */
  done: Promise<unknown>;
  /** Missing until then, and for good if the install serves no other commit. */
  footprint?: Footprint;
  /** Missing where the workspace cannot be copied. Each spare then runs the install for itself. */
  template?: Template;
}

/** A sandbox for one check: set up, and on the commit under test. */
export interface PreparedCopy extends WarmSandbox {
  /** Starts on another copy. That would slow the check's start, so call it as its command begins. */
  replace(): void;
  /** Removes it in the background. */
  release(): void;
}

export class CheckPool {
  closed = false;
  #install: Install | undefined;
  /** The oldest comes first. */
  #spares: Pending[] = [];
  /** Those that a check has taken, or that are being removed. */
  readonly #others = new Set<string>();
  #removals: Promise<unknown> = Promise.resolve();

  /** The workspaces that wait for a check. */
  get workspaces(): string[] {
    return [this.#install?.template ?? [], this.#spares].flat().map(({ workspace }) => workspace);
  }

  holds(workspace: string): boolean {
    return this.#others.has(workspace) || this.workspaces.includes(workspace);
  }

  /** Starts on an install at the task's starting commit, unless one serves that. The set-up must be a plain install. */
  async prepare(handle: TaskHandle, inputs: CheckInputs): Promise<void> {
    const { store, clock, workspace } = handle;
    const { backend, spec, tools } = inputs;
    if (tools === null || !mayPrewarm(backend, spec)) return;
    const [key, old] = [setupKeyOf(handle, backend, inputs), this.#install];
    if (old && (await this.#serves(handle, old, key))) return;
    const { builds } = await ownScripts(store, key.commit, ["package.json", "setup.py", "pyproject.toml"]);
    if (builds || !(await isMovable(store, key.commit)) || !(await workspace.hasRoomForExtraSandbox()))
      return;
    if (this.closed || this.#install !== old) return;

    void this.drop();
    const install: Install = { key, expires: Infinity, done: Promise.resolve() };
    const first = begin(backend, (target) => runInstall(handle, inputs, install, target), TEMPLATE_PREFIX);
    [this.#install, this.#spares] = [install, [first]];
    install.done = first.ready.then(() => {
      if (this.#install !== install) return;
      install.expires = clock.now() + (install.footprint ? KEPT_MS : RETRY_MS);
      if (install.footprint) this.#refill(handle, inputs, install);
      else this.#clear();
    });
  }

  /** Null when the check must run its own set-up. A copy that is still being made is waited for. */
  async take(
    handle: TaskHandle,
    inputs: CheckInputs,
    commit: string,
    signal: AbortSignal,
  ): Promise<PreparedCopy | null> {
    const install = this.#install;
    if (!install) return null;
    const wanted = { ...setupKeyOf(handle, inputs.backend, inputs), commit };
    if (!install.footprint && (await this.#serves(handle, install, wanted)))
      await unlessAborted(install.done, signal);
    if (!install.footprint || !(await this.#serves(handle, install, wanted))) return null;
    await unlessAborted(install.done, signal);
    if (this.#install !== install) return null;

    const spare = this.#spares.shift() ?? this.#begin(handle, inputs, install);
    this.#others.add(spare.workspace);
    try {
      const warm = await unlessAborted(spare.ready, signal);
      if (!warm) throw new Error("The workspace is not set up.");
      await moveTo(handle, warm, install.key.commit, commit);
      const replace = (): void => this.#refill(handle, inputs, install);
      return { ...warm, replace, release: () => this.#remove(spare) };
    } catch {
      this.#remove(spare);
      signal.throwIfAborted();
      // What stopped this one, such as a restart of Docker, will have stopped the others.
      if (this.#install === install) void this.drop();
      return null;
    }
  }

  async drop(): Promise<void> {
    this.#clear();
    this.#install = undefined;
    await this.#removals;
  }

  async #serves({ store, clock }: TaskHandle, install: Install, wanted: SetupKey): Promise<boolean> {
    if (clock.now() > install.expires) return false;
    // Its commit may have gone with its task.
    return hasSameInputs(store, install.key, wanted, install.footprint).catch(() => false);
  }

  #refill(handle: TaskHandle, inputs: CheckInputs, install: Install): void {
    while (this.#install === install && this.#spares.length < (install.template ? SPARES : 1))
      this.#spares.push(this.#begin(handle, inputs, install));
  }

  #begin(handle: TaskHandle, inputs: CheckInputs, { key, template }: Install): Pending {
    const { backend, spec, network } = inputs;
    const earlier = this.#spares.at(-1)?.ready;
    const make = async (target: Target): Promise<WarmSandbox | null> => {
      // One at a time, so that the next is ready sooner.
      if (earlier) await unlessAborted(earlier, target.signal);
      if (!template) return cloneAndSetUp(handle, key.commit, inputs, target);
      const warm = await copyOf(template, spec, target);
      await prepareCache(warm.sandbox.control, backend, spec, "used", target.signal);
      if (network) await connectNetwork(handle, warm.sandbox, network, "project");
      return warm;
    };
    return begin(backend, make, TEMPLATE_PREFIX);
  }

  #clear(): void {
    const [install, spares] = [this.#install, this.#spares.splice(0)];
    for (const spare of spares) this.#remove(spare);
    // An install that is under way may yet make its template.
    const removed = Promise.all(spares.map(({ ready }) => ready)).then(() => install?.template?.remove());
    this.#removals = Promise.allSettled([this.#removals, removed]).then(() => undefined);
  }

  #remove(spare: Pending): void {
    this.#others.add(spare.workspace);
    const removed = dispose(spare).finally(() => this.#others.delete(spare.workspace));
    this.#removals = Promise.allSettled([this.#removals, removed]).then(() => undefined);
  }
}

/** Fills in what `install` is good for. Its sandbox becomes the first spare. */
async function runInstall(
  handle: TaskHandle,
  inputs: CheckInputs,
  install: Install,
  target: Target,
): Promise<WarmSandbox | null> {
  const { key } = install;
  const { store, setup } = handle;
  const tracked = await store.list(["ls-tree", "-r", "-z", "--name-only", key.commit]);
  const watches: { reads?: ListReads | null; home?: () => Promise<boolean> } = {};
  const warm = await cloneAndSetUp(handle, key.commit, inputs, target, async (control) => {
    watches.home = await watchHome(control);
    watches.reads = await watchReads(control, [GIT_HEAD, ...tracked]);
  });
  const reads = warm && (await watches.reads?.());
  if (!reads?.isWhole || !warm || setup === null) return null;
  const read = reads.files;
  // An install that was refused a host may have gone on without something.
  if (read.length > MOST_READ || wantedNewHost(warm.sandbox)) return null;

  const { control } = warm.sandbox;
  const { builds, installsHooks } = await ownScripts(store, key.commit, read);
  // Installing hooks runs git too, which must not hide a Python package that takes its version from the tags.
  const isOnlyForHooks = installsHooks && !read.some((file) => PYTHON_MANIFEST.test(file));
  const usesHistory = read.includes(GIT_HEAD) && !isOnlyForHooks;
  if (builds || usesHistory || (await finds(control, FIND_LOCAL_COPIES))) return null;
  if (!(await hasRoomFor(warm.sandbox, SPARES + 2))) return null;
  const others = await control.run("git update-index -q --refresh; git ls-files -z --others --directory");
  if (others.exitCode !== 0) return null;

  const { copyWorkspace } = key.backend;
  if (copyWorkspace && (await watches.home?.()) && !(await finds(control, FIND_OUTSIDE))) {
    const template = new Template(key, copyWorkspace, { ...warm, control, setup, spec: inputs.spec });
    install.template = template;
    await unlessAborted(template.ready, target.signal);
  }
  install.footprint = { read, made: pathsIn(others.stdout).map((name) => name.replace(/\/$/, "")) };
  return warm;
}

async function finds(control: Control, script: string): Promise<boolean> {
  return (await control.run(`${script} | head -n 1`, { timeoutMs: SEARCH_TIMEOUT_MS })).stdout.length > 0;
}
