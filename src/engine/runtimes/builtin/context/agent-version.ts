import type Anthropic from "@anthropic-ai/sdk";
import { z } from "zod";
import { type Binding, Effort } from "../../../../protocol/values.ts";
import type { Folders } from "../../../base/folders.ts";
import { Persona } from "../../../services/agents.ts";
import { readPrompt } from "../../../services/prompts.ts";
import { searchTools } from "../../../services/web/search.ts";
import type { TaskHandle } from "../../../workspace/task-handle.ts";

/** Stored whole, and named by its hash. A session resends its own, even after pitwall is upgraded. */
export const AgentVersion = z.object({
  model: z.string(),
  effort: Effort.nullable(),
  system: z.string(),
  tools: z.array(z.custom<Anthropic.Tool | Anthropic.WebSearchTool20250305>()),
  /** Null for a plain server, which gets no thinking, effort or cache breakpoints. */
  thinking: z.custom<Anthropic.ThinkingConfigParam>().nullable(),
  /** These two reach the model in the opening message and through tools. */
  memory: z.string().default(""),
  skills: z.array(z.object({ name: z.string(), description: z.string(), text: z.string() })).default([]),
});

export type AgentVersion = z.infer<typeof AgentVersion>;

type Role = "initializer" | "coder";

/** The version that the task's next session runs on. */
export function agentVersionOf(
  { journal, folders, task, role }: TaskHandle,
  tools: Anthropic.Tool[],
  skills: AgentVersion["skills"] = [],
): AgentVersion {
  const { model, agent } = task.binding;
  const persona = agent && Persona.parse(journal.blobs.get(agent.persona));
  // Parsing fixes the order of the keys, on which the hash depends.
  return AgentVersion.parse({
    model: model.roles[role].name,
    effort: model.roles[role].effort,
    system: systemPrompt(folders, persona?.instructions ?? ""),
    tools: [...tools, ...searchTools(model)],
    thinking: model.plain ? null : { type: "adaptive", display: "summarized" },
    memory: persona?.memory,
    skills,
  });
}

export function systemPrompt(folders: Folders, instructions: string): string {
  const shared = readPrompt(folders, "system");
  return instructions ? `${shared.trimEnd()}\n\n# From the developer\n\n${instructions}\n` : shared;
}

/** Whether the task is now bound to a model, or a way of asking it, that a session cannot switch to. */
export function isOutdated(
  { model, effort, thinking, tools }: AgentVersion,
  bound: Binding["model"],
  role: Role,
): boolean {
  const { roles, plain } = bound;
  if (tools.filter(({ name }) => name === "web_search").length !== searchTools(bound).length) return true;
  return model !== roles[role].name || effort !== roles[role].effort || plain !== (thinking === null);
}
