// Version managers, whose shims die when a project pins a version that is not installed, or the home folder is another.
import { existsSync, readFileSync } from "node:fs";
import path from "node:path";
import { parse } from "smol-toml";
import { z } from "zod";
import type { Host } from "../backend.ts";
import { attempt, entriesOf } from "./etc.ts";

type Variables = Host["env"];

export interface Manager {
  name: string;
  root: string;
  /** Names the root. */
  variable: string;
  /** The folder on PATH that stands for whichever version applies. */
  shims: string;
  /** The folders of its installations, the newest of each tool first. */
  installed: () => string[];
  /** Those that the person uses outside any project. */
  defaults: () => string[];
}

const voltaPlatform = z.object({
  node: z.object({ runtime: z.string(), npm: z.string().nullish() }),
  yarn: z.string().nullish(),
  pnpm: z.string().nullish(),
});
const miseVersion = z.union([z.string(), z.object({ version: z.string() }).transform((it) => it.version)]);
const miseConfig = z.object({ tools: z.record(z.string(), z.union([miseVersion, z.array(miseVersion)])) });

export const textOf = (file: string): string => attempt(() => readFileSync(file, "utf8")) ?? "";

/** The entries of a folder, as paths, the highest version first. */
export function newestIn(folder: string): string[] {
  return entriesOf(folder)
    .map(({ name }) => name)
    .filter((name) => !name.startsWith("."))
    .map((name) => ({ name, key: name.replace(/\d+/g, (digits) => digits.padStart(12, "0")) }))
    .sort((a, b) => (a.key < b.key ? 1 : -1))
    .map(({ name }) => path.join(folder, name));
}

export function dataHome(env: Variables, home: string): string {
  return env.XDG_DATA_HOME ?? `${home}/.local/share`;
}

/** Those that are installed, on PATH or not. */
export function findManagers(env: Variables, home: string): Manager[] {
  const entries = (env.PATH ?? "").split(":").filter((entry) => path.isAbsolute(entry));
  const rootOf = (name: string, variable: string, usual = `${home}/.${name}`): string => {
    const shims = entries.find((entry) => new RegExp(`/\\.?${name}/shims/?$`).test(entry));
    return path.resolve("/", shims ? path.dirname(shims) : (env[variable] ?? usual));
  };

  const likeRbenv = (name: string): Manager => {
    const variable = `${name.toUpperCase()}_ROOT`;
    const root = rootOf(name, variable);
    const installed = (): string[] => newestIn(`${root}/versions`);
    const defaults = (): string[] =>
      (env[`${name.toUpperCase()}_VERSION`] ?? textOf(`${root}/version`))
        .split(/[\s:]+/)
        .flatMap((version) => matching(installed(), version));
    return { name, root, variable, shims: `${root}/shims`, installed, defaults };
  };

  const likeAsdf = (name: string, variable: string, usual?: string): Manager => {
    const root = rootOf(name, variable, usual);
    const defaults = (): string[] =>
      [...(name === "mise" ? miseTools(env, home) : []), ...toolVersions(home)].flatMap(([tool, version]) => {
        const folder = name === "mise" ? tool.replace(/[:/]/g, "-").replace(/^nodejs$/, "node") : tool;
        return matching(newestIn(`${root}/installs/${folder}`), version);
      });
    const installed = (): string[] => newestIn(`${root}/installs`).flatMap(newestIn);
    return { name, root, variable, shims: `${root}/shims`, installed, defaults };
  };

  return [
    ...["pyenv", "rbenv", "nodenv", "goenv", "jenv"].map(likeRbenv),
    likeAsdf("asdf", "ASDF_DATA_DIR"),
    likeAsdf("mise", "MISE_DATA_DIR", `${dataHome(env, home)}/mise`),
    volta(rootOf("volta", "VOLTA_HOME")),
  ].filter(({ root }) => existsSync(root));
}

/** `3.11` stands for the newest 3.11. */
function matching(installed: string[], version: string): string[] {
  const exact = installed.find((folder) => path.basename(folder) === version);
  const found = exact ?? installed.find((folder) => path.basename(folder).startsWith(`${version}.`));
  return found ? [found] : [];
}

function toolVersions(home: string): (readonly [tool: string, version: string])[] {
  return textOf(`${home}/.tool-versions`)
    .split("\n")
    .flatMap((line) => {
      const [tool = "", ...versions] = line.replace(/#.*/, "").trim().split(/\s+/);
      return versions.map((version) => [tool, version] as const);
    });
}

function miseTools(env: Variables, home: string): (readonly [tool: string, version: string])[] {
  const file = `${env.XDG_CONFIG_HOME ?? `${home}/.config`}/mise/config.toml`;
  const tools = attempt(() => miseConfig.parse(parse(textOf(file))).tools) ?? {};
  return Object.entries(tools).flatMap(([tool, versions]) =>
    [versions].flat().map((version) => [tool, version] as const),
  );
}

function volta(root: string): Manager {
  const image = `${root}/tools/image`;
  const defaults = (): string[] => {
    const platform = attempt(() =>
      voltaPlatform.parse(JSON.parse(textOf(`${root}/tools/user/platform.json`))),
    );
    const { node, yarn, pnpm } = platform ?? {};
    return Object.entries({ npm: node?.npm, yarn, pnpm, node: node?.runtime }).flatMap(([tool, version]) =>
      version ? [`${image}/${tool}/${version}`] : [],
    );
  };
  const installed = (): string[] =>
    newestIn(image)
      .flatMap(newestIn)
      .flatMap((folder) => (path.basename(folder).startsWith("@") ? newestIn(folder) : [folder]));
  return { name: "volta", root, variable: "VOLTA_HOME", shims: `${root}/bin`, installed, defaults };
}

/** Where an installation has its programs. An unpacked archive may have them at its top, or one folder down. */
export function programFoldersOf(installation: string): string[] {
  if (existsSync(`${installation}/bin`) && !existsSync(`${installation}/go/bin`))
    return [`${installation}/bin`];
  const below = entriesOf(installation).filter((entry) => entry.isDirectory());
  return [
    installation,
    ...below.flatMap(({ name }) => [`${installation}/${name}/bin`, `${installation}/${name}`]),
  ];
}
