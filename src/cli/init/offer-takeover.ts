import { locateFolders } from "../../engine/base/folders.ts";
import { planTakeover } from "../../engine/features/claude-code/take-over.ts";
import type { ClaudeCodeImport } from "../../protocol/commands/customization.ts";
import { claudeCodeImportLines } from "../../protocol/present/reports.ts";
import { plural } from "../../protocol/text.ts";
import { print, styled, tell } from "../output.ts";
import { confirm, hasTerminal } from "../prompt.ts";
import type { InitOptions } from "./run-init.ts";

/** Null when the person has said not to look. */
export async function offerTakeover(
  root: string,
  { claudeCode, yes, json }: InitOptions,
): Promise<ClaudeCodeImport | null> {
  if (claudeCode === false) return null;
  const { offered, apply } = await planTakeover(locateFolders(process.env).config, root, process.env);
  const { found, skipped, present } = offered;
  const takeover = found.length > 0 && (claudeCode ?? yes) ? apply() : offered;
  if (!json && found.length + skipped.length + present > 0)
    print({}, null, () =>
      claudeCodeImportLines(takeover).map((line) => styled(line, line.startsWith(" ") ? undefined : "bold")),
    );
  if (takeover.applied || found.length === 0) return takeover;
  if (hasTerminal() && !json && (await confirm("Take these over?"))) {
    const applied = apply();
    tell(`Took over ${plural(found.length, "item")}.`);
    return applied;
  }
  tell("Nothing was taken over from Claude Code. To do that: pitwall init --claude-code", "yellow");
  return takeover;
}
