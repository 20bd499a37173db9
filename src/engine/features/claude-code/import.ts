import { existsSync, lstatSync } from "node:fs";
import path from "node:path";
import { isDeepStrictEqual } from "node:util";
import type { ClaudeCodeImport } from "../../../protocol/commands/customization.ts";
import type { Environment } from "../../../protocol/environment.ts";
import { homeOf, readConfigKey, writeConfigKey } from "../../base/config/file.ts";
import { CONFIG_FILE, type Folders } from "../../base/folders.ts";
import { commandsIn } from "../../services/custom-commands.ts";
import { realPathWithin } from "../../services/environment/project-folder.ts";
import { findRoot } from "../../services/git/checkout.ts";
import { Git } from "../../services/git/git.ts";
import {
  isTracked,
  MAX_INSTRUCTIONS_LENGTH,
  personalDocument,
  type Surroundings,
  withImports,
} from "../../services/guides.ts";
import type { Handlers } from "../../tasks/handlers.ts";
import type { Addition, Offer, SettingsFile } from "./settings.ts";

// Imports a Claude Code set-up. Instructions and commands are not copied: the config names their files,
// so both programs go on reading the same ones.

const SHARED_SETTINGS = ".claude/settings.json";
const LOCAL_SETTINGS = ".claude/settings.local.json";

const LOCAL_INSTRUCTIONS = "CLAUDE.local.md";

const UNREAD_FOLDERS = {
  agents: "pitwall's named agents have another form.",
  rules: "To use one, name it in `instructions` or import it from CLAUDE.md.",
  "output-styles": "pitwall has no output styles.",
};

/** A list in a config file, and what it is to gain. */
interface Target {
  file: string;
  key: string[];
  has: unknown[];
  gains: unknown[];
}

export function claudeCodeHandlers(folders: Folders): Pick<Handlers, "claude-code.import"> {
  return {
    async "claude-code.import"({ apply }, { caller }) {
      const plan = await planImport(folders.config, await findRoot(caller.cwd), caller.env);
      return apply ? plan.apply() : plan.offered;
    },
  };
}

/**
 * What Claude Code's files hold that pitwall's configs lack, and the way to add it. What came from the repository
 * goes into the repository's config, where it widens nothing until it is trusted.
 */
export async function planImport(
  personalFile: string,
  root: string,
  env: Environment,
): Promise<{ offered: ClaudeCodeImport; apply: () => ClaudeCodeImport }> {
  const { offerSettings } = await import("./settings.ts");
  const around = { home: homeOf(env), repo: new Git(root) };
  const folder = path.resolve(env.CLAUDE_CONFIG_DIR || path.join(around.home, ".claude"));
  const [files, instructions, commands] = await Promise.all([
    settingsFiles(folder, around.repo),
    offerInstructions(folder, around),
    offerCommands(folder, around),
  ]);
  const offers = [offerSettings(files, [around.home, root]), instructions, commands];
  const shown = (file: string): string =>
    file.startsWith(root + path.sep) ? path.relative(root, file) : withTilde(file, around.home);
  const skipped = offers
    .flatMap((offer) => offer.skipped)
    .map((item) => ({ ...item, from: shown(item.from) }));
  const offered: ClaudeCodeImport = { applied: false, found: [], present: commands.inPlace, skipped };

  const targets = new Map<string, Target>();
  function targetOf({ owner, key: inner }: Addition): Target {
    const file = owner === "repository" ? path.join(root, CONFIG_FILE) : personalFile;
    const key = owner === "person, here" ? ["projects", root, ...inner] : inner;
    const id = JSON.stringify([file, key]);
    const target = targets.get(id) ?? { file, key, has: listAt(file, key), gains: [] };
    targets.set(id, target);
    return target;
  }
  const isLinked = lstatSync(path.join(root, CONFIG_FILE), { throwIfNoEntry: false })?.isSymbolicLink();
  for (const addition of offers.flatMap(({ additions }) => additions)) {
    const { owner, what, value, widens } = addition;
    const from = shown(addition.from);
    if (owner === "repository" && isLinked) {
      skipped.push({ from, what, reason: `${CONFIG_FILE} is a link, and is not written through.` });
      continue;
    }
    const { file, has, gains } = targetOf(addition);
    const holds = (list: unknown[]): boolean => list.some((item) => isDeepStrictEqual(item, value));
    if (holds(has)) offered.present++;
    if (holds(has) || holds(gains)) continue;
    gains.push(value);
    const into = owner === "person, here" ? `${shown(file)} (for this project)` : shown(file);
    offered.found.push({ from, what, into, needsTrust: widens && owner === "repository" });
  }

  function apply(): ClaudeCodeImport {
    for (const { file, key, gains } of targets.values()) {
      // Item by item where there is a list, which keeps the comments in it.
      if (listAt(file, key).length > 0) for (const value of gains) writeConfigKey(file, [...key, -1], value);
      else if (gains.length > 0) writeConfigKey(file, key, gains);
    }
    return { ...offered, applied: true };
  }
  return { offered, apply };
}

