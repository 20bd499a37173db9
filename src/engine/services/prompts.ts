import { existsSync } from "node:fs";
import path from "node:path";
import { z } from "zod";
import { readAsset } from "../../assets.ts";
import { printable } from "../../protocol/text.ts";
import { Effort } from "../../protocol/values.ts";
import { readTextFile } from "../base/encoding.ts";
import type { Folders } from "../base/folders.ts";
import type { ProviderData, ProviderTool, ToolDefinition } from "./model/provider.ts";

const MAX_FILES_LISTED = 100;

/** All that defines an agent. It is stored whole and named by its hash, and a session resends its own even after an upgrade. */
export const AgentVersion = z.object({
  /** Left out for Anthropic. */
  provider: z.string().optional(),
  model: z.string(),
  effort: Effort.nullable(),
  system: z.string(),
  tools: z.array(z.custom<ToolDefinition | ProviderTool>()),
  thinking: z.custom<ProviderData>().nullable(),
  providerOptions: z.custom<ProviderData>().optional(),
  /** For a hosted agent, whose own prompt and tools are its maker's. */
  program: z.object({ name: z.string(), version: z.string().nullable() }).optional(),
  /** These two reach the model in the opening message and through tools. */
  memory: z.string().default(""),
  skills: z.array(z.object({ name: z.string(), description: z.string(), text: z.string() })).default([]),
});

export type AgentVersion = z.infer<typeof AgentVersion>;

/** From the warehouse's row for it. */
export function definitionOf({ definition }: { definition: string }): AgentVersion {
  return AgentVersion.parse(JSON.parse(definition));
}

/** One of the files in `prompts/`, or the person's own of the same name, from `prompts/` beside their config. */
export function readPrompt(
  { config }: Folders,
  name:
    | "system"
    | "hosted"
    | "terminal"
    | "summary"
    | "explore"
    | "initializer"
    | "environment"
    | "subtask"
    | "question"
    | "pairing"
    | "review"
    | "second-opinion",
): string {
  const own = path.join(path.dirname(config), "prompts", `${name}.md`);
  const text = existsSync(own) ? readTextFile(own).replaceAll("\r\n", "\n") : "";
  return text.trim() ? text : readAsset("prompts", `${name}.md`).toString();
}

export function systemPrompt(
  folders: Folders,
  instructions: string,
  name: "system" | "hosted" | "terminal" = "system",
): string {
  const shared = readPrompt(folders, name);
  return instructions ? `${shared.trimEnd()}\n\n# From the developer\n\n${instructions}\n` : shared;
}

/** Marks every line of someone else's text, so that nothing in it can end the quotation or open a tag of the prompt. */
export function quoted(text: string): string {
  return printable(text.replace(/\r\n?/g, "\n").trimEnd())
    .replace(/<(?=[\s/]*(project|goal|instruction|pitwall|earlier)\b)/gi, "&lt;")
    .replace(/^/gm, "> ");
}

export function fileList(files: string[]): string {
  const more = files.length - MAX_FILES_LISTED;
  return [...files.slice(0, MAX_FILES_LISTED), ...(more > 0 ? [`and ${more} more`] : [])].join("\n");
}
