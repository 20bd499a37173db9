import { randomUUID } from "node:crypto";
import type { Task } from "../../protocol/state.ts";
import { type Backend, CACHE_PATH, SHARED_CACHE_PATH } from "../../sandbox/backend.ts";
import { openSandbox } from "../../sandbox/open.ts";
import { type Control, SandboxError } from "../../sandbox/sandbox.ts";
import { unlessAborted } from "../../sandbox/unless-aborted.ts";
import { ReadWriteLock } from "../base/locks.ts";
import { LINK_CACHES } from "../services/environment/variables.ts";
import type { Spec } from "./sandbox-inputs.ts";
import { TEMPLATE_PREFIX } from "./template.ts";

// Each workspace has a private package cache, which begins as a copy of its project's shared one. The shared one
// is read-only everywhere but in a sandbox that does nothing except replace it. All copying is done inside
// sandboxes, so it is the same for folders, volumes and claims, and no link is followed on the host.

const COPY_TIMEOUT_MS = 30 * 60_000;
/** A full cluster may have no room for one more pod until this very task ends. */
const START_TIMEOUT_MS = 2 * 60_000;

/** Says which version of the shared cache a private one began as. Written last, so half a copy has none. */
export const VERSION_FILE = `${CACHE_PATH}/.pitwall-version`;
const CURRENT = `${SHARED_CACHE_PATH}/current`;
const NEXT = `${SHARED_CACHE_PATH}/next`;
const OLD = `${SHARED_CACHE_PATH}/old`;

const HELPERS = `
  shopt -s dotglob nullglob
  wipe() { (($# == 0)) || rm -rf "$@" 2>/dev/null || { chmod -R u+rwX "$@"; rm -rf "$@"; }; }
  copy() { set -- "$2" "$1"/*; (($# == 1)) || cp -a --reflink=auto "\${@:2}" "$1"; }`;

/** With nothing to copy, it starts no process. A copy that fails leaves an empty cache. */
const BEGIN = `${HELPERS}
  wanted= held=
  [[ -f ${CURRENT}/version ]] && read -r wanted < ${CURRENT}/version
  [[ -f ${VERSION_FILE} ]] && read -r held < ${VERSION_FILE}
  if [[ ! -f ${VERSION_FILE} || ($2 == unused && $held != "$wanted") ]]; then
    wipe ${CACHE_PATH}/*
    copy ${CURRENT}/files ${CACHE_PATH} || wipe ${CACHE_PATH}/*
    echo "$wanted" > ${VERSION_FILE}
  fi`;

/** By name, since package managers touch their indexes on every run, and npm leaves a log. */
const HAS_NEW_FILES = `
  list() { cd "$1" && find . -path ./npm/_logs -prune -o -type f ! -name .pitwall-version -print | sort; }
  [[ $(comm -23 <(list "${CACHE_PATH}/$1") <(list "${CURRENT}/files/$1") | head -n 1) ]]`;

const STAGE = `${HELPERS}
  wipe ${NEXT} ${OLD}
  mkdir -p ${NEXT}/files && copy ${CACHE_PATH} ${NEXT}/files && rm -rf ${NEXT}/files/{.pitwall-version,npm/_logs} &&
    echo "$1" > ${NEXT}/version || { wipe ${NEXT}; exit 1; }`;

const SWAP = `${HELPERS}
  { [[ ! -e ${CURRENT} ]] || mv ${CURRENT} ${OLD}; } && mv ${NEXT} ${CURRENT} && wipe ${OLD}`;

/**
 * Without a sandbox there is no copy, and commands write to the named cache, so that is never the shared one.
 * A stranger's code begins with one that nothing fills, since the shared one may hold private packages.
 * It may also hold builds of later commits, so each eval has its own.
 */
export function cacheName(
  { project, withoutSecrets, eval: part }: Task,
  backend: Backend,
  purpose: "agent" | "check",
): string {
  if (backend.name === "none") return `${project}-unsandboxed-${purpose}`;
  if (part) return `${project}-eval-${part.run.slice(0, 8)}`;
  return `${project}-${withoutSecrets ? "empty" : "shared"}`;
}

/**
 * Once for each sandbox, before any command. The private cache of an `unused` workspace, in which nothing has run,
 * is brought up to date. Any other is only made if it is missing.
 */
export async function prepareCache(
  control: Control,
  backend: Backend,
  { cache }: Spec,
  workspace: "unused" | "used",
  signal?: AbortSignal,
): Promise<void> {
  if (cache === null) return;
  const script = backend.sharesCaches ? `${BEGIN}\n${LINK_CACHES}` : LINK_CACHES;
  const options = { args: [backend.cachePath(cache), workspace], timeoutMs: COPY_TIMEOUT_MS, signal };
  const prepared = lockOf(cache).read(() => control.run(script, options));
  await unlessAborted(prepared, signal);
}

/** Whether a folder of a sandbox's private cache holds a file that the shared one lacks. */
export async function hasNewFiles(control: Control, backend: Backend, folder: string): Promise<boolean> {
  return (
    backend.sharesCaches === true && (await control.run(HAS_NEW_FILES, { args: [folder] })).exitCode === 0
  );
}

/** Replaces the shared cache with a copy of this workspace's. The caller vouches for all that has run there. */
export async function shareCache(
  backend: Backend,
  spec: Spec,
  from: string,
  signal: AbortSignal,
): Promise<void> {
  if (spec.cache === null) return;
  // Named like a template, so that one left by a crash is known to hold no work.
  const workspace = `${TEMPLATE_PREFIX}${randomUUID()}`;
  try {
    const filler = { ...spec, workspace, fillsCacheFrom: from, disposable: true, services: [], env: {} };
    const inTime = AbortSignal.any([signal, AbortSignal.timeout(START_TIMEOUT_MS)]);
    const { control } = await openSandbox(backend, filler, { onProgress: () => undefined, signal: inTime });
    const replaced = lockOf(spec.cache).write(async () => {
      // In two steps: a copy that is cut off from the engine may go on after the agent has started.
      for (const script of [STAGE, SWAP]) {
        const options = { args: [randomUUID()], timeoutMs: COPY_TIMEOUT_MS, signal };
        const { exitCode, stderr } = await control.run(script, options);
        if (exitCode !== 0) throw new SandboxError(stderr);
      }
    });
    await unlessAborted(replaced, signal);
  } finally {
    await backend.removeWorkspace(workspace);
  }
}

/** By cache. A copy that spanned a replacement would hold half of some package. */
const locks = new Map<string, ReadWriteLock>();

function lockOf(cache: string): ReadWriteLock {
  const lock = locks.get(cache) ?? new ReadWriteLock();
  locks.set(cache, lock);
  return lock;
}
