import { readFileSync, statSync } from "node:fs";
import { z } from "zod";
import type { Skipped } from "../../../protocol/commands/customization.ts";
import { messageOf } from "../../../protocol/failure.ts";
import { headline } from "../../../protocol/text.ts";
import { type AfterEditHook, MAX_HOOK_SECONDS } from "../../../protocol/values.ts";
import { plainText } from "../../base/encoding.ts";
import { parseJsonc } from "../../base/formats.ts";
import { parseAuthority } from "../../services/network/hosts.ts";
import { matchLoosely, parseRule } from "../../services/policy/rules.ts";

// Translates the permission rules and hooks in Claude Code's settings files into pitwall's config.

const HARMLESS_KEYS = ["type", "command", "timeout", "statusMessage"];

const MAX_BYTES = 1024 * 1024;
const LISTS: List[] = ["deny", "ask", "allow"];

const OTHER_KEYS: Record<string, string> = {
  "permissions.defaultMode": "The modes differ. Choose one with approvals.mode.",
  "permissions.additionalDirectories": "A sandbox holds one repository.",
  env: "Name your variables in sandbox.env.",
  model: "Set model.name.",
  apiKeyHelper: "Set model.keyCommand.",
};

const SHELL_SYNTAX = /[|&;<>()$`\n]/;
const QUOTED = /'[^']*'|"[^"$`]*"/g;
const SERVER_TOOL = /^mcp__[\w-]+(__\*)?$/;
/** What Claude Code's `*` may stand for, as it runs across words. */
const WILDCARD_SAMPLES = ["", "x", "x y", "x -z y"];

const NO_PATH_RULES =
  "pitwall has no rules for paths. An agent sees only committed files and those in .worktreeinclude.";

/** Whose a file is, and so which config may take its contents. */
export type Owner = "person" | "person, here" | "repository";

/** One more item for a list in a config. */
export interface Addition {
  from: string;
  what: string;
  owner: Owner;
  key: string[];
  value: unknown;
  widens: boolean;
}

export interface Offer {
  additions: Addition[];
  skipped: Skipped[];
}

export const HookGroup = z.object({
  matcher: z.string().optional(),
  hooks: z.array(
    z.looseObject({
      type: z.string(),
      command: z.string().optional(),
      timeout: z.number().positive().optional(),
    }),
  ),
});
type HookGroup = z.infer<typeof HookGroup>;

const rules = z.array(z.string()).max(2000).default([]);
const Settings = z.looseObject({
  permissions: z.looseObject({ allow: rules, ask: rules, deny: rules }).prefault({}),
  hooks: z.record(z.string(), z.array(HookGroup)).default({}),
  disableAllHooks: z.boolean().optional(),
});
type Settings = z.infer<typeof Settings>;

export interface SettingsFile {
  file: string;
  owner: Owner;
}

export type List = "allow" | "ask" | "deny";

/** `program` names what a rule about the shell or the web was for, even one that could not be taken. */
export type Translation = ({ rule: string } | { reason: string }) & { program?: string };

/** The rules and hooks of Claude Code's settings files, which are given from the weakest to the strongest. */
export function offerSettings(files: SettingsFile[], hostFolders: string[]): Offer {
  const offer: Offer = { additions: [], skipped: [] };
  const skip = (from: string, what: string, reason: string): void =>
    void offer.skipped.push({ from, what: headline(what, 100), reason });
  const read = files.flatMap(({ file: from, owner }) => {
    try {
      return [{ from, owner, settings: readSettings(from) }];
    } catch (error) {
      skip(from, "all of it", messageOf(error));
      return [];
    }
  });
  const translated = read
    .flatMap(({ from, owner, settings }) =>
      LISTS.flatMap((list) => settings.permissions[list].map((written) => ({ from, owner, list, written }))),
    )
    .map((each) => ({ ...each, ...translateRule(each.list, each.written) }));
  // An allow rule without the exception that went with it would allow more than it did.
  const lost = translated.filter((each) => each.list !== "allow" && "reason" in each && each.program);
  for (const each of translated) {
    const { from, owner, list, written, program } = each;
    const exception =
      list === "allow" &&
      program &&
      lost.find((other) => [program, other.program].includes("*") || other.program === program);
    const original = `${list} ${written}`;
    if ("reason" in each) skip(from, original, each.reason);
    else if (exception) skip(from, original, `Its exception, ${exception.written}, could not be taken.`);
    else if (list === "allow" && read.length < files.length)
      skip(from, original, "A file that could not be read may hold exceptions to it.");
    else {
      const [what, key] = [`${list} ${each.rule}`, ["approvals", list]];
      offer.additions.push({ from, owner, what, key, value: each.rule, widens: list === "allow" });
    }
  }

  const hooksAreOff = read.flatMap(({ settings }) => settings.disableAllHooks ?? []).at(-1);
  for (const { from, owner, settings } of read) {
    for (const [event, groups] of Object.entries(settings.hooks)) {
      for (const [matcher, written] of groups.flatMap((group) =>
        group.hooks.map((hook) => [group.matcher, hook] as const),
      )) {
        const result = hooksAreOff
          ? { reason: "disableAllHooks is set." }
          : translateHook(event, matcher, written, hostFolders);
        if ("reason" in result) skip(from, `${event} hook ${written.command ?? written.type}`, result.reason);
        else {
          const what = `after each edit, run ${result.hook.command}`;
          offer.additions.push({ from, owner, what, key: ["afterEdit"], value: result.hook, widens: true });
        }
      }
    }
    for (const key of otherKeys(settings))
      skip(from, key, OTHER_KEYS[key] ?? "pitwall does not take this setting.");
  }
  return offer;
}

