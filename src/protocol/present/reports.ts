import { amountOf, BUDGET_UNITS, type BudgetUnit } from "../budget.ts";
import type { Results } from "../commands.ts";
import type { ClaudeCodeImport, CustomCommand, Skipped } from "../commands/customization.ts";
import type { Delivery, DeviceView, RemoteStatus } from "../commands/remote.ts";
import type { Edge, Hit, IndexStatus, OutlineEntry } from "../commands/search.ts";
import type { ExportReport, GcReport, ImportReport, Removal, Sized } from "../commands/work.ts";
import { dollars, plural } from "../text.ts";
import type { Note } from "../values.ts";
import type { BudgetReport, Checkpoint, ContextReport, CostReport, ScopedNote } from "../views.ts";
import { modelNews } from "./status.ts";

// Commands' results as lines for a person. They are raw text: pass them through `printable`.

export const SCOPE_HEADINGS = { task: "This task", project: "This project", agent: "Every project" };
export const NO_SAVED_RULES = 'No rule or host is saved. Answering "always" saves one.';
export const NO_BROWSER = "No browser could be started. Open the address yourself, or set BROWSER.";

const count = (number: number): string => Math.round(number).toLocaleString("en-US");
const percent = (share: number): string => `${(share * 100).toFixed(1)}%`;

export function costLines({ on, usage, hitRate, savedUsd, misses, helpers }: CostReport): string[] {
  const model = on && modelNews(on);
  return [
    ...(model ? [`model     ${model}`] : []),
    `cost      ${dollars(usage.usd)}${savedUsd === null ? "" : `; caching saved ${dollars(savedUsd)}`}`,
    `prompt    ${count(usage.cacheRead)} tokens read from the cache, ${count(usage.cacheWrite)} written, ${count(usage.input)} uncached`,
    `output    ${count(usage.output)} tokens`,
    ...(helpers
      ? [
          `helpers   ${helpers.count}, with ${plural(helpers.requests, "request")}: ${dollars(helpers.usage.usd)} of the cost`,
        ]
      : []),
    `hit rate  ${percent(hitRate)}`,
    `misses    ${misses.length || "none"}`,
    ...misses.map(
      ({ task, at, cause, tokens, detail }) =>
        `  ${task}  ${new Date(at).toTimeString().slice(0, 5)}  ${cause}, ${count(tokens)} tokens: ${detail}`,
    ),
  ];
}

export function contextLines({ tokens, maxTokens, window, parts }: ContextReport): string[] {
  const bar = (share: number): string => "#".repeat(Math.round(share * 30));
  return [
    `${count(tokens)} of ${count(maxTokens)} tokens (${percent(tokens / maxTokens)}), in window ${window}`,
    ...parts.map((part) =>
      `${count(part.tokens).padStart(9)}  ${part.name.padEnd(26)} ${bar(part.tokens / tokens)}`.trimEnd(),
    ),
    ...(tokens > 0 && parts.length === 0
      ? ["Its own program fills and compacts the window, so the parts are not known."]
      : []),
  ];
}

/** Such as "$3.10 of $20.00". */
export function usedOf({ budget, spent }: BudgetReport, unit: BudgetUnit): string {
  const limit = budget[unit];
  const used = `${amountOf(unit, spent[unit])}${unit === "tokens" ? " without a price" : ""}`;
  if (limit === undefined) return `${used}, with no limit`;
  return `${used}${unit === "tokens" ? "," : ""} of ${amountOf(unit, limit)}`;
}

export function budgetLines(report: BudgetReport): string[] {
  const hasTokens = report.budget.tokens !== undefined || report.spent.tokens > 0;
  const units = BUDGET_UNITS.filter((unit) => unit !== "tokens" || hasTokens);
  return [`${report.task ?? "Today"} has used:`, ...units.map((unit) => `  ${usedOf(report, unit)}`)];
}

export function checkpointLines(checkpoints: Checkpoint[]): string[] {
  return checkpoints.map(
    ({ number, at, after }) =>
      `${String(number).padStart(3)}  ${new Date(at).toTimeString().slice(0, 5)}  ${after}`,
  );
}

