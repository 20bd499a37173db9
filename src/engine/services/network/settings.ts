import { rootCertificates } from "node:tls";
import type { Environment } from "../../../protocol/environment.ts";
import { SCRATCH_PATH } from "../../../sandbox/backend.ts";
import { BUNDLE_VARIABLES, privateCasIn } from "./certificates.ts";
import { proxyAddress, type Route, type RouteData, upstreamFor } from "./dial.ts";
import { endpointOf, isLoopbackHost } from "./hosts.ts";
import { gradleSettings, jvmSettings, mavenSettings } from "./java.ts";
import { readToolSettings } from "./package-managers.ts";
import { passwordsIn, recogniseRegistries, withoutCredentials } from "./registries.ts";

/** Where the proxy listens inside every sandbox. */
export const PROXY_PORT = 31280;
/** For the person's second shell: a proxy that asks nobody. */
export const QUIET_PROXY_PORT = PROXY_PORT + 1;

export const proxyUrl = (port: number): string => `http://127.0.0.1:${port}`;
const PROXY_URL = proxyUrl(PROXY_PORT);
const LOOPBACK = "localhost,127.0.0.1,::1";
const PROXY_ENV = {
  HTTP_PROXY: PROXY_URL,
  http_proxy: PROXY_URL,
  HTTPS_PROXY: PROXY_URL,
  https_proxy: PROXY_URL,
  // Yarn 2 and later, and Node's own fetch, ignore the usual variables.
  YARN_HTTP_PROXY: PROXY_URL,
  YARN_HTTPS_PROXY: PROXY_URL,
  NODE_USE_ENV_PROXY: "1",
};

/** Masking anything shorter would garble ordinary words. */
const MIN_SECRET_LENGTH = 6;

/** Every variable that can choose a proxy or a CA, itself or by way of a tool's config file. */
const ROUTE_VARIABLE = /_proxy$|cert|ca_?(file|info|bundle)|config|home$|^PATH$/i;

/** By those variables. */
const routes = new Map<string, Route>();

/** Every sandbox holds on to one, and nearly always the same. */
let lastBundle: { extra: string; text: string } | undefined;

const BUNDLE_PATH = `${SCRATCH_PATH}/ca-bundle.pem`;
const EXTRA_PATH = `${SCRATCH_PATH}/ca-extra.pem`;

export interface NetworkSettings extends Route {
  sandboxEnv: Record<string, string>;
  /** To write before the first command: content by absolute path inside. */
  files: Record<string, string | Buffer>;
  /** Passwords and tokens found in the settings, for masking. */
  secrets: string[];
  /** Ports of registries on this machine's loopback. Tools bypass the proxy for these, so they are forwarded. */
  hostPorts: number[];
  /** May ask the person's tools and registries first, for a bounded time. Never rejects. */
  isRegistry(host: string, port: number): Promise<boolean>;
}

/**
 * How a client with these variables reaches other hosts. Clients with the same settings get the same object, and so
 * share connections. The CAs are read for each new connection, so that a mended file needs no restart.
 */
export function routeOf(client: Environment): Route {
  const entries = Object.entries(client).filter(
    (entry): entry is [string, string] => entry[1] !== undefined && ROUTE_VARIABLE.test(entry[0]),
  );
  const key = JSON.stringify(entries.sort());
  let route = routes.get(key);
  if (!route) {
    const env = Object.fromEntries(entries);
    route = {
      upstream: (scheme, target) => upstreamFor(env, scheme, target),
      privateCas: () => privateCasIn(env, readToolSettings(env)),
    };
    routes.set(key, route);
  }
  return route;
}

/** The same route as plain data, for another process. It holds the proxy's login. */
export function routeDataOf(client: Environment): RouteData {
  const proxies = Object.entries(client).flatMap(([name, value]): [string, string][] =>
    value && /^(https?|all|no)_proxy$/i.test(name) ? [[name, value]] : [],
  );
  return { proxies: Object.fromEntries(proxies), privateCas: routeOf(client).privateCas() };
}

/**
 * Reads the person's variables and their own config files. It starts no program and never looks at a repository.
 * `directHosts` are names inside the sandbox, which are reached without the proxy.
 */
export function discoverNetwork(env: Record<string, string>, directHosts: string[] = []): NetworkSettings {
  const tools = [...readToolSettings(env), mavenSettings(env, PROXY_PORT, directHosts), gradleSettings(env)];
  const added = privateCasIn(env, tools);
  const certificates = certificatesForSandbox(added);
  const jvm = jvmSettings(env, PROXY_PORT, directHosts, { roots: rootCertificates, added });
  const direct = [LOOPBACK, ...directHosts].join(",");
  const route: Route = {
    privateCas: () => added,
    upstream: (scheme, target) => upstreamFor(env, scheme, target),
  };

  const variables = tools.flatMap((tool) => Object.entries(tool.env));
  const files = tools.flatMap((tool) => Object.entries(tool.files ?? {}));
  const texts = [...variables, ...files].map(([, text]) => text ?? "");
  const secrets = [
    ...[proxyAddress(env, "http"), proxyAddress(env, "https"), ...texts].flatMap(passwordsIn),
    ...tools.flatMap((tool) => tool.tokens ?? []),
  ];
  const registries = tools.flatMap((tool) => tool.registries).flatMap((url) => endpointOf(url) ?? []);

  return {
    ...route,
    sandboxEnv: {
      ...forSandbox(variables),
      ...certificates.env,
      ...jvm.env,
      ...PROXY_ENV,
      NO_PROXY: direct,
      no_proxy: direct,
    },
    files: { ...forSandbox(files), ...certificates.files, ...jvm.files },
    secrets: [...new Set(secrets)].filter((secret) => secret.length >= MIN_SECRET_LENGTH),
    hostPorts: [...new Set(registries.filter(({ host }) => isLoopbackHost(host)).map(({ port }) => port))],
    isRegistry: recogniseRegistries(tools, env, route),
  };
}

function certificatesForSandbox(added: string[]): Record<"env" | "files", Record<string, string>> {
  if (added.length === 0) return { env: {}, files: {} };
  const extra = `${added.join("\n")}\n`;
  if (lastBundle?.extra !== extra) lastBundle = { extra, text: `${extra}${rootCertificates.join("\n")}\n` };
  return {
    // Node parses its file at every start, so it gets only what it lacks.
    env: {
      ...Object.fromEntries(BUNDLE_VARIABLES.map((name) => [name, BUNDLE_PATH])),
      NODE_EXTRA_CA_CERTS: EXTRA_PATH,
    },
    files: { [BUNDLE_PATH]: lastBundle.text, [EXTRA_PATH]: extra },
  };
}

function forSandbox(entries: [string, string | undefined][]): Record<string, string> {
  return Object.fromEntries(
    entries.flatMap(([name, text]) => (text ? [[name, withoutCredentials(text)]] : [])),
  );
}
