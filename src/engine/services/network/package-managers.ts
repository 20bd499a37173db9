// Reads the person's registry settings for npm, Yarn, pip, uv, cargo and Go, to repeat them inside a sandbox.
import { execFile } from "node:child_process";
import { once } from "node:events";
import { existsSync, realpathSync } from "node:fs";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { devNull, tmpdir } from "node:os";
import path from "node:path";
import { parse } from "yaml";
import { z } from "zod";
import { HOME_PATH } from "../../../sandbox/backend.ts";
import { readTextFile } from "../../base/encoding.ts";
import {
  flatten,
  parseDotenv,
  parseNpmIni,
  parsePythonIni,
  parseToml,
  type Table,
} from "../../base/formats.ts";

const NPM_REGISTRY_KEY = /^(@[\w.-]+:)?registry$/;
const NPM_TOKEN_KEY = /(^|:)_(auth|authToken|password)$/i;

const yarnServer = z.object({
  npmRegistryServer: z.string().optional(),
  npmAuthToken: z.string().optional(),
});
const yarnConfig = yarnServer.extend({
  npmScopes: z.record(z.string(), yarnServer).default({}),
  httpsCaFilePath: z.string().optional(),
});

const CARGO_SOURCE_KEY = /^(source\.[\w-]+\.(registry|replace-with)|registries\.[\w-]+\.index)$/;
const CARGO_INDEX_VARIABLE = /^CARGO_REGISTRIES_\w+_INDEX$/;
const CARGO_HOME = `${HOME_PATH}/.cargo`;

const CARGO_PROBE_MANIFEST = `
package = { name = "probe", version = "0.0.0" }
lib = { path = "lib.rs" }
dependencies = { anything = "1" }
[workspace]
`;

const GO_VARIABLES = ["GOPROXY", "GOSUMDB", "GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOINSECURE"];

const TOOL_TIMEOUT_MS = 10_000;

const MAX_CONFIG_MEGABYTES = 16;

type Variables = Record<string, string>;

/** Fetches a registry's page, following redirects. `url` is where it was found. */
export type FetchPage = (url: string) => Promise<{ url: string; body: string }>;

/** The person's settings for one package manager. Values may hold credentials, and empty ones are dropped later. */
export interface ToolSettings {
  name: string;
  env: Record<string, string | undefined>;
  files?: Variables;
  /** The URLs that the person has set. */
  registries: string[];
  caFile?: string;
  tokens?: string[];
  /** Asks the tool for the URLs that it uses by itself. Absent when the person has replaced them. */
  defaults?: () => Promise<string[]>;
  /** Asks a registry for the URLs that its files come from. */
  downloads?: (registry: string, fetchPage: FetchPage) => Promise<string[]>;
}

export function readToolSettings(env: Variables): ToolSettings[] {
  return [npmSettings, yarnSettings, pipSettings, uvSettings, cargoSettings, goSettings].map((read) =>
    read(env),
  );
}

/**
 * Runs a tool from the person's PATH, outside any project, and returns its output whatever its exit code. A missing
 * tool gives none.
 */
function askTool(
  env: Variables,
  program: string,
  ...args: string[]
): Promise<{ stdout: string; stderr: string }> {
  const PATH = programFolders(env).join(":");
  if (!PATH) return Promise.resolve({ stdout: "", stderr: "" });
  const noInstalls = { COREPACK_ENABLE_NETWORK: "0", RUSTUP_AUTO_INSTALL: "0", GOTOOLCHAIN: "local" };
  return new Promise((resolve) => {
    execFile(
      program,
      args,
      { cwd: "/", env: { ...env, ...noInstalls, PATH }, timeout: TOOL_TIMEOUT_MS, killSignal: "SIGKILL" },
      (_error, stdout, stderr) => resolve({ stdout, stderr }),
    ).stdin?.end();
  });
}

function programFolders(env: Variables): string[] {
  return (env.PATH ?? "")
    .split(":")
    .filter((folder) => path.isAbsolute(folder) && !folder.includes("/node_modules/"));
}

export function urlsIn(...texts: (string | undefined)[]): string[] {
  return texts.flatMap((text) => text?.match(/https?:\/\/[^\s,|]+/g) ?? []);
}

/** Empty if the file cannot be read. A relative path could lead into a repository, so it is not followed. */
export function readText(file: string | undefined): string {
  try {
    return file && path.isAbsolute(file) && existsSync(file) ? readTextFile(file, MAX_CONFIG_MEGABYTES) : "";
  } catch {
    return "";
  }
}

export function homePath(env: Variables, file: string): string {
  return env.HOME ? path.join(env.HOME, file) : "";
}

