import { existsSync } from "node:fs";
import { hostname, release } from "node:os";
import type Docker from "dockerode";
import { z } from "zod";
import type { Host, Unusable } from "../../backend.ts";
import { sshAdvice, sshFailed } from "../../ssh.ts";
import { LoginFailure } from "../../ssh.ts";
import { unlessAborted } from "../../unless-aborted.ts";
import { dockerEndpoints, type Endpoint } from "./endpoints.ts";
import { type ConnectionOptions, connectionOptions, sshDestination } from "./endpoints.ts";

/** A missing or refusing socket fails at once. Only a silent engine takes this long. */
const PROBE_TIMEOUT_MS = { ssh: 40_000, other: 10_000 };
const ANSWER_TIMEOUT_MS = 120_000;

const engineInfo = z.object({
  ServerVersion: z.string(),
  OSType: z.string(),
  OperatingSystem: z.string().default(""),
  KernelVersion: z.string().default(""),
  Name: z.string().default(""),
  NCPU: z.number(),
  MemTotal: z.number(),
  CgroupVersion: z.string().optional(),
  CpuCfsQuota: z.boolean().default(false),
  MemoryLimit: z.boolean().default(false),
  PidsLimit: z.boolean().default(false),
  SecurityOptions: z.array(z.string()).nullish(),
  /** Only Podman has it. */
  BuildahVersion: z.string().optional(),
});

const podmanInfo = z.object({
  host: z.object({
    cgroupManager: z.string(),
    cgroupControllers: z.array(z.string()).nullable(),
    security: z.object({ rootless: z.boolean() }),
  }),
});

export interface DockerEngine {
  docker: Docker;
  address: string;
  info: z.infer<typeof engineInfo>;
  /** Whether it is reached over a network. */
  isRemote: boolean;
  /** Whether it has a kernel and memory of its own, as on a server or in a virtual machine. */
  isElsewhere: boolean;
  /** Whether a container can mount a host folder as it is, at full speed. */
  sharesFolders: boolean;
  /** The ids that make files belong to the person. */
  user: { uid: number; gid: number };
}

export async function connectToDocker(host: Host): Promise<DockerEngine | Unusable> {
  const endpoints = dockerEndpoints(host.env, host.dockerHost);
  return "fix" in endpoints ? endpoints : connectToFirst(endpoints, host.env);
}

/** The first engine that answers, or else the failure of the first that seems to be there. */
export async function connectToFirst(
  endpoints: Endpoint[],
  env: Host["env"],
): Promise<DockerEngine | Unusable> {
  let failure: Unusable | undefined;
  for (const endpoint of endpoints.filter(mayExist)) {
    const engine = await connect(endpoint, env);
    if ("docker" in engine) return engine;
    failure ??= engine;
  }
  return failure ?? unreachable(endpoints[0], "there is no such socket");
}

/** Docker's error message, without dockerode's prefix. */
export function reasonOf(error: unknown): string {
  const message = error instanceof Error ? error.message : String(error);
  return message.replace(/^\(HTTP code \d+\) .*? - /, "").trim();
}

/** Whether the connection failed, rather than the request. */
export function isConnectionError(error: unknown): boolean {
  const { code = "" } = error as NodeJS.ErrnoException;
  return error instanceof LoginFailure || /^(ECONN|EPIPE|ETIMEDOUT|E(HOST|NET)UNREACH)/.test(code);
}

/** For `catch`: turns a 404 into null. */
export function unlessMissing(error: unknown): null {
  if ((error as { statusCode?: number }).statusCode === 404) return null;
  throw error;
}

/** Times a request out, since an engine can hang, as it does while its virtual machine sleeps. */
export function withTimeout<T>(request: Promise<T>): Promise<T> {
  const silence = new AbortController();
  const timer = setTimeout(
    () => silence.abort(new Error(`it was silent for ${ANSWER_TIMEOUT_MS / 1000} s`)),
    ANSWER_TIMEOUT_MS,
  );
  return unlessAborted(request, silence.signal).finally(() => clearTimeout(timer));
}

async function connect(endpoint: Endpoint, env: Host["env"]): Promise<DockerEngine | Unusable> {
  const { address } = endpoint;
  try {
    const docker = await makeClient(connectionOptions(endpoint, env));
    const timeoutMs = PROBE_TIMEOUT_MS[address.startsWith("ssh:") ? "ssh" : "other"];
    const info = engineInfo.parse(await get(docker, "/info", {}, timeoutMs));
    if (info.BuildahVersion !== undefined) Object.assign(info, await podmanLimits(docker, timeoutMs));
    if (info.OSType === "linux") return { docker, address, info, ...traitsOf(info, address) };
    return {
      detail: `the engine at ${address} runs ${info.OSType} containers`,
      fix: "Switch it to Linux containers.",
    };
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "EACCES") {
      return {
        detail: `you may not open ${address}`,
        fix: "Join the docker group (sudo usermod -aG docker $USER) and log in again.",
      };
    }
    const failure = unreachable(endpoint, error instanceof z.ZodError ? "it is not Docker" : reasonOf(error));
    return { ...failure, fix: remoteAdvice(endpoint, error) ?? failure.fix };
  }
}

