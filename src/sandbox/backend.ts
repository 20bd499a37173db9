import type { Duplex } from "node:stream";
import type { TerminalSize } from "./sandbox.ts";
import type { Limit, SandboxSpec, Service } from "./spec.ts";

export type BackendName = "docker" | "bubblewrap" | "none";

/** The machine as the client that started the task sees it. */
export interface Host {
  /** The engine's own folder for workspaces and scratch. Its path identifies the engine in labels. */
  folder: string;
  /** The client's PATH, HOME, DOCKER_* and PITWALL_BASE_IMAGE. The engine's own environment is never read. */
  env: Record<string, string>;
  /** Where Docker keeps a workspace. `auto` takes a folder when Docker runs on this machine's own kernel. */
  dockerWorkspaces: "auto" | "folder" | "volume";
  /** An address or a context's name, which outranks Docker's variables. */
  dockerHost?: string;
}

export interface StartOptions {
  onProgress: (line: string) => void;
  signal?: AbortSignal;
}

/** Which quotas a backend holds on this machine, for this user, and by what means. */
export type Limits = Record<"cpus" | Limit, { enforced: boolean; how: string }>;

/** The shared caches in one kind of storage, by name. */
export interface Caches {
  list(): Promise<string[]>;
  /** In bytes. Null when the storage does not say. */
  measure(cache: string): Promise<number | null>;
  remove(cache: string): Promise<void>;
}

export interface Backend {
  name: BackendName;
  limits: Limits;
  /** How many sandboxes with this much memory fit into Docker's server or virtual machine. Without one, Infinity. */
  capacity(memoryBytes: number): number;
  /** Where a sandbox sees this cache. */
  cachePath(cache: string): string;
  /** Those that it keeps elsewhere than in the host's folder. */
  caches?: Caches;
  /** This engine's workspaces, whether a sandbox runs on them or not. */
  listWorkspaces(): Promise<string[]>;
  /** Stops any older sandbox on the same workspace first. */
  start(spec: SandboxSpec, options: StartOptions): Promise<Enclosure>;
  removeWorkspace(workspace: string): Promise<void>;
  /** Ends the sandboxes that a killed engine with the same folder left running, and keeps their workspaces. */
  stopLeftovers(): Promise<void>;
}

/**
 * All that a backend provides: processes that run BOOTSTRAP in the workspace, one on a terminal and the rest
 * on pipes. Everything else is sent to them from above, so it is the same on every backend.
 */
export interface Enclosure {
  terminal: Terminal;
  /** For the control and side channels. */
  pipes: [Duplex, Duplex];
  /** For reading the use of quotas. */
  gauge: Duplex;
  /** For the tunnel, in the sandbox's network and with Perl. Rejects with a SandboxError if there is none. */
  relay(): Promise<Duplex>;
  /** The ports of its services that the tunnel has to carry across. */
  forwards: Service["ports"];
  /** A writable folder for pitwall's own files, as a path inside. */
  scratch: string;
  /** Resolves once every process inside has ended. */
  closed: Promise<void>;
  /** Safe to call twice. */
  stop(): Promise<void>;
}

export interface Terminal {
  stream: Duplex;
  resize(size: TerminalSize): Promise<void>;
}

const RUN_FIRST_LINE = 'IFS= read -r line && eval "$line"';

/** Runs the first line that it is sent. */
export const BOOTSTRAP = ["bash", "--norc", "-c", RUN_FIRST_LINE];

/**
 * Has the kernel end the agent's processes before pitwall's when memory runs out. A higher score would
 * cost the shell its life even when one of pitwall's own scripts had taken the memory.
 */
const YIELD_MEMORY = "echo 200 2>/dev/null >/proc/self/oom_score_adj";

export const TERMINAL_BOOTSTRAP = ["bash", "--norc", "-c", `${YIELD_MEMORY}; ${RUN_FIRST_LINE}`];

/** Keeps an enclosure alive as its first process, until the engine lets go of its input or dies. */
export const WAIT_FOR_ENGINE = "while read -r _; do :; done";

export const HOME_PATH = "/home/agent";
export const SCRATCH_PATH = "/run/pitwall";

/** The terminal's size while nobody is attached. */
export const RESTING_SIZE: TerminalSize = { cols: 120, rows: 30 };

/** A backend that cannot be used on this machine. */
export interface Unusable {
  detail: string;
  fix: string;
}

export type Probe = { backend: Backend; detail: string } | Unusable;
