import { existsSync, readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import path from "node:path";
import type { Duplex } from "node:stream";
import type { Host } from "../../backend.ts";
import { quote } from "../../quote.ts";
import { type Destination, isLogin } from "../../ssh/session.ts";
import { SharedLogins } from "../../ssh/shared-logins.ts";
import type { Endpoint, Tls } from "./endpoints.ts";

/** Each new connection costs a handshake or a process, so a few stay open for a while. */
const REUSE = { keepAlive: true, maxFreeSockets: 4, timeout: 30_000 };
const PING = "GET /_ping HTTP/1.1\r\nHost: docker\r\n\r\n";
const EXPECTED = "expected unix:///PATH, tcp://HOST:PORT or ssh://USER@HOST:PORT";

/** How dockerode reaches an engine. */
export type Route =
  { socketPath: string } | { protocol: "http" | "https"; host: string; port: number; agent: http.Agent };

/** By address and variables, so that every task on a host shares its logins. */
const sshAgents = new Map<string, SshAgent>();

/** Throws when the address is malformed, or a certificate cannot be read. */
export function routeTo({ address, tls }: Endpoint, env: Host["env"]): Route {
  const socketPath = /^unix:\/\/(.+)/.exec(address)?.[1];
  if (socketPath) return { socketPath };
  const url = parse(address);
  if (url.protocol === "ssh:") {
    const key = JSON.stringify([address, env]);
    const agent = sshAgents.get(key) ?? new SshAgent(url, env);
    sshAgents.set(key, agent);
    return { protocol: "http", host: "docker", port: 80, agent };
  }
  const host = withoutBrackets(url.hostname);
  const port = Number(url.port || (tls ? 2376 : 2375));
  return tls
    ? { protocol: "https", host, port, agent: new https.Agent({ ...REUSE, ...tlsOptions(tls) }) }
    : { protocol: "http", host, port, agent: new http.Agent(REUSE) };
}

export function sshDestination(address: string | URL): Destination {
  const { username, password, hostname, port } = new URL(address);
  const login = `${username && `${decodeURIComponent(username)}@`}${withoutBrackets(hostname)}`;
  if (password) throw new Error("an ssh:// address takes no password");
  if (!isLogin(login)) throw new Error(`${JSON.stringify(login)} cannot name a host`);
  return { login, port: port || null };
}

class SshAgent extends http.Agent {
  readonly #logins: SharedLogins;

  constructor(url: URL, env: Host["env"]) {
    super(REUSE);
    const socket = url.pathname.length > 1 ? decodeURIComponent(url.pathname) : null;
    const command = `docker ${socket ? `--host ${quote(`unix://${socket}`)} ` : ""}system dial-stdio`;
    this.#logins = new SharedLogins({ destination: sshDestination(url), env, command, greeting: PING });
  }

  override createConnection(_: unknown, done: (error: Error | null, stream: Duplex) => void): undefined {
    this.#logins.open().then((stream) => done(null, stream), done as (error: unknown) => void);
  }
}

function parse(address: string): URL {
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
