import { z } from "zod";
import { headline, plural } from "./text.ts";

export const TOOLS_COMMANDS = {
  /** Skills and tool servers: a task's, or else what a new task in the client's folder would get. Starts nothing. */
  "tools.list": z.object({ task: z.string().optional() }),
};

export interface ToolsResults {
  "tools.list": ToolsReport;
}

export type ServerPlace = "sandbox" | "host" | "remote";

export interface SkillView {
  name: string;
  source: "project" | "home";
  folder: string;
  description: string | null;
  /** Why agents do not get it. */
  problem: string | null;
}

export interface ServerView {
  name: string;
  source: string;
  place: ServerPlace;
  /** The command or the address, as written. */
  target: string;
  /** An `idle` one starts when an agent needs it. */
  state: "untrusted" | "idle" | "running" | "failed";
  problem: string | null;
  /** Those in the task's prompt. Empty without a task. */
  tools: string[];
}

export interface ToolsReport {
  skills: SkillView[];
  servers: ServerView[];
  problems: string[];
}

/** Raw text. */
export function toolsLines({ skills, servers, problems }: ToolsReport): string[] {
  const width = Math.max(0, ...[...skills, ...servers].map(({ name }) => name.length));
  const row = (name: string, ...cells: string[]): string => `  ${[name.padEnd(width), ...cells].join("  ")}`;
  return [
    skills.length > 0
      ? "Skills:"
      : "No skills. Add one as .agents/skills/NAME/SKILL.md, here or in your home folder.",
    ...skills.map(({ name, source, folder, description, problem }) =>
      row(
        name,
        source.padEnd(7),
        problem ? `Not used (${folder}): ${problem}` : headline(description ?? "", 100),
      ),
    ),
    "",
    servers.length > 0
      ? "Tool servers:"
      : "No tool servers. Declare one in .mcp.json, or under mcp.servers in a config.",
    ...servers.flatMap(({ name, source, place, target, state, problem, tools }) => [
      row(name, place.padEnd(7), state.padEnd(9), `${headline(target, 80)} (${source})`),
      ...(problem ? [row("", problem)] : []),
      ...(tools.length > 0 ? [row("", `${plural(tools.length, "tool")}: ${tools.join(", ")}`)] : []),
    ]),
    ...problems,
  ];
}
