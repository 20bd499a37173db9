// Finds a Docker engine's address, and the options that connect to it over a socket, TCP, TLS or SSH.
import { createHash } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import path from "node:path";
import type { Duplex } from "node:stream";
import { z } from "zod";
import type { Host, Unusable } from "../../backend.ts";
import { quote } from "../../quote.ts";
import { type Destination, isLogin, SharedLogins } from "../../ssh.ts";

const DEFAULT_SOCKET = "/var/run/docker.sock";

const clientConfig = z.object({ currentContext: z.string().optional() });
const contextMeta = z.object({
  Endpoints: z.object({ docker: z.object({ Host: z.string(), SkipTLSVerify: z.boolean().default(false) }) }),
});

/** Each new connection costs a handshake or a process, so a few stay open for a while. */
const KEEP_ALIVE = { keepAlive: true, maxFreeSockets: 4, timeout: 30_000 };
const PING = "GET /_ping HTTP/1.1\r\nHost: docker\r\n\r\n";
const EXPECTED = "expected unix:///PATH, tcp://HOST:PORT or ssh://USER@HOST:PORT";

/** By address and variables, so that every task on a host shares its logins. */
const sshAgents = new Map<string, SshAgent>();

interface Tls {
  /** Holds ca.pem, cert.pem and key.pem. */
  folder: string;
  verify: boolean;
}

export interface Endpoint {
  address: string;
  /** The setting that names it. Null for a usual place. */
  origin: string | null;
  tls: Tls | null;
}

/** How dockerode reaches an engine. */
export type ConnectionOptions =
  { socketPath: string } | { protocol: "http" | "https"; host: string; port: number; agent: http.Agent };

/**
 * Where to look for an engine, in the order of Docker's own client. `chosen` is an address or a context's name,
 * like its flags. An explicit setting has no fallback.
 */
export function dockerEndpoints(env: Host["env"], chosen?: string): Endpoint[] | Unusable {
  const folder = env.DOCKER_CONFIG || path.join(env.HOME ?? "/", ".docker");
  const at = (address: string, origin: string): Endpoint[] => [
    { address, origin, tls: tlsFromVariables(env, address, folder) },
  ];
  if (chosen?.includes(":")) return at(chosen, "sandbox.docker.host");
  if (!chosen && env.DOCKER_HOST) return at(env.DOCKER_HOST, "DOCKER_HOST");
  const named = chosen ?? env.DOCKER_CONTEXT;
  if (named === "default") return [atSocket(DEFAULT_SOCKET)];

  const context = named || readJson(`${folder}/config.json`, clientConfig)?.currentContext;
  return context && context !== "default" ? fromContext(folder, context) : usualSockets(env).map(atSocket);
}

/** Throws when the address is malformed, or a certificate cannot be read. */
export function connectionOptions({ address, tls }: Endpoint, env: Host["env"]): ConnectionOptions {
  const socketPath = /^unix:\/\/(.+)/.exec(address)?.[1];
  if (socketPath) return { socketPath };
  const url = parseAddress(address);
  if (url.protocol === "ssh:") {
    const key = JSON.stringify([address, env]);
    const agent = sshAgents.get(key) ?? new SshAgent(url, env);
    sshAgents.set(key, agent);
    return { protocol: "http", host: "docker", port: 80, agent };
  }
  const host = withoutBrackets(url.hostname);
  const port = Number(url.port || (tls ? 2376 : 2375));
  return tls
    ? { protocol: "https", host, port, agent: new https.Agent({ ...KEEP_ALIVE, ...tlsOptions(tls) }) }
    : { protocol: "http", host, port, agent: new http.Agent(KEEP_ALIVE) };
}

export function sshDestination(address: string | URL): Destination {
  const { username, password, hostname, port } = new URL(address);
  const login = `${username && `${decodeURIComponent(username)}@`}${withoutBrackets(hostname)}`;
  if (password) throw new Error("an ssh:// address takes no password");
  if (!isLogin(login)) throw new Error(`${JSON.stringify(login)} cannot name a host`);
  return { login, port: port || null };
}

