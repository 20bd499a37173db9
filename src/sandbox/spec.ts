/** Where the workspace's private cache is inside every sandbox that isolates. */
export const CACHE_PATH = "/cache";
export const SHARED_CACHE_PATH = "/shared-cache";

/** For the backends that run images. Each must end up with bash and git. */
export type ImageSource =
  /** Used as it is, and pulled when it is missing. */
  | { kind: "named"; name: string }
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

/** A container, such as a database, that one sandbox has to itself on localhost. */
export interface Service {
  name: string;
  image: string;
  env: Record<string, string>;
  command: string[] | null;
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
  /**
   * Names a shared cache, which is read-only and outlives the sandbox. With it comes a private one, which goes with
   * the workspace. A backend that does not isolate has only the shared one, and it is writable.
   */
  cache: string | null;
  /** The sandbox gets this other workspace's private cache in place of its own, and may write to the shared one. */
  fillsCacheFrom?: string;
  services: Service[];
  /** Variables to set inside. Nothing else is inherited. */
  env: Record<string, string>;
}
