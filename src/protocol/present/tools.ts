import type { ServerView, SkillView, ToolsReport } from "../commands/customization.ts";
import { headline, plural } from "../text.ts";

// Skills and tool servers as lines for a person. They are raw text: pass them through `printable`.

/** A part of the report. The cockpit offers an action on those that are about a server. */
interface ToolsPart {
  lines: string[];
  server?: ServerView;
}

export function toolsParts({ skills, servers, problems }: ToolsReport): ToolsPart[] {
  const width = Math.max(0, ...[...skills, ...servers].map(({ name }) => name.length));
  const stateWidth = Math.max(0, ...servers.map(({ state }) => state.length));
  const row = (name: string, ...cells: string[]): string => `  ${[name.padEnd(width), ...cells].join("  ")}`;
  const skillRow = ({ name, source, folder, description, problem }: SkillView): string =>
    row(
      name,
      source.padEnd(7),
      problem ? `Not used (${folder}): ${problem}` : headline(description ?? "", 100),
    );
  const serverRows = ({
    name,
    source,
    place,
    target,
    state,
    problem,
    signedIn,
    tools,
  }: ServerView): string[] => [
    row(
      name,
      place.padEnd(7),
      state.padEnd(stateWidth),
      `${headline(target, 80)} (${source}${signedIn ? ", signed in" : ""})`,
    ),
    ...(problem ? [row("", problem)] : []),
    ...(tools.length > 0 ? [row("", `${plural(tools.length, "tool")}: ${tools.join(", ")}`)] : []),
  ];
  const opening = [
    skills.length > 0
      ? "Skills:"
      : "No skills. Add one as .agents/skills/NAME/SKILL.md, here or in your home folder.",
    ...skills.map(skillRow),
    "",
    servers.length > 0
      ? "Tool servers:"
      : "No tool servers. Declare one in .mcp.json, or under mcp.servers in a config.",
  ];
  return [
    { lines: opening },
    ...servers.map((server) => ({ lines: serverRows(server), server })),
    ...problems.map((problem) => ({ lines: [problem] })),
  ];
}

export function signedInLine(server: string): string {
  return `Signed in to ${server}. A task that began without its tools gets them after \`pitwall compact TASK\`.`;
}

export const PASTE_ADVICE =
  "If the browser is on another machine, it ends on a page that does not load. Paste that page's address here.";
