import { existsSync, realpathSync } from "node:fs";
import path from "node:path";
import { parse } from "yaml";
import { z } from "zod";
import { HOME_PATH } from "../../../../sandbox/backend.ts";
import { configPaths, homePath, readIni, readText } from "../config-files.ts";
import { askTool, programFolders, type ToolSettings, urlsIn } from "./tool.ts";

const REGISTRY_KEY = /^(@[\w.-]+:)?registry$/;
const TOKEN_KEY = /(^|:)_(auth|authToken|password)$/i;

const yarnServer = z.object({
  npmRegistryServer: z.string().optional(),
  npmAuthToken: z.string().optional(),
});
const yarnConfig = yarnServer.extend({
  npmScopes: z.record(z.string(), yarnServer).default({}),
  httpsCaFilePath: z.string().optional(),
});

/** npm's settings, which pnpm and Yarn 1 read too. They go into a file, so that a project's own still win. */
export function npmSettings(env: Record<string, string>): ToolSettings {
  const config = readNpmConfig(env);
  const registries = Object.entries(config).filter(([key, value]) => REGISTRY_KEY.test(key) && value);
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
    tokens: Object.entries(config).flatMap(([key, value]) => (TOKEN_KEY.test(key) ? [value] : [])),
    defaults: config.registry
      ? undefined
      : async () => urlsIn((await askTool(env, "npm", "config", "get", "registry")).stdout),
  };
}

/** A person who has neither Yarn nor a setting for it gets the registry that they gave npm. */
export function yarnSettings(env: Record<string, string>): ToolSettings {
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

async function yarnDefault(env: Record<string, string>): Promise<string[]> {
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

function readNpmConfig(env: Record<string, string>): Record<string, string> {
  const variables: Record<string, string> = {};
  for (const [name, value] of Object.entries(env)) {
    const [, key] = /^p?npm_config_(.+)/i.exec(name) ?? [];
    if (key && value) variables[key.toLowerCase()] = value;
  }
  const files = readIni(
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

function nodePrefix(env: Record<string, string>): string {
  const node = findProgram(env, "node");
  return node ? path.resolve(realpathSync(node), "../..") : "/";
}

function findProgram(env: Record<string, string>, name: string): string | undefined {
  return programFolders(env)
    .map((folder) => path.join(folder, name))
    .find(existsSync);
}

function readYarnConfig(env: Record<string, string>): z.infer<typeof yarnConfig> {
  const text = readText(homePath(env, ".yarnrc.yml"));
  try {
    return text ? yarnConfig.parse(parse(text, { logLevel: "error" })) : { npmScopes: {} };
  } catch {
    return { npmScopes: {} };
  }
}
