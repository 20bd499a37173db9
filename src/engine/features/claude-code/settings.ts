import { readFileSync, statSync } from "node:fs";
import { z } from "zod";
import { messageOf } from "../../../protocol/failure.ts";
import { headline } from "../../../protocol/text.ts";
import { plainText } from "../../base/encoding.ts";
import { parseJsonc } from "../../base/formats.ts";
import { HookGroup, translateHook } from "./hooks.ts";
import type { Offer, Owner } from "./offer.ts";
import { type List, translateRule } from "./rules.ts";

const MAX_BYTES = 1024 * 1024;
const LISTS: List[] = ["deny", "ask", "allow"];

const rules = z.array(z.string()).max(2000).default([]);
const Settings = z.looseObject({
  permissions: z.looseObject({ allow: rules, ask: rules, deny: rules }).prefault({}),
  hooks: z.record(z.string(), z.array(HookGroup)).default({}),
  disableAllHooks: z.boolean().optional(),
});
type Settings = z.infer<typeof Settings>;

const OTHER_KEYS: Record<string, string> = {
  "permissions.defaultMode": "The modes differ. Choose one with approvals.mode.",
  "permissions.additionalDirectories": "A sandbox holds one repository.",
  env: "Name your variables in sandbox.env.",
  model: "Set model.name.",
  apiKeyHelper: "Set model.keyCommand.",
};

export interface SettingsFile {
  file: string;
  owner: Owner;
}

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
  const translated = read.flatMap(({ from, owner, settings }) =>
    LISTS.flatMap((list) =>
      settings.permissions[list].map((written) => ({
        from,
        owner,
        list,
        written,
        ...translateRule(list, written),
      })),
    ),
  );
  // An allow rule without the exception that went with it would allow more than it did.
  const lost = translated.filter((each) => each.list !== "allow" && "reason" in each && each.program);
  for (const each of translated) {
    const { from, owner, list, written, program } = each;
    const exception =
      list === "allow" &&
      program &&
      lost.find((other) => [program, other.program].includes("*") || other.program === program);
    if ("reason" in each) skip(from, `${list} ${written}`, each.reason);
    else if (exception)
      skip(from, `${list} ${written}`, `Its exception, ${exception.written}, could not be taken.`);
    else if (list === "allow" && read.length < files.length)
      skip(from, `${list} ${written}`, "A file that could not be read may hold exceptions to it.");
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
