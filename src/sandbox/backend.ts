// The contract that a sandbox backend implements. `open.ts` builds a Sandbox on top of it.
import type { Duplex } from "node:stream";
import type { Sandbox, TerminalSize } from "./sandbox.ts";

const RUN_FIRST_LINE = 'IFS= read -r line && eval "$line"';

/** Runs the first line that it is sent. */
export const BOOTSTRAP = ["bash", "--norc", "-c", RUN_FIRST_LINE];

/**
 * Makes the OOM killer pick the agent's processes before pitwall's. With a higher score, it would kill the shell
 * even when one of pitwall's own scripts had used the memory.
 */
export const RAISE_OOM_SCORE =
  "{ read -r score </proc/self/oom_score_adj; echo $((score > 800 ? 1000 : score + 200)) >/proc/self/oom_score_adj; } 2>/dev/null";

export const TERMINAL_BOOTSTRAP = ["bash", "--norc", "-c", `${RAISE_OOM_SCORE}; ${RUN_FIRST_LINE}`];

/** A sandbox's first process: keeps it alive until the engine closes its input or dies. */
export const WAIT_FOR_ENGINE = "while read -r _; do :; done";

export const HOME_PATH = "/home/agent";
export const SCRATCH_PATH = "/run/pitwall";
export const SIGN_IN_PATH = "/run/sign-in";
/** Where the kept programs of hosted agents are, read-only, in a sandbox that mounts them. */
export const PROGRAMS_PATH = "/run/programs";
/** Under a sandbox's home. It has a file for each piped program, named after its mark. */
export const MARKS_FOLDER = ".pitwall/marks";

/** The terminal's size while nobody is attached. */
export const DETACHED_SIZE: TerminalSize = { cols: 120, rows: 30 };

/** Where the workspace's private cache is inside every sandbox that isolates. */
export const CACHE_PATH = "/cache";
export const SHARED_CACHE_PATH = "/shared-cache";

export const NEEDS_PULLABLE_IMAGE =
  "A cluster builds no images: set sandbox.image to one that it can pull, with bash, git and perl.\n" +
  "docs/kubernetes.md shows how to push one of pitwall's own.";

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
  /**
   * Why the sandbox is not starting or cannot be reached, or null once that is over. `crowded`: for lack of
   * capacity.
   */
  onWaiting?: (reason: string | null, kind?: "crowded") => void;
  /** The sandbox has ended unexpectedly, and the backend knows why. */
  onLost?: (reason: string) => void;
  /** From a backend that cannot close the network by itself: whether the sandbox has a way round the proxy. */
  onNetwork?: (open: boolean) => void;
}

/** A line of `pitwall doctor`. */
export interface Diagnostic {
  name: string;
  /** Only a `problem` keeps a task from running. */
  status: "ok" | "note" | "problem";
  detail: string;
}

/** Which quotas a backend enforces on this machine, for this user, and how. */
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
  /** Even an idle sandbox reserves capacity that others queue for, so none is prewarmed. */
  reservesRoom?: boolean;
  /** Variables for `Host.env` that select this same cluster or host again, even if the defaults change. */
  pins?: Host["env"];
  /** In bytes, on the machine that runs its sandboxes. */
  freeMemory?: () => Promise<number>;
  /** Where a sandbox that names this cache writes its packages. */
  cachePath(cache: string): string;
  /** Its sandboxes see the shared cache at SHARED_CACHE_PATH. */
  sharesCaches?: boolean;
  /** Those that it keeps elsewhere than in the host's folder. */
  caches?: Caches;
  /** Its own copies of the kept programs, which it makes again when they are needed. */
  programCopies?: Caches;
  /**
   * Changes when the image or the toolchains do that such a sandbox would get. Null while its image is not there.
   * A backend that cannot tell lacks it.
   */
  toolsOf?: (spec: Pick<SandboxSpec, "image" | "versions" | "services">) => Promise<string | null>;
  /** This engine's workspaces, whether a sandbox runs on them or not. */
  listWorkspaces(): Promise<string[]>;
  /** Stops any older sandbox on the same workspace first. */
  start(spec: SandboxSpec, options: StartOptions): Promise<SandboxProcesses>;
  /** With its private cache. */
  removeWorkspace(workspace: string): Promise<void>;
  /**
   * Where that is cheap, and both get the same path inside. `to` is new, and appears whole, with a copy of the
   * private cache, or not at all.
   */
  copyWorkspace?: (from: string, to: string, signal: AbortSignal) => Promise<void>;
  /** Only a backend that can mount one has this. No sandbox may be using it. */
  removeSignIn?: (name: string) => Promise<void>;
  /** Ends the sandboxes that a killed engine with the same folder left running, and keeps their workspaces. */
  stopLeftovers(): Promise<void>;
  /** For `doctor`: checks more than the probe does, and may start a sandbox like `spec` to do so. */
  examine?(spec: SandboxSpec): Promise<Diagnostic[]>;
}

