import { createHash } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import path from "node:path";
import { z } from "zod";
import type { Host, Unusable } from "../../backend.ts";

const DEFAULT_SOCKET = "/var/run/docker.sock";

const clientConfig = z.object({ currentContext: z.string().optional() });
const contextMeta = z.object({
  Endpoints: z.object({ docker: z.object({ Host: z.string(), SkipTLSVerify: z.boolean().default(false) }) }),
});

export interface Tls {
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

/**
 * Where to look for an engine, in the order of Docker's own client. `chosen`, an address or a context's name,
 * stands in for its flags. A setting gives one place and no other.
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
