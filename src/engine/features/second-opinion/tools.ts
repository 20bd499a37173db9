import { z } from "zod";
import { plural, shorten } from "../../../protocol/text.ts";
import { Argument } from "../../runtimes/builtin/tools/tool.ts";
import { asUtf8 } from "../../services/git/git.ts";
import { linesOf } from "../../services/git/hunks.ts";
import type { Store } from "../../services/git/store.ts";
import type { ToolCallBlock } from "../../services/model/messages.ts";
import type { ToolDefinition } from "../../services/model/provider.ts";

// The second agent's tools. They read one commit in the store, so it needs no sandbox, and sees the files of its diff
// even while the task goes on.

const LINES_PER_READ = 400;
const MAX_LINE_LENGTH = 500;
const MAX_OUTPUT_LENGTH = 200_000;
const GREP_TIMEOUT_MS = 20_000;

interface Snapshot {
  store: Store;
  commit: string;
}

interface Result {
  text: string;
  failed?: boolean;
}

interface Tool {
  definition: ToolDefinition;
  run: (input: unknown, snapshot: Snapshot) => Promise<Result>;
}

const path = Argument.describe("From the repository's root.").transform((name) =>
  name.replace(/^(\.(\/|$))+|\/+$/g, ""),
);

const TOOLS = [
  tool(
    "read",
    `Read up to ${LINES_PER_READ} lines of a file. Each comes after its number and a tab.`,
    z.object({ path, offset: z.int().optional().describe("The first line to read, counted from 1.") }),
    async ({ path: file, offset }, { store, commit }) => {
      const lines = await linesOf(store, `${commit}:${file}`);
      if (!lines) return { text: `There is no text file ${file}.`, failed: true };
      const first = Math.max(1, offset ?? 1);
      const page = lines
        .slice(first - 1, first - 1 + LINES_PER_READ)
        .map((line, index) => `${first + index}\t${shorten(asUtf8(line).trimEnd(), MAX_LINE_LENGTH)}`);
      return { text: [...page, `[The file has ${plural(lines.length, "line")}.]`].join("\n") };
    },
  ),
  tool(
    "grep",
    "Find the lines that match a POSIX extended regular expression, in all files or under a path.",
    z.object({ pattern: Argument, path: path.optional() }),
    async ({ pattern, path: under }, { store, commit }) => {
      const flags = ["-InE", "--no-color", "--no-column", "-e", pattern];
      const { exitCode, stdout, stderr } = await store.attempt(
        ["grep", ...flags, commit, "--", ...(under ? [under] : [])],
        { timeoutMs: GREP_TIMEOUT_MS, enough: MAX_OUTPUT_LENGTH, config: { "core.quotePath": "false" } },
      );
      if (stdout === "" && exitCode !== 1)
        return { text: stderr || "The search took too long.", failed: true };
      const matches = stdout
        .split("\n")
        .map((line) => shorten(line.slice(commit.length + 1), MAX_LINE_LENGTH));
      const more = exitCode === 0 ? "" : "\n[The search was cut short.]";
      return { text: stdout === "" ? "No matches." : matches.join("\n") + more };
    },
  ),
  tool(
    "list",
    "List a folder, or the repository's root.",
    z.object({ path: path.optional() }),
    async ({ path: folder }, { store, commit }) => {
      const listing = await store.ask(["ls-tree", "-z", `${commit}:${folder ?? ""}`]);
      if (listing === null) return { text: `There is no folder ${folder ?? ""}.`, failed: true };
      const entries = listing.matchAll(/ (\w+) \w+\t([^\0]+)/g);
      return {
        text: Array.from(entries, ([, kind, name = ""]) => (kind === "tree" ? `${name}/` : name)).join("\n"),
      };
    },
  ),
];

export const DEFINITIONS = TOOLS.map(({ definition }) => definition);

export async function runCall({ name, input }: ToolCallBlock, snapshot: Snapshot): Promise<Result> {
  const found = TOOLS.find(({ definition }) => definition.name === name);
  return (
    found?.run(input, snapshot) ?? { text: "You can only read, with read, grep and list.", failed: true }
  );
}

function tool<Input>(
  name: string,
  description: string,
  schema: z.ZodType<Input>,
  run: (input: Input, snapshot: Snapshot) => Promise<Result>,
): Tool {
  const { properties, required } = z.toJSONSchema(schema, { io: "input" });
  return {
    definition: { name, description, input_schema: { type: "object", properties, required } },
    async run(raw, snapshot) {
      const { data, error } = schema.safeParse(withoutNulls(raw));
      return error ? { text: z.prettifyError(error), failed: true } : run(data, snapshot);
    },
  };
}

/** Some models leave an argument out by giving null. */
function withoutNulls(input: unknown): unknown {
  return Object.fromEntries(Object.entries(input ?? {}).filter(([, value]) => value !== null));
}