/**
 * All that a backend provides: processes that run BOOTSTRAP in the workspace, one on a terminal and the rest on
 * pipes. The shell, channels and tunnel are built on them, so those are the same on every backend.
 */
export interface SandboxProcesses {
  terminal: Terminal;
  /** Starts one more like `terminal`, for the person. Called at most once. */
  secondTerminal(): Promise<Terminal>;
  /** For the control and side channels. */
  pipes: [Duplex, Duplex];
  /** For reading the use of quotas. */
  meter: Duplex;
  /** For the tunnel, in the sandbox's network and with Perl. Rejects with a SandboxError if there is none. */
  relay(): Promise<Duplex>;
  /** The relay has a container of its own, whose image may have to be built first. */
  hasRelayContainer?: boolean;
  /** The ports of its services that the tunnel has to carry across. */
  forwards: Service["ports"];
  /** There is no sandbox: its files and its loopback are this machine's own. */
  isHost?: boolean;
  showProgram?: Sandbox["showProgram"];
  /** A writable folder for pitwall's own files, as a path inside. */
  scratch: string;
  /** For streams that survive a reconnection: whether the connection was down in the last `ms`. */
  wasDisconnected?(ms: number): boolean;
  /** Resolves once every process inside has ended. */
  closed: Promise<void>;
  /** Safe to call twice. */
  stop(): Promise<void>;
}

export interface Terminal {
  stream: Duplex;
  resize(size: TerminalSize): Promise<void>;
}

/** A backend that cannot be used on this machine. */
export interface Unusable {
  detail: string;
  fix: string;
}

export type Probe = { backend: Backend; detail: string } | Unusable;

/** For the backends that run images. Each must end up with bash and git. */
export type ImageSource =
  /** Used as it is, and pulled when it is missing. */
  | { kind: "named"; name: string; platform?: Platform }
  /** A folder of `sandbox-images/`, built on first use. */
  | { kind: "bundled"; name: string; args: Record<string, string> }
  /** A project's own. `context` is a tar file on this machine, and `dockerfile` a path inside it. */
  | {
      kind: "dockerfile";
      context: string;
      dockerfile: string;
      args: Record<string, string>;
      target: string | null;
    };

/** In the words of an image's manifest, such as linux, arm64 and v8. */
export interface Platform {
  os: string;
  architecture: string;
  variant?: string;
}

/** A container, such as a database, that one sandbox has to itself on localhost. */
export interface Service {
  name: string;
  /** More host names that it has. */
  aliases?: string[];
  image: string;
  platform?: Platform;
  env: Record<string, string>;
  /** Replaces the image's, and its command too. */
  entrypoint?: string[];
  command: string[] | null;
  /** The names of services, earlier in the list, that must be ready before it starts. */
  dependsOn?: string[];
  /** The sandbox reaches the service's `target` port at `localhost:published`, and also at `name:target`. */
  ports: { published: number; target: number }[];
  /** A command, run in the service, that succeeds once it is ready. Null: wait until its ports listen. */
  healthcheck: string[] | null;
}

export interface Quotas {
  cpus: number;
  memoryBytes: number;
  processes: number;
  /** For the workspace. */
  diskBytes: number;
}

/** The quotas that make a command fail. Too little CPU only slows it. */
export type Limit = "memory" | "processes" | "disk";

export interface SandboxSpec extends Quotas {
  /** Names the workspace, which is made on first use and outlives the sandbox. */
  workspace: string;
  /** The workspace is only a copy, and need not outlive the sandbox. */
  disposable?: boolean;
  image: ImageSource;
  /** The language versions that the project supports, for a backend that uses this machine's toolchains. */
  versions?: Record<string, { min?: string; max?: string; preferred?: string }>;
  /**
   * Names a shared cache, which is read-only and outlives the sandbox. With it comes a private one, which goes with
   * the workspace. A backend that does not isolate has only the shared one, and it is writable.
   */
  cache: string | null;
  /** The sandbox gets this other workspace's private cache in place of its own, and may write to the shared one. */
  fillsCacheFrom?: string;
  /** Names a folder at SIGN_IN_PATH, which every sandbox that names it shares and may write to. */
  signIn?: string;
  services: Service[];
  /** Variables to set inside. Nothing else is inherited. */
  env: Record<string, string>;
}
