import type { Duplex } from "node:stream";
import type { TerminalSize } from "./sandbox.ts";
import type { Limit, SandboxSpec, Service } from "./spec.ts";

/** The machine as the client that started the task sees it. */
export interface Host {
  /** The engine's own folder for workspaces and scratch. Its path identifies the engine in labels. */
  folder: string;
  /** The client's PATH, HOME, DOCKER_*, KUBECONFIG and the like. The engine's own environment is never read. */
  env: Record<string, string>;
  /** Where Docker keeps a workspace. `auto` takes a folder when Docker runs on this machine's own kernel. */
  dockerWorkspaces: "auto" | "folder" | "volume";
  /** An address or a context's name, which outranks Docker's variables. */
  dockerHost?: string;
  /** `sandbox.kubernetes` of the config. */
  kubernetes?: Record<string, unknown>;
}

export interface StartOptions {
  onProgress: (line: string) => void;
  signal?: AbortSignal;
  /** Why the sandbox does not start or cannot be reached, or (null) that this is over. `crowded`: for lack of room. */
  onHeld?: (reason: string | null, kind?: "crowded") => void;
  /** The sandbox has ended unasked, and the backend knows why. */
  onLost?: (reason: string) => void;
  /** From a backend that cannot close the network by itself: whether the sandbox has a way round the proxy. */
  onNetwork?: (open: boolean) => void;
}

/** A line of `pitwall doctor`. */
export interface Finding {
  name: string;
  /** Only a `problem` keeps a task from running. */
  status: "ok" | "note" | "problem";
  detail: string;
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
  name: string;
  limits: Limits;
  /** Workspaces are on another machine, and can be lost with it. */
  remote?: boolean;
  /** Even an idle sandbox takes room that others queue for, so none is started ahead. */
  reservesRoom?: boolean;
  /** Variables for `Host.env` that lead to this same place again, whatever the person's defaults become. */
  pins?: Host["env"];
  /** How many sandboxes with this much memory fit into Docker's server or virtual machine. Without one, Infinity. */
  capacity(memoryBytes: number): number;
  /** Where a sandbox that names this cache writes its packages. */
  cachePath(cache: string): string;
  /** Its sandboxes see the shared cache at SHARED_CACHE_PATH. */
  sharesCaches?: boolean;
  /** Those that it keeps elsewhere than in the host's folder. */
  caches?: Caches;
  /** This engine's workspaces, whether a sandbox runs on them or not. */
  listWorkspaces(): Promise<string[]>;
  /** Stops any older sandbox on the same workspace first. */
  start(spec: SandboxSpec, options: StartOptions): Promise<Enclosure>;
  /** With its private cache. */
  removeWorkspace(workspace: string): Promise<void>;
  /**
   * Where that is cheap, and both get the same path inside. `to` is new, and appears whole, with a copy of the
   * private cache, or not at all.
   */
  copyWorkspace?: (from: string, to: string, signal: AbortSignal) => Promise<void>;
  /** Ends the sandboxes that a killed engine with the same folder left running, and keeps their workspaces. */
  stopLeftovers(): Promise<void>;
  /** Looks deeper than the probe, and may start a sandbox like this one to do so. */
  examine?(spec: SandboxSpec): Promise<Finding[]>;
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
  /** The relay has a container of its own, whose image may have to be built first. */
  relayIsApart?: boolean;
  /** The ports of its services that the tunnel has to carry across. */
  forwards: Service["ports"];
  /** A writable folder for pitwall's own files, as a path inside. */
  scratch: string;
  /** Where the streams outlive the connection that carries them: whether that was down in the last `ms`. */
  wasCutOff?(ms: number): boolean;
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
const YIELD_MEMORY =
  "{ read -r score </proc/self/oom_score_adj; echo $((score > 800 ? 1000 : score + 200)) >/proc/self/oom_score_adj; } 2>/dev/null";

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
