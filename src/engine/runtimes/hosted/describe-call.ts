// A call as a hosted agent reports it, in pitwall's own terms: a tool's name and input, an action to judge, a result.
import path from "node:path";
import type { ToolCallUpdate, ToolKind } from "@agentclientprotocol/sdk";
import { z } from "zod";
import { headline } from "../../../protocol/text.ts";
import { quote } from "../../../sandbox/quote.ts";
import { editAction } from "../builtin/tools/files.ts";
import type { ToolContext } from "../builtin/tools/tool.ts";
import type { AgentAction } from "../runtime.ts";

const READING: ToolKind[] = ["read", "search", "think", "fetch"];
const CHANGING: ToolKind[] = ["edit", "delete", "move"];
const OWN_TOOL = /^(mcp[_.]+)?pitwall[_./:]+\w+$|^\w+ \(pitwall MCP/i;

const Command = z.object({
  command: z.union([z.string(), z.array(z.string()).transform((words) => words.map(quote).join(" "))]),
  cwd: z.string().optional().catch(undefined),
});

/** Claude Code's diff shows one match, however many it replaces. */
const EveryMatch = z.object({ replace_all: z.literal(true) });

const RawOutput = z.union([z.string(), z.object({ output: z.string() }).transform(({ output }) => output)]);

interface Change {
  path: string;
  /** Null for a new file, or where the agent does not say. */
  before: string | null;
  after: string;
}

export interface DescribedCall {
  name: string;
  input: unknown;
  summary: string;
  /** The folder that a command runs in, where the agent names one. */
  cwd?: string;
  action: (tools: ToolContext) => AgentAction | Promise<AgentAction>;
}

/** An update names only what has changed. */
export function withUpdate(call: ToolCallUpdate | undefined, update: ToolCallUpdate): ToolCallUpdate {
  const given = Object.entries(update).filter(([, value]) => value !== null && value !== undefined);
  const merged: ToolCallUpdate = { ...call, ...Object.fromEntries(given), toolCallId: update.toolCallId };
  // A result replaces the content, and need not repeat the change.
  const lostDiffs = diffsIn(merged).length === 0 ? diffsIn(call) : [];
  return { ...merged, content: [...lostDiffs, ...(merged.content ?? [])] };
}

function onlyReads({ kind }: ToolCallUpdate): boolean {
  return READING.includes(kind ?? "other");
}

/** A command or a change to files, which an agent that asks must never make unasked. */
export function needsPermission({ kind }: ToolCallUpdate): boolean {
  return kind === "execute" || CHANGING.includes(kind ?? "other");
}

/** A call of pitwall's MCP server, which records and judges the call itself when that arrives. */
export function isOwnTool(call: ToolCallUpdate): boolean {
  return !needsPermission(call) && [call.name, call.title].some((name) => OWN_TOOL.test(name ?? ""));
}

/** `root` is the repository's, from which paths are given. */
export function describeCall(call: ToolCallUpdate, root: string): DescribedCall {
  const title = call.title ?? call.name ?? "a call";
  const fromRoot = (file: string): string =>
    path.posix.normalize(file).startsWith(`${root}/`) ? path.posix.relative(root, file) : file;
  const files = (call.locations ?? []).map((location) => fromRoot(location.path));

  if (call.kind === "execute") {
    const { command, cwd } = Command.safeParse(call.rawInput).data ?? { command: title };
    const action = (): AgentAction => ({ kind: "command", command });
    if (!cwd || cwd === root) return { name: "bash", input: { command }, summary: command, cwd, action };
    const summary = `(in ${fromRoot(cwd)}) ${command}`;
    return { name: "bash", input: { command, cwd }, summary, cwd, action };
  }
  const changes = diffsIn(call).map((diff) =>
    trimmed(fromRoot(diff.path), diff.oldText ?? null, diff.newText),
  );
  if (changes.length > 0) return describeChanges(changes, EveryMatch.safeParse(call.rawInput).success);
  const input = call.rawInput ?? {};
  const shown = `${title} ${JSON.stringify(input)}`;
  if (needsPermission(call)) {
    // Without a diff, the person is shown what there is.
    const unknown = (files.length > 0 ? files : [title]).map((path) => ({
      path,
      before: null,
      after: shown,
    }));
    return { ...describeChanges(unknown), name: call.kind ?? "edit", input, summary: title };
  }
  const [file] = files;
  if (call.kind === "read" && file !== undefined)
    return { name: "read", input: { path: file }, summary: `read ${file}`, action: () => ({ kind: "read" }) };

  const name = (call.name ?? call.kind ?? "other").replace(/[^\w-]+/g, "_").slice(0, 64);
  const server = /^mcp__.+?(?=__)/.exec(name)?.[0] ?? name;
  const traits = { name, server, inSandbox: true, readOnly: false, destructive: false };
  return {
    ...{ name, input, summary: headline(title, 500) },
    action: () => (onlyReads(call) ? { kind: "read" } : { kind: "server-call", call: traits, shown }),
  };
}

/** What the call has printed or returned so far. */
export function outputOf({ content, rawOutput }: ToolCallUpdate): string {
  const texts = (content ?? []).flatMap((part) =>
    part.type === "content" && part.content.type === "text" ? part.content.text : [],
  );
  return texts.join("\n") || (RawOutput.safeParse(rawOutput).data ?? "");
}

function diffsIn(
  call: ToolCallUpdate | undefined,
): Extract<NonNullable<ToolCallUpdate["content"]>[number], { type: "diff" }>[] {
  return (call?.content ?? []).filter((part) => part.type === "diff");
}

function describeChanges(changes: Change[], isEveryMatch = false): DescribedCall {
  const inputs = changes.map(({ path, before, after }) => ({
    path,
    old_text: before ?? "",
    new_text: after,
    ...(isEveryMatch && { replace_all: true }),
  }));
  const [only] = changes.length === 1 ? changes : [];
  const name = only?.before === null ? "write" : "edit";
  return {
    name,
    input: only
      ? name === "write"
        ? { path: only.path, content: only.after }
        : inputs[0]
      : { changes: inputs },
    summary: `${name} ${[...new Set(changes.map(({ path }) => path))].join(", ")}`,
    async action(tools) {
      const edits = [];
      for (const { path, before, after: added } of changes) {
        const extent = before === null ? "file" : isEveryMatch ? "every-match" : "match";
        edits.push(await editAction(tools, { path, removed: before ?? "", added, extent }));
      }
      return { kind: "edits", edits };
    },
  };
}

/** Some agents give the whole file on both sides. One line around the change is kept. */
function trimmed(file: string, before: string | null, after: string): Change {
  if (before === null) return { path: file, before, after };
  const [old, now] = [before.split("\n"), after.split("\n")];
  const shortest = Math.min(old.length, now.length);
  let [start, end] = [0, 0];
  while (start < shortest && old[start] === now[start]) start++;
  while (start + end < shortest && old.at(-1 - end) === now.at(-1 - end)) end++;
  const cut = (lines: string[]): string =>
    lines.slice(Math.max(0, start - 1), lines.length - Math.max(0, end - 1)).join("\n");
  return { path: file, before: cut(old), after: cut(now) };
}