/** Where a tool may keep a file for this person, on macOS and on Linux. */
function configPaths(env: Variables, file: string): string[] {
  return [
    homePath(env, `Library/Application Support/${file}`),
    env.XDG_CONFIG_HOME ? path.join(env.XDG_CONFIG_HOME, file) : homePath(env, `.config/${file}`),
  ];
}

/** npm's settings, which pnpm and Yarn 1 read too. They go into a file, so that a project's own still win. */
function npmSettings(env: Variables): ToolSettings {
  const config = readNpmConfig(env);
  const registries = Object.entries(config).filter(([key, value]) => NPM_REGISTRY_KEY.test(key) && value);
  const corepack = env.COREPACK_NPM_REGISTRY ?? config.registry?.replace(/\/$/, "");
  return {
    name: "npm",
    env: {
      COREPACK_NPM_REGISTRY: corepack,
      // Both empty and 0 turn the check off, for a mirror that has no signatures.
      COREPACK_INTEGRITY_KEYS: env.COREPACK_INTEGRITY_KEYS === "" ? "0" : env.COREPACK_INTEGRITY_KEYS,
    },
    files: { [`${HOME_PATH}/.npmrc`]: registries.map(([key, url]) => `${key}=${url}\n`).join("") },
    registries: urlsIn(corepack, ...registries.map(([, url]) => url)),
    caFile: config.cafile?.replace(/^~\//, homePath(env, "/")),
    tokens: Object.entries(config).flatMap(([key, value]) => (NPM_TOKEN_KEY.test(key) ? [value] : [])),
    defaults: config.registry
      ? undefined
      : async () => urlsIn((await askTool(env, "npm", "config", "get", "registry")).stdout),
  };
}

/** A person who has neither Yarn nor a setting for it gets the registry that they gave npm. */
function yarnSettings(env: Variables): ToolSettings {
  const config = readYarnConfig(env);
  const [, classic] = /^"?registry"?\s+"?([^"\s]+)/m.exec(readText(homePath(env, ".yarnrc"))) ?? [];
  const own = env.YARN_NPM_REGISTRY_SERVER ?? env.YARN_REGISTRY ?? config.npmRegistryServer ?? classic;
  const registry = own ?? (findProgram(env, "yarn") ? undefined : readNpmConfig(env).registry);
  const scopes = Object.entries(config.npmScopes).flatMap(([scope, { npmRegistryServer }]) =>
    npmRegistryServer ? [[scope, { npmRegistryServer }] as const] : [],
  );
  const berry = { npmRegistryServer: registry, npmScopes: Object.fromEntries(scopes) };
  return {
    name: "yarn",
    env: {},
    files: {
      [`${HOME_PATH}/.yarnrc`]: registry ? `registry ${JSON.stringify(registry)}\n` : "",
      [`${HOME_PATH}/.yarnrc.yml`]:
        registry || scopes.length > 0 ? `${JSON.stringify(berry, null, 2)}\n` : "",
    },
    registries: urlsIn(registry, ...scopes.map(([, scope]) => scope.npmRegistryServer)),
    caFile: config.httpsCaFilePath,
    tokens: [config, ...Object.values(config.npmScopes)].flatMap((server) => server.npmAuthToken ?? []),
    defaults: own ? undefined : () => yarnDefault(env),
  };
}

async function yarnDefault(env: Variables): Promise<string[]> {
  for (const key of ["registry", "npmRegistryServer"]) {
    const { stdout } = await askTool(env, "yarn", "config", "get", key);
    if (/^https?:\S+\s*$/.test(stdout)) return urlsIn(stdout);
  }
  // Lock files name Yarn's default whatever is set. Corepack, which is kept offline, says where it would fetch Yarn 1.
  const corepackEnv = { ...env, COREPACK_NPM_REGISTRY: "" };
  return urlsIn((await askTool(corepackEnv, "corepack", "yarn@0.0.0", "--version")).stderr).filter((url) =>
    url.endsWith("/yarn-0.0.0.tgz"),
  );
}

function readNpmConfig(env: Variables): Variables {
  const variables: Variables = {};
  for (const [name, value] of Object.entries(env)) {
    const [, key] = /^p?npm_config_(.+)/i.exec(name) ?? [];
    if (key && value) variables[key.toLowerCase()] = value;
  }
  const files = readSettings(
    parseNpmIni,
    variables.globalconfig ?? "/etc/npmrc",
    variables.globalconfig ?? path.join(variables.prefix ?? nodePrefix(env), "etc/npmrc"),
    homePath(env, "Library/Preferences/pnpm/rc"),
    ...configPaths(env, "pnpm/rc"),
    variables.userconfig ?? homePath(env, ".npmrc"),
  );
  const expand = (value: string): string =>
    value.replace(/\$\{(\w+)\??\}/g, (_, name: string) => env[name] ?? "");
  return {
    ...Object.fromEntries(Object.entries(files).map(([key, value]) => [key, expand(value)])),
    ...variables,
  };
}

