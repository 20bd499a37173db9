import { createHash } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import path from "node:path";
import { z } from "zod";
import type { Host, Unusable } from "../backend.ts";

const DEFAULT_SOCKET = "/var/run/docker.sock";

const clientConfig = z.object({ currentContext: z.string().optional() });
const contextMeta = z.object({ Endpoints: z.object({ docker: z.object({ Host: z.string() }) }) });

export interface Endpoint {
  address: string;
  /** The setting that names it. Null for a usual place. */
  origin: string | null;
  /** Docker's own variables for TLS. */
  tls: Record<string, string>;
}

/** Where to look for an engine, in the order of Docker's own client. A setting gives one place and no other. */
export function dockerEndpoints(env: Host["env"]): Endpoint[] | Unusable {
  if (env.DOCKER_HOST) {
    const tls = Object.entries(env).filter(([name]) => /^DOCKER_(CERT_PATH|TLS_VERIFY)$/.test(name));
    return [{ address: env.DOCKER_HOST, origin: "DOCKER_HOST", tls: Object.fromEntries(tls) }];
  }
  if (env.DOCKER_CONTEXT === "default") return [atSocket(DEFAULT_SOCKET)];

  const folder = env.DOCKER_CONFIG || path.join(env.HOME ?? "/", ".docker");
  const context = env.DOCKER_CONTEXT || readJson(`${folder}/config.json`, clientConfig)?.currentContext;
  return context && context !== "default" ? fromContext(folder, context) : usualSockets(env).map(atSocket);
}

function fromContext(folder: string, name: string): Endpoint[] | Unusable {
  const id = createHash("sha256").update(name).digest("hex");
  const meta = readJson(`${folder}/contexts/meta/${id}/meta.json`, contextMeta);
  if (!meta) {
    return {
      detail: `the Docker context ${JSON.stringify(name)} is not in ${folder}`,
      fix: "Choose one from `docker context ls`, with `docker context use` or DOCKER_CONTEXT.",
    };
  }
  const certificates = `${folder}/contexts/tls/${id}/docker`;
  return [
    {
      address: meta.Endpoints.docker.Host,
      origin: `the Docker context ${JSON.stringify(name)}`,
      tls: existsSync(certificates) ? { DOCKER_CERT_PATH: certificates, DOCKER_TLS_VERIFY: "1" } : {},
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
  return { address: `unix://${socket}`, origin: null, tls: {} };
}

/** Docker's own client also carries on past a file that it cannot read. */
function readJson<T>(file: string, schema: z.ZodType<T>): T | undefined {
  try {
    return schema.parse(JSON.parse(readFileSync(file, "utf8")));
  } catch {
    return undefined;
  }
}