/** The host is verified unless DOCKER_TLS, without DOCKER_TLS_VERIFY, asks for less. */
function tlsFromVariables(env: Host["env"], address: string, folder: string): Tls | null {
  const { DOCKER_TLS, DOCKER_TLS_VERIFY, DOCKER_CERT_PATH } = env;
  if (!DOCKER_TLS && !DOCKER_TLS_VERIFY && !DOCKER_CERT_PATH && !address.endsWith(":2376")) return null;
  return { folder: DOCKER_CERT_PATH || folder, verify: Boolean(DOCKER_TLS_VERIFY) || !DOCKER_TLS };
}

function fromContext(folder: string, name: string): Endpoint[] | Unusable {
  const id = createHash("sha256").update(name).digest("hex");
  const meta = readJson(`${folder}/contexts/meta/${id}/meta.json`, contextMeta);
  if (!meta) {
    return {
      detail: `the Docker context ${JSON.stringify(name)} is not in ${folder}`,
      fix: "Choose one from `docker context ls`, or give an address such as ssh://user@host.",
    };
  }
  const certificates = `${folder}/contexts/tls/${id}/docker`;
  const { Host: address, SkipTLSVerify: skipsVerifying } = meta.Endpoints.docker;
  return [
    {
      address,
      origin: `the Docker context ${JSON.stringify(name)}`,
      tls:
        skipsVerifying || existsSync(certificates) ? { folder: certificates, verify: !skipsVerifying } : null,
    },
  ];
}

function usualSockets({ HOME, XDG_RUNTIME_DIR }: Host["env"]): string[] {
  const within = (folder: string | undefined, ...sockets: string[]): string[] =>
    folder ? sockets.map((socket) => path.join(folder, socket)) : [];
  return [
    DEFAULT_SOCKET,
    ...within(XDG_RUNTIME_DIR, "docker.sock"),
    ...within(HOME, ".docker/run/docker.sock", ".docker/desktop/docker.sock"),
    ...within(HOME, ".colima/default/docker.sock", ".config/colima/default/docker.sock"),
    ...within(XDG_RUNTIME_DIR, "podman/podman.sock"),
    ...within(HOME, ".local/share/containers/podman/machine/podman.sock"),
    "/run/podman/podman.sock",
  ];
}

function atSocket(socket: string): Endpoint {
  return { address: `unix://${socket}`, origin: null, tls: null };
}

/** Docker's own client also carries on past a file that it cannot read. */
function readJson<T>(file: string, schema: z.ZodType<T>): T | undefined {
  try {
    return schema.parse(JSON.parse(readFileSync(file, "utf8")));
  } catch {
    return undefined;
  }
}

class SshAgent extends http.Agent {
  readonly #logins: SharedLogins;

  constructor(url: URL, env: Host["env"]) {
    super(KEEP_ALIVE);
    const socket = url.pathname.length > 1 ? decodeURIComponent(url.pathname) : null;
    const command = `docker ${socket ? `--host ${quote(`unix://${socket}`)} ` : ""}system dial-stdio`;
    this.#logins = new SharedLogins({ destination: sshDestination(url), env, command, greeting: PING });
  }

  override createConnection(_: unknown, done: (error: Error | null, stream: Duplex) => void): undefined {
    this.#logins.open().then((stream) => done(null, stream), done as (error: unknown) => void);
  }
}

function parseAddress(address: string): URL {
  const whole = address.includes("://") ? address : `tcp://${address}`;
  const url = URL.canParse(whole) ? new URL(whole) : null;
  if (!url?.hostname || !["tcp:", "ssh:"].includes(url.protocol)) throw new Error(EXPECTED);
  return url;
}

function withoutBrackets(hostname: string): string {
  return hostname.replace(/^\[(.*)\]$/, "$1");
}

/** As with Docker's own client, each file may be missing: the system's authorities, or no client certificate. */
function tlsOptions({ folder, verify }: Tls): https.AgentOptions {
  const [ca, cert, key] = ["ca.pem", "cert.pem", "key.pem"]
    .map((name) => path.join(folder, name))
    .map((file) => (existsSync(file) ? readFileSync(file) : undefined));
  return { ca, cert, key, rejectUnauthorized: verify };
}