export function noteLine({ kind, text, done }: Note): string {
  return `${kind === "todo" && done ? "done" : kind}: ${text}`;
}

export function memoryLines(notes: ScopedNote[]): string[] {
  const lines = (["task", "project", "agent"] as const).flatMap((scope) => {
    const rows = notes
      .filter((note) => note.scope === scope)
      .map((note) => `  ${note.id}  ${noteLine(note)}${note.source && ` (${note.source})`}`);
    return rows.length > 0 ? [SCOPE_HEADINGS[scope], ...rows] : [];
  });
  return lines.length > 0 ? lines : ["No notes yet."];
}

export function commandLine({ name, hint, description }: Omit<CustomCommand, "file">): string {
  return `/${name}${hint && ` ${hint}`}  ${description}`;
}

export function claudeCodeImportLines({ applied, found, present, skipped }: ClaudeCodeImport): string[] {
  const lines = [
    ...underHeadings(
      mergeByReason(skipped),
      ({ from }) => `Skipped from ${from}:`,
      ({ what, reason }) => `${what}: ${reason}`,
    ),
    ...underHeadings(
      found,
      ({ from, into }) => `${applied ? "Took over" : "Can take over"} from ${from}, into ${into}:`,
      ({ what, needsTrust }) => (needsTrust ? `${what} (after \`pitwall trust\`)` : what),
    ),
  ];
  if (found.length > 0) return lines;
  return [...lines, `Nothing ${present > 0 ? "more " : ""}to take over from Claude Code.`];
}

export function remoteLines({ url, problem, devices }: RemoteStatus): string[] {
  const width = Math.max(...devices.map(({ name }) => name.length));
  const seen = ({ connected, lastSeenAt }: DeviceView): string => {
    if (connected) return "connected";
    if (lastSeenAt === null) return "link not opened yet";
    const date = new Date(lastSeenAt);
    return `last seen ${date.toDateString().slice(4)} ${date.toTimeString().slice(0, 5)}`;
  };
  return [
    url === null ? "The phone page is off." : `The phone page is on, at ${url}`,
    ...(problem === null ? [] : [problem]),
    ...devices.map((device) => `  ${device.id.padEnd(3)}  ${device.name.padEnd(width)}  ${seen(device)}`),
    ...(devices.length === 0 ? ["No device is paired."] : []),
  ];
}

export function deliveryLines(deliveries: Delivery[]): string[] {
  return deliveries.map(({ endpoint, error }) => `${endpoint.padEnd(8)} ${error ?? "delivered"}`);
}

export function exportLines({
  task,
  file,
  bytes,
  commits,
  notes,
  subtasks,
  transcripts,
}: ExportReport): string[] {
  const parts = [
    plural(commits, "commit"),
    ...(subtasks > 0 ? [`a plan of ${plural(subtasks, "subtask")}`] : []),
    plural(notes, "note"),
    transcripts ? "transcripts" : "no transcripts",
  ];
  return [
    `${task} is in ${file} (${Math.ceil(bytes / 1000)} KB): ${parts.join(", ")}.`,
    "A teammate takes it over with `pitwall import FILE`, in their own clone.",
  ];
}

export function importLines({ task, from, instructions, approvals }: ImportReport): string[] {
  const quoted = (label: string, text: string): string[] => [
    `${label}:`,
    ...text.split("\n").map((line) => `  | ${line}`),
  ];
  return [
    `Imported as ${task.id}, from ${from}. Nothing has run. The agent will take these words as yours.`,
    ...quoted("Goal", task.goal),
    ...instructions.flatMap((instruction) => quoted("Instruction", instruction)),
    ...approvals.flatMap(({ id, kind, subject, detail }) =>
      quoted(
        `Their ${kind === "plan" ? "plan" : "check"} waits for \`pitwall approve ${id}\` or \`deny ${id}\``,
        detail ?? subject,
      ),
    ),
    `\`pitwall diff ${task.id}\` shows the work so far, and \`pitwall resume ${task.id}\` carries on.`,
  ];
}

export function removalLines({ deletes, stays, loses }: Removal): string[] {
  const parts = { Deleted: deletes, "Lost for good": loses, Kept: stays };
  return Object.entries(parts).flatMap(([label, items]) =>
    items.length > 0 ? `${label}: ${items.join("; ")}.` : [],
  );
}