function nodePrefix(env: Variables): string {
  const node = findProgram(env, "node");
  return node ? path.resolve(realpathSync(node), "../..") : "/";
}

export function findProgram(env: Variables, name: string): string | undefined {
  return programFolders(env)
    .map((folder) => path.join(folder, name))
    .find(existsSync);
}

function readYarnConfig(env: Variables): z.infer<typeof yarnConfig> {
  const text = readText(homePath(env, ".yarnrc.yml"));
  try {
    return text ? yarnConfig.parse(parse(text, { logLevel: "error" })) : { npmScopes: {} };
  } catch {
    return { npmScopes: {} };
  }
}

function pipSettings(env: Variables): ToolSettings {
  const usual = [
    "/etc/xdg/pip/pip.conf",
    "/etc/pip.conf",
    homePath(env, ".pip/pip.conf"),
    ...configPaths(env, "pip/pip.conf"),
  ];
  const files =
    env.PIP_CONFIG_FILE === devNull ? {} : readSettings(parsePythonIni, ...usual, env.PIP_CONFIG_FILE);
  const config = new Map(Object.entries(files).map(([key, value]) => [key.replaceAll("_", "-"), value]));
  const setting = (key: string): string | undefined =>
    env[`PIP_${key.toUpperCase().replaceAll("-", "_")}`] ??
    config.get(`install.${key}`) ??
    config.get(`global.${key}`);

  const index = setting("index-url");
  const urls = {
    PIP_INDEX_URL: index,
    PIP_EXTRA_INDEX_URL: setting("extra-index-url"),
    PIP_FIND_LINKS: urlsIn(setting("find-links")).join(" "),
  };
  return {
    name: "pip",
    env: { ...urls, PIP_TRUSTED_HOST: setting("trusted-host") },
    registries: urlsIn(...Object.values(urls)),
    caFile: setting("cert"),
    defaults: index ? undefined : () => pipDefault(env),
    downloads: pythonDownloadHosts,
  };
}

function uvSettings(env: Variables): ToolSettings {
  const files = env.UV_CONFIG_FILE
    ? [env.UV_CONFIG_FILE]
    : ["/etc/uv/uv.toml", ...configPaths(env, "uv/uv.toml")];
  const config = new Map(Object.entries(readSettings(parseToml, ...files)));
  const setting = (key: string): string | undefined => config.get(key) ?? config.get(`pip.${key}`);
  const indexes = (isDefault: boolean): string[] =>
    [...config].flatMap(([key, url]) => {
      const [, table] = /^(index\.\d+)\.url$/.exec(key) ?? [];
      if (!table || config.get(`${table}.explicit`) === "true") return [];
      return (config.get(`${table}.default`) === "true") === isDefault ? [url] : [];
    });

  const index = env.UV_DEFAULT_INDEX ?? env.UV_INDEX_URL ?? indexes(true)[0] ?? setting("index-url");
  const urls = {
    UV_DEFAULT_INDEX: index,
    UV_INDEX: env.UV_INDEX ?? indexes(false).join(" "),
    UV_EXTRA_INDEX_URL: env.UV_EXTRA_INDEX_URL ?? setting("extra-index-url"),
  };
  return {
    name: "uv",
    env: { ...urls, UV_INSECURE_HOST: env.UV_INSECURE_HOST ?? setting("allow-insecure-host") },
    registries: urlsIn(...Object.values(urls)),
    defaults: index
      ? undefined
      : async () => defaultIndexIn(await askTool(env, "uv", "help", "pip", "install")),
    downloads: pythonDownloadHosts,
  };
}

async function pipDefault(env: Variables): Promise<string[]> {
  for (const pip of ["pip3", "pip"]) {
    // A wide terminal keeps the URL on one line.
    const urls = defaultIndexIn(await askTool({ ...env, COLUMNS: "1000" }, pip, "install", "--help"));
    if (urls.length > 0) return urls;
  }
  return [];
}

function defaultIndexIn(help: { stdout: string }): string[] {
  return urlsIn(/index\s+\((?:by\s+)?default:?\s+<?(https?:[^\s>)]+)/i.exec(help.stdout)?.[1]);
}

