import { readdirSync } from "node:fs";
import path from "node:path";
import { rootCertificates } from "node:tls";
import { SCRATCH_PATH } from "../../../sandbox/backend.ts";
import { proxyAddress, type Route, upstreamFor } from "./dial.ts";
import { endpointOf, isLoopbackHost } from "./hosts.ts";
import { gradleSettings, jvmSettings, mavenSettings } from "./java.ts";
import { readText, readToolSettings, type ToolSettings } from "./package-managers.ts";
import { passwordsIn, recogniseRegistries, withoutCredentials } from "./registries.ts";

/** Where the proxy listens inside every sandbox. */
export const PROXY_PORT = 31280;

const PROXY_URL = `http://127.0.0.1:${PROXY_PORT}`;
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

/** Each of these replaces a tool's roots, so its file must hold the public ones too. */
const BUNDLE_VARIABLES = [
  "SSL_CERT_FILE",
  "CURL_CA_BUNDLE",
  "REQUESTS_CA_BUNDLE",
  "PIP_CERT",
  "GIT_SSL_CAINFO",
  "CARGO_HTTP_CAINFO",
];
/** Where an administrator adds a CA to the system's store, which a Docker image does not share. */
const SYSTEM_CA_FOLDERS = ["/usr/local/share/ca-certificates", "/etc/pki/ca-trust/source/anchors"];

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

interface Certificates {
  /** Public roots and the person's own. Undefined if the person has none. */
  ca: string | undefined;
  /** The person's own. */
  added: string[];
  env: Record<string, string>;
  files: Record<string, string>;
}

/**
 * Reads the person's variables and their own config files. It starts no program and never looks at a repository.
 * `directHosts` are names inside the sandbox, which are reached without the proxy.
 */
export function discoverNetwork(env: Record<string, string>, directHosts: string[] = []): NetworkSettings {
  const tools = [...readToolSettings(env), mavenSettings(env, PROXY_PORT, directHosts), gradleSettings(env)];
  const certificates = discoverCertificates(env, tools);
  const jvm = jvmSettings(env, PROXY_PORT, directHosts, {
    roots: rootCertificates,
    added: certificates.added,
  });
  const direct = [LOOPBACK, ...directHosts].join(",");
  const route: Route = {
    ca: certificates.ca,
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

/** Gathers the CAs that the person's variables and package managers add to the public roots. */
function discoverCertificates(env: Record<string, string>, tools: ToolSettings[]): Certificates {
  const configured = tools.map((tool) => tool.caFile);
  const named = [...BUNDLE_VARIABLES, "NODE_EXTRA_CA_CERTS"].map((name) => env[name]);
  const files = new Set([...named, ...configured, ...SYSTEM_CA_FOLDERS.flatMap(filesIn)]);
  const custom = new Map([...files].flatMap((file) => certificatesIn(readText(file))));
  if (custom.size > 0) for (const root of rootCertificates) custom.delete(identity(root));
  if (custom.size === 0) return { ca: undefined, added: [], env: {}, files: {} };

  const extra = `${[...custom.values()].join("\n")}\n`;
  const ca = `${extra}${rootCertificates.join("\n")}\n`;
  return {
    ca,
    added: [...custom.values()],
    // Node parses its file at every start, so it gets only what it lacks.
    env: {
      ...Object.fromEntries(BUNDLE_VARIABLES.map((name) => [name, BUNDLE_PATH])),
      NODE_EXTRA_CA_CERTS: EXTRA_PATH,
    },
    files: { [BUNDLE_PATH]: ca, [EXTRA_PATH]: extra },
  };
}

function forSandbox(entries: [string, string | undefined][]): Record<string, string> {
  return Object.fromEntries(
    entries.flatMap(([name, text]) => (text ? [[name, withoutCredentials(text)]] : [])),
  );
}

/** Certificates only: a private key in the same file stays behind. */
function certificatesIn(text: string): [identity: string, pem: string][] {
  const blocks = text.match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
  return blocks.map((pem) => [identity(pem), pem]);
}

function identity(pem: string): string {
  return pem.replace(/\s/g, "");
}

function filesIn(folder: string): string[] {
  try {
    return readdirSync(folder).map((name) => path.join(folder, name));
  } catch {
    return [];
  }
}
