import { z } from "zod";

// What a person brings along: their own commands, and their set-up of Claude Code.

export const HABIT_COMMANDS = {
  /** With a `task`, those of that task's project. */
  "commands.list": z.object({ task: z.string().optional() }),
  /** Only says what there is to take over, unless `apply` is set. */
  "claude-code.import": z.object({ apply: z.boolean().optional() }),
};

export interface HabitResults {
  "commands.list": CommandList;
  "claude-code.import": Takeover;
}

export interface CustomCommand {
  /** Without the slash, and with a colon after each folder. */
  name: string;
  description: string;
  /** What to type after the name. */
  hint: string;
  file: string;
}

export interface Skipped {
  from: string;
  what: string;
  reason: string;
}

interface CommandList {
  commands: CustomCommand[];
  skipped: Skipped[];
}

export interface Takeover {
  applied: boolean;
  /** What is not in a config yet, or was not before this. */
  found: { from: string; what: string; into: string; needsTrust: boolean }[];
  /** How much is already in force, from an earlier time or because pitwall reads it where it is. */
  present: number;
  skipped: Skipped[];
}

/** Raw text, as are the lines below. */
export function commandLine({ name, hint, description }: CustomCommand): string {
  return `/${name}${hint && ` ${hint}`}  ${description}`;
}

export function takeoverLines({ applied, found, present, skipped }: Takeover): string[] {
  const lines = [
    ...under(
      byReason(skipped),
      ({ from }) => `Skipped from ${from}:`,
      ({ what, reason }) => `${what}: ${reason}`,
    ),
    ...under(
      found,
      ({ from, into }) => `${applied ? "Took over" : "Can take over"} from ${from}, into ${into}:`,
      ({ what, needsTrust }) => (needsTrust ? `${what} (after \`pitwall trust\`)` : what),
    ),
  ];
  if (found.length > 0) return lines;
  return [...lines, `Nothing ${present > 0 ? "more " : ""}to take over from Claude Code.`];
}

/** A year of answering "always" leaves dozens of rules that are skipped for one reason. */
function byReason(skipped: Skipped[]): Skipped[] {
  const merged = new Map<string, Skipped>();
  for (const item of skipped) {
    const key = JSON.stringify([item.from, item.reason]);
    merged.set(key, { ...item, what: [merged.get(key)?.what ?? [], item.what].flat().join(", ") });
  }
  return [...merged.values()];
}

function under<Item>(items: Item[], heading: (item: Item) => string, line: (item: Item) => string): string[] {
  return [...new Set(items.map(heading))].flatMap((text) => [
    text,
    ...items.filter((item) => heading(item) === text).map((item) => `  ${line(item)}`),
  ]);
}