/** Any package's page shows where an index keeps files, and pip is the one that every full index has. */
async function pythonDownloadHosts(index: string, fetchPage: FetchPage): Promise<string[]> {
  const { url, body } = await fetchPage(`${index.replace(/\/$/, "")}/pip/`);
  const links = [...body.matchAll(/href=["']([^"'#?]+\.(?:whl|tar\.gz))["'#?]/g)];
  return [url, ...links.flatMap(([, link = ""]) => URL.parse(link, url)?.origin ?? [])];
}

function cargoSettings(env: Variables): ToolSettings {
  const home = env.CARGO_HOME ?? homePath(env, ".cargo");
  const config = readSettings(parseToml, path.join(home, "config.toml"), path.join(home, "config"));
  const variables = Object.entries(env).filter(([name]) => CARGO_INDEX_VARIABLE.test(name));
  const hasIndex = (source: string): boolean =>
    `source.${source}.registry` in config ||
    `registries.${source}.index` in config ||
    `CARGO_REGISTRIES_${source.toUpperCase().replaceAll("-", "_")}_INDEX` in env;
  // A replacement by a folder of this machine would break every build inside.
  const sources = Object.entries(config).filter(
    ([key, value]) => CARGO_SOURCE_KEY.test(key) && (!key.endsWith(".replace-with") || hasIndex(value)),
  );
  const isReplaced = sources.some(([key]) => key === "source.crates-io.replace-with");
  return {
    name: "cargo",
    // Cargo takes a source replacement only from a file, and finds the file only through CARGO_HOME.
    env: { ...Object.fromEntries(variables), CARGO_HOME: sources.length > 0 ? CARGO_HOME : undefined },
    files: {
      [`${CARGO_HOME}/config.toml`]: sources
        .map(([key, value]) => `${key} = ${JSON.stringify(value)}\n`)
        .join(""),
    },
    registries: urlsIn(...[...sources, ...variables].map(([, value]) => value)),
    caFile: config["http.cainfo"],
    tokens: Object.entries(config).flatMap(([key, value]) => (key.endsWith(".token") ? [value] : [])),
    defaults: isReplaced ? undefined : () => cargoDefault(env),
    downloads: cargoDownloadHosts,
  };
}

/**
 * No cargo command prints the default index, so this runs a fetch through a local proxy that records the host and
 * refuses it.
 */
async function cargoDefault(env: Variables): Promise<string[]> {
  const wanted: string[] = [];
  const recorder = createServer().on("connect", (request, client) => {
    wanted.push(`https://${request.url ?? ""}/`);
    client.on("error", () => undefined).end("HTTP/1.1 403 Forbidden\r\n\r\n");
  });
  const folder = await mkdtemp(path.join(tmpdir(), "pitwall-cargo-"));
  try {
    await once(recorder.listen(0, "127.0.0.1"), "listening");
    const manifest = path.join(folder, "Cargo.toml");
    await writeFile(manifest, CARGO_PROBE_MANIFEST);
    const probeEnv = {
      ...env,
      CARGO_HOME: folder,
      CARGO_HTTP_PROXY: `http://127.0.0.1:${(recorder.address() as AddressInfo).port}`,
      CARGO_NET_RETRY: "0",
      CARGO_NET_OFFLINE: "false",
      CARGO_REGISTRIES_CRATES_IO_PROTOCOL: "sparse",
      NO_PROXY: "",
      no_proxy: "",
    };
    const { stderr } = await askTool(probeEnv, "cargo", "fetch", "--manifest-path", manifest);
    // An old cargo asks for a git host instead, which must not count as a registry.
    return stderr.includes("config.json") ? wanted.slice(0, 1) : [];
  } finally {
    recorder.close();
    await rm(folder, { recursive: true, force: true });
  }
}

async function cargoDownloadHosts(index: string, fetchPage: FetchPage): Promise<string[]> {
  const { url, body } = await fetchPage(`${index.replace(/\/$/, "")}/config.json`);
  return [url, z.object({ dl: z.string() }).parse(JSON.parse(body)).dl];
}

function goSettings(env: Variables): ToolSettings {
  const file = readSettings(parseDotenv, ...(env.GOENV ? [env.GOENV] : configPaths(env, "go/env")));
  const settings = Object.fromEntries(GO_VARIABLES.map((name) => [name, env[name] || file[name]]));
  return {
    name: "go",
    env: settings,
    registries: goServers(settings.GOPROXY, settings.GOSUMDB),
    defaults: async () => {
      const [proxies, checksums] = (await askTool(env, "go", "env", "GOPROXY", "GOSUMDB")).stdout.split("\n");
      return goServers(proxies, checksums);
    },
  };
}

/** A proxy may lack its scheme, and a checksum database is `name`, `name+key` or `name+key url`. */
function goServers(proxies = "", checksums = ""): string[] {
  const [database = "", url] = checksums.split(/\s+/);
  const servers = [...proxies.split(/[,|]/), url ?? database.replace(/\+.*/, "")];
  return servers
    .map((server) => server.trim())
    .filter((server) => /^[^/].*[.:]/.test(server))
    .flatMap((server) => urlsIn(server.includes("://") ? server : `https://${server}`));
}

/** The settings in `files`, by dotted key. Later files win. */
function readSettings(parse: (text: string) => Table | null, ...files: (string | undefined)[]): Variables {
  return Object.fromEntries(files.flatMap((file) => Object.entries(flatten(parse(readText(file))))));
}