export function gcLines({ dryRun, removed, kept, bytes }: GcReport): string[] {
  const sized = (item: Sized): string =>
    item.bytes === null ? item.what : `${item.what} (${sizeOf(item.bytes)})`;
  const total = `${dryRun ? "That would free" : "Freed"} ${sizeOf(bytes)}.`;
  return [
    ...removed.map((item) => `${dryRun ? "Would remove" : "Removed"} ${sized(item)}.`),
    ...kept.map((item) => `${dryRun ? "Would keep" : "Kept"} ${sized(item)}: ${item.reason}`),
    removed.length > 0 ? total : "There is nothing to free.",
  ];
}

export function hitLines(hits: Hit[]): string[] {
  return hits.map(({ path, line, endLine, symbol, signature }) => {
    const owner = symbol?.includes(".") ? `  (in ${symbol.slice(0, symbol.lastIndexOf("."))})` : "";
    return `${path}:${line}-${endLine}${signature ? `  ${signature}${owner}` : ""}`;
  });
}

export function edgeLines(edges: Edge[]): string[] {
  return edges.map(
    ({ path, line, symbol, guess }) =>
      `${path}:${line}  ${symbol ?? "(top level)"}${guess ? "  (guess)" : ""}`,
  );
}

export function outlineLines(entries: OutlineEntry[]): string[] {
  return entries.map(
    ({ line, endLine, depth, signature }) => `${"  ".repeat(depth)}${line}-${endLine} ${signature ?? ""}`,
  );
}

/** For a status line: null when no work is going on. */
export function indexProgress({ state, files, vectors }: IndexStatus): string | null {
  if (state === "indexing") return files.total > 0 ? `indexing ${files.done}/${files.total}` : "indexing";
  if (vectors.state === "loading") return "loading the embedding model";
  return vectors.state === "filling" ? `embedding ${vectors.done}/${vectors.total}` : null;
}

export function indexLines({ state, reason, files, vectors }: IndexStatus): string[] {
  const keywords = {
    idle: "not loaded",
    indexing: `${files.done} of ${plural(files.total, "file")} read`,
    ready: `ready, ${plural(files.total - files.skipped, "file")} (${files.skipped} skipped for their content)`,
    failed: `failed. ${reason ?? ""}`,
  };
  const model = vectors.model ?? "";
  const meaning = {
    off: "off",
    waiting: "not started",
    loading: `loading ${model}`,
    filling: `${vectors.done} of ${plural(vectors.total, "file")}, from ${model}`,
    ready: `ready, from ${model}`,
    failed: `none. ${vectors.reason ?? ""}`,
  };
  return [`Keywords and graph: ${keywords[state]}`, `Vectors: ${meaning[vectors.state]}`];
}

export function forwardLine({ url, inside, task, others }: Results["task.forward"]): string {
  const more = others.length > 0 ? ` It also listens on ${others.join(", ")}.` : "";
  return `${url} is forwarded to port ${inside} of ${task}, until its sandbox stops.${more}`;
}

/** A year of answering "always" leaves dozens of rules that are skipped for one reason. */
function mergeByReason(skipped: Skipped[]): Skipped[] {
  const merged = new Map<string, Skipped>();
  for (const item of skipped) {
    const key = JSON.stringify([item.from, item.reason]);
    merged.set(key, { ...item, what: [merged.get(key)?.what ?? [], item.what].flat().join(", ") });
  }
  return [...merged.values()];
}

function underHeadings<Item>(
  items: Item[],
  heading: (item: Item) => string,
  line: (item: Item) => string,
): string[] {
  return [...new Set(items.map(heading))].flatMap((text) => [
    text,
    ...items.filter((item) => heading(item) === text).map((item) => `  ${line(item)}`),
  ]);
}

function sizeOf(bytes: number): string {
  if (bytes < 1e6) return `${Math.ceil(bytes / 1e3)} KB`;
  return bytes < 1e9 ? `${(bytes / 1e6).toFixed(1)} MB` : `${(bytes / 1e9).toFixed(1)} GB`;
}
