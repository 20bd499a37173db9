import { isLoopbackHost } from "./addresses.ts";
import { discoverTrust } from "./certificates.ts";
import { passwordsIn, withoutCredentials } from "./credentials.ts";
import type { Route } from "./dial.ts";
import { endpointOf } from "./hosts.ts";
import { cargoSettings } from "./registries/cargo.ts";
import { goSettings } from "./registries/go.ts";
import { npmSettings, yarnSettings } from "./registries/node.ts";
import { pipSettings, uvSettings } from "./registries/python.ts";
import { recogniseRegistries } from "./registries/recognise.ts";
import { proxyAddress, upstreamFor } from "./upstream.ts";

/** Where the proxy listens inside every sandbox. */
export const PROXY_PORT = 31280;

const PROXY_URL = `http://127.0.0.1:${PROXY_PORT}`;
const LOOPBACK = "localhost,127.0.0.1,::1";
const PROXY_ENV = {
  HTTP_PROXY: PROXY_URL,
  http_proxy: PROXY_URL,
  HTTPS_PROXY: PROXY_URL,
  https_proxy: PROXY_URL,
  NO_PROXY: LOOPBACK,
  no_proxy: LOOPBACK,
  // Yarn 2 and later, and Node's own fetch, ignore the usual variables.
  YARN_HTTP_PROXY: PROXY_URL,
  YARN_HTTPS_PROXY: PROXY_URL,
  NODE_USE_ENV_PROXY: "1",
};

/** Masking anything shorter would garble ordinary words. */
const MIN_SECRET_LENGTH = 6;

export interface NetworkSettings extends Route {
  sandboxEnv: Record<string, string>;
  /** To write before the first command: content by absolute path inside. */
  files: Record<string, string>;
  /** Passwords and tokens that were met on the way, for masking. */
  secrets: string[];
  /** Ports of registries on this machine's loopback. Tools do not use the proxy for these, so carry them inside. */
  hostPorts: number[];
  /** May ask the person's tools and registries first, for a bounded time. Never rejects. */
  isRegistry(host: string, port: number): Promise<boolean>;
}

/** Reads the person's variables and their own config files. It starts no program and never looks at a repository. */
export function discoverNetwork(env: Record<string, string>): NetworkSettings {
  const tools = [npmSettings, yarnSettings, pipSettings, uvSettings, cargoSettings, goSettings].map((read) =>
    read(env),
  );
  const trust = discoverTrust(
    env,
    tools.map((tool) => tool.caFile),
  );
  const route: Route = { ca: trust.ca, upstream: (scheme, target) => upstreamFor(env, scheme, target) };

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
    sandboxEnv: { ...passedOn(variables), ...trust.env, ...PROXY_ENV },
    files: { ...passedOn(files), ...trust.files },
    secrets: [...new Set(secrets)].filter((secret) => secret.length >= MIN_SECRET_LENGTH),
    hostPorts: [...new Set(registries.filter(({ host }) => isLoopbackHost(host)).map(({ port }) => port))],
    isRegistry: recogniseRegistries(tools, env, route),
  };
}

function passedOn(entries: [string, string | undefined][]): Record<string, string> {
  return Object.fromEntries(
    entries.flatMap(([name, text]) => (text ? [[name, withoutCredentials(text)]] : [])),
  );
}