/** An allow rule may come out allowing less, and the others stopping more. Never the other way round. */
export function translateRule(list: List, written: string): Translation {
  const [, tool = "", inner] = /^([^(]*)(?:\(([^]*)\))?$/.exec(written.trim()) ?? [];
  if (tool === "Bash") {
    const pattern = (inner ?? "*").trim().replace(/\\([()])/g, "$1");
    return shellRule(list, pattern.replace(/:\*$/, " *"));
  }
  if (inner === undefined && (SERVER_TOOL.test(tool) || (list !== "allow" && /^mcp__[\w*-]+$/.test(tool))))
    return { rule: tool };
  if (["Read", "Edit", "Write", "MultiEdit", "NotebookEdit", "Glob", "Grep"].includes(tool))
    return { reason: NO_PATH_RULES };
  return tool === "WebFetch" ? fetchRule(inner) : { reason: "pitwall has no such tool, or no rules for it." };
}

export function translateHook(
  event: string,
  matcher: string | undefined,
  written: HookGroup["hooks"][number],
  hostFolders: string[],
): { hook: AfterEditHook } | { reason: string } {
  const { type, command, timeout } = written;
  const tools = (["edit", "write"] as const).filter((tool) =>
    matchesTool(matcher, tool === "edit" ? "Edit" : "Write"),
  );
  if (event !== "PostToolUse" || tools.length === 0)
    return { reason: "pitwall runs hooks only after an edit." };
  if (type !== "command" || !command?.trim() || command.includes("\0"))
    return { reason: "It is not a command." };
  const extra = Object.keys(written).find((key) => !HARMLESS_KEYS.includes(key));
  if (extra) return { reason: `pitwall has nothing like its "${extra}".` };
  if (
    /(^|[\s"'=])~\/|\$\{?(HOME|CLAUDE_PLUGIN_ROOT)\b/.test(command) ||
    hostFolders.some((folder) => command.includes(`${folder}/`))
  )
    return { reason: "It names a file of this machine, which no sandbox has." };
  return {
    hook: {
      command,
      ...(tools.length === 1 && { tool: tools[0] }),
      ...(timeout !== undefined && { seconds: Math.min(timeout, MAX_HOOK_SECONDS) }),
    },
  };
}

/** A list of names, or else a regular expression. */
function matchesTool(matcher: string | undefined, tool: string): boolean {
  if (!matcher || matcher === "*") return true;
  if (/^[\w|, -]+$/.test(matcher)) return matcher.split(/[|, ]+/).includes(tool);
  try {
    return new RegExp(matcher).test(tool);
  } catch {
    return false;
  }
}

function otherKeys(settings: Settings): string[] {
  return [
    ...Object.keys(settings.permissions).flatMap((key) =>
      LISTS.some((list) => list === key) ? [] : `permissions.${key}`,
    ),
    ...Object.keys(settings).filter((key) => key !== "$schema" && !Object.hasOwn(Settings.shape, key)),
  ];
}

function readSettings(file: string): Settings {
  const stats = statSync(file);
  if (!stats.isFile() || stats.size > MAX_BYTES) throw new Error("It is not a file of at most 1 MB.");
  const { value, badLine } = parseJsonc(plainText(readFileSync(file)), { allowEmptyContent: true });
  if (badLine) throw new Error(`It is not valid JSON, at line ${badLine}.`);
  const { data, error } = Settings.safeParse(value ?? {});
  if (data) return data;
  const [issue] = error.issues;
  throw new Error(`${issue?.path.join(".") || "Its content"} is wrong (${issue?.message}).`);
}

function fetchRule(inner = "domain:*"): Translation {
  const program = "web_fetch";
  const [, host = ""] = /^domain:\s*(\S+)$/.exec(inner.trim()) ?? [];
  const name = host.replace(/^\*\./, "");
  return host === "*" || (!name.includes("*") && parseAuthority(name))
    ? { program, rule: `${program} ${host}` }
    : { program, reason: "pitwall's rules name a host or *.host." };
}

function shellRule(list: List, pattern: string): Translation {
  const words = parseRule(pattern).words;
  const program = /^[\w./-]+(?=\s|$)/.exec(pattern)?.[0] ?? "*";
  if (words.length === 0) return { reason: "It names no command." };
  if (SHELL_SYNTAX.test(pattern.replace(QUOTED, "")))
    return { program, reason: "pitwall's rules match one command, without pipes, lists or variables." };
  // `ls*` goes on over later words, and in pitwall that takes a star of its own.
  const rule = /[^\s\\]\*$/.test(pattern) ? `${pattern} *` : pattern;
  if (list === "allow") {
    if (pattern === "*") return { reason: 'It would end every question. Mode "auto" comes closest.' };
    const isLoose = /(^|\s)\*\s/.test(pattern) || /\*.*\s\*$/.test(pattern);
    return isLoose
      ? { reason: "Here a lone * also matches nothing, so it would allow more." }
      : { rule, program };
  }
  const wide = rule.replace(/(?<=^|\s)\*(?=\S)/g, "* *").replace(/(?<=\S)\* (?!\*)/g, "* * ");
  const samples = WILDCARD_SAMPLES.map((filling) => parseRule(pattern.replaceAll("*", filling)).words);
  const stopsAll = samples.every(
    (sample) => sample.length === 0 || matchLoosely(parseRule(wide), sample) === "yes",
  );
  return stopsAll
    ? { rule: wide, program }
    : { program, reason: "Here a * inside a word stays in that word, so it would stop less." };
}