function remoteAdvice({ address, tls }: Endpoint, error: unknown): string | null {
  if (error instanceof LoginFailure) {
    return sshFailed(error.ending)
      ? sshAdvice(sshDestination(address), error.ending)
      : "See that `docker info` works on that host, for that user.";
  }
  return tls && /certificate|SSL|PEM/i.test(reasonOf(error))
    ? `Check ca.pem, cert.pem and key.pem in ${tls.folder}, and that the host's certificate has its name.`
    : null;
}

function traitsOf(
  info: DockerEngine["info"],
  address: string,
): Pick<DockerEngine, "isRemote" | "isElsewhere" | "sharesFolders" | "user"> {
  const has = (feature: string): boolean =>
    info.SecurityOptions?.some((each) => each.includes(feature)) ?? false;
  const isRemote = !address.startsWith("unix:");
  // Under WSL, Docker Desktop shares the kernel and nothing else.
  const isElsewhere =
    isRemote || info.KernelVersion !== release() || info.OperatingSystem.includes("Desktop");
  const isLocal = !isElsewhere && info.Name === hostname();
  return {
    isRemote,
    isElsewhere,
    sharesFolders: isLocal && !has("selinux") && !has("userns"),
    // Under rootless Docker and Podman, the container's root is the person.
    user: has("rootless")
      ? { uid: 0, gid: 0 }
      : { uid: process.getuid?.() ?? 0, gid: process.getgid?.() ?? 0 },
  };
}

function mayExist({ address }: Endpoint): boolean {
  const socket = /^unix:\/\/(.+)/.exec(address)?.[1];
  return !socket || existsSync(socket);
}

function unreachable(endpoint: Endpoint | undefined, reason: string): Unusable {
  return {
    detail: `no engine answers at ${endpoint?.address.replace(/:[^:/@]+@/, "@")} (${reason})`,
    fix: endpoint?.origin
      ? `Start that engine, or change ${endpoint.origin}, which names it.`
      : "Install and start Docker (https://docs.docker.com/get-docker/), or point DOCKER_HOST at an engine.",
  };
}

async function makeClient(route: ConnectionOptions): Promise<Docker> {
  const { default: Client } = await import("dockerode");
  // dockerode's constructor always reads process.env, so that is emptied for the call.
  const own = process.env;
  process.env = {};
  try {
    return new Client(route);
  } finally {
    process.env = own;
  }
}

/**
 * Podman's compatible API looks for the files of cgroup v1, whoever asks. So on v2 it denies the CPU limit, and
 * it claims limits that a rootless user does not have. Its own API lists the controllers that it can use.
 */
async function podmanLimits(docker: Docker, timeoutMs: number): Promise<Partial<DockerEngine["info"]>> {
  // A proxy in front of the socket may pass on Docker's API alone.
  const { data } = podmanInfo.safeParse(
    await get(docker, "/v4.0.0/libpod/info", {}, timeoutMs).catch(() => null),
  );
  if (!data) return {};
  const { cgroupManager, cgroupControllers, security } = data.host;
  // Without systemd, a rootless container gets no cgroup of its own.
  const usable = security.rootless && cgroupManager !== "systemd" ? [] : (cgroupControllers ?? []);
  return {
    CpuCfsQuota: usable.includes("cpu"),
    MemoryLimit: usable.includes("memory"),
    PidsLimit: usable.includes("pids"),
  };
}

/** For what dockerode has no call, or drops an option. */
export function get(
  docker: Docker,
  path: string,
  query = {},
  timeoutMs = ANSWER_TIMEOUT_MS,
): Promise<unknown> {
  const abortSignal = AbortSignal.timeout(timeoutMs);
  const request = {
    path: `${path}?`,
    options: query,
    method: "GET",
    abortSignal,
    statusCodes: { 200: true },
  };
  return new Promise((resolve, reject) =>
    docker.modem.dial(request, (error, answer) => {
      if (!error) resolve(answer);
      else reject(abortSignal.aborted ? new Error(`it was silent for ${timeoutMs / 1000} s`) : error);
    }),
  );
}