async function settingsFiles(folder: string, repo: Git): Promise<SettingsFile[]> {
  const [shared, local] = [path.join(repo.folder, SHARED_SETTINGS), path.join(repo.folder, LOCAL_SETTINGS)];
  // The name says that it is the person's, but a repository can commit it, link to it or bring it in a submodule.
  const isOwn =
    realPathWithin(repo.folder, LOCAL_SETTINGS) === local &&
    !existsSync(path.join(repo.folder, ".claude/.git")) &&
    !(await isTracked(repo, LOCAL_SETTINGS));
  const files: SettingsFile[] = [
    { file: path.join(folder, "settings.json"), owner: "person" },
    { file: shared, owner: "repository" },
    { file: local, owner: isOwn ? "person, here" : "repository" },
  ];
  return files.filter(({ file }) => existsSync(file));
}

function listAt(file: string, key: string[]): unknown[] {
  const list = readConfigKey(file, key);
  return Array.isArray(list) ? list : [];
}

async function offerInstructions(folder: string, around: Surroundings): Promise<Offer> {
  const offer: Offer = { additions: [], skipped: [] };
  const sources = [
    { from: path.join(folder, "CLAUDE.md"), owner: "person" },
    { from: path.join(around.repo.folder, LOCAL_INSTRUCTIONS), owner: "person, here" },
  ] as const;
  for (const { from, owner } of sources.filter((source) => existsSync(source.from))) {
    const skip = (what: string, reason: string): void => void offer.skipped.push({ from, what, reason });
    if (owner !== "person" && (await isTracked(around.repo, LOCAL_INSTRUCTIONS))) {
      skip("all of it", "git tracks it, so it is the repository's and not yours.");
      continue;
    }
    const document = await personalDocument(from, around);
    if (!document) skip("all of it", "It is not a text file of at most 1 MB.");
    if (!document?.text) continue;
    const { text, missing } = await withImports(document);
    for (const name of missing)
      skip(`@${name}`, "No text file is there, or it is more than four imports away.");
    if (text.length > MAX_INSTRUCTIONS_LENGTH)
      skip("its end", `Agents get the first ${MAX_INSTRUCTIONS_LENGTH} characters.`);
    const what = `your instructions (${text.length} characters with their imports)`;
    const value = owner === "person" ? withTilde(from, around.home) : LOCAL_INSTRUCTIONS;
    offer.additions.push({ from, owner, what, key: ["instructions"], value, widens: false });
  }
  return offer;
}

/** The repository's commands need no import, and `inPlace` counts them. */
async function offerCommands(
  folder: string,
  { home, repo }: Surroundings,
): Promise<Offer & { inPlace: number }> {
  const from = path.join(folder, "commands");
  const ofRepository = path.join(repo.folder, ".claude");
  const [own, shared] = await Promise.all([
    commandsIn(from, null),
    commandsIn(path.join(ofRepository, "commands"), repo.folder),
  ]);
  const unused = [...own.commands, ...shared.commands].flatMap(({ file, template }) =>
    template.ignored.map((what) => ({ from: file, what, reason: "The task's own settings hold." })),
  );
  const unread = [folder, ofRepository].flatMap((parent) =>
    Object.entries(UNREAD_FOLDERS).flatMap(([name, reason]) =>
      existsSync(path.join(parent, name)) ? [{ from: parent, what: `${name}/`, reason }] : [],
    ),
  );
  const what = own.commands.map(({ name }) => `/${name}`).join(", ");
  return {
    additions: what
      ? [{ from, owner: "person", what, key: ["commands"], value: withTilde(from, home), widens: false }]
      : [],
    skipped: [...own.skipped, ...shared.skipped, ...unused, ...unread],
    inPlace: shared.commands.length,
  };
}

function withTilde(file: string, home: string): string {
  return file.startsWith(home + path.sep) ? `~${file.slice(home.length)}` : file;
}
