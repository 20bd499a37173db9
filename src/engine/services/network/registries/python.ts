import { devNull } from "node:os";
import { configPaths, homePath, readIni, readToml } from "../config-files.ts";
import { askTool, type FetchPage, type ToolSettings, urlsIn } from "./tool.ts";

export function pipSettings(env: Record<string, string>): ToolSettings {
  const usual = [
    "/etc/xdg/pip/pip.conf",
    "/etc/pip.conf",
    homePath(env, ".pip/pip.conf"),
    ...configPaths(env, "pip/pip.conf"),
  ];
  const files = env.PIP_CONFIG_FILE === devNull ? {} : readIni(...usual, env.PIP_CONFIG_FILE);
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
    downloads: fileHosts,
  };
}

export function uvSettings(env: Record<string, string>): ToolSettings {
  const files = env.UV_CONFIG_FILE
    ? [env.UV_CONFIG_FILE]
    : ["/etc/uv/uv.toml", ...configPaths(env, "uv/uv.toml")];
  const config = new Map(files.flatMap((file) => Object.entries(readToml(file))));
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
    downloads: fileHosts,
  };
}

async function pipDefault(env: Record<string, string>): Promise<string[]> {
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
async function fileHosts(index: string, fetchPage: FetchPage): Promise<string[]> {
  const { url, body } = await fetchPage(`${index.replace(/\/$/, "")}/pip/`);
  const links = [...body.matchAll(/href=["']([^"'#?]+\.(?:whl|tar\.gz))["'#?]/g)];
  return [url, ...links.flatMap(([, link = ""]) => URL.parse(link, url)?.origin ?? [])];
}
