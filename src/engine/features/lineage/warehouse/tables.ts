/** `time` is ISO text in SQLite. A `?` allows null. */
export type ColumnType = `${"text" | "int" | "real" | "time"}${"" | "?"}`;

const TOKENS = {
  input_tokens: "int",
  cache_read_tokens: "int",
  cache_write_tokens: "int",
  output_tokens: "int",
  usd: "real?",
} as const;

/** The one description of the warehouse, for SQLite and PostgreSQL alike. Each table also has a text `id`. */
const TABLES = {
  /** A task or subtask. A planned task's totals include its subtasks'. */
  tasks: {
    ...{ alias: "text", parent: "text?", person: "text", repository: "text", base: "text" },
    ...{ title: "text", goal: "text", state: "text", check_command: "text?", verified: "int" },
    ...{ turns: "int", usd: "real?", landed_by: "text?", created_at: "time", updated_at: "time" },
  },
  /** A context window, with what it tried and learnt once it has ended. */
  sessions: {
    ...{ task: "text", agent: "text", agent_version: "text", model: "text", cause: "text", turns: "int" },
    ...TOKENS,
    ...{ started_at: "time", ended_at: "time?", tried: "text?", failed: "text?", learnt: "text?" },
  },
  /** A model call or a tool call. `kind` is model, tool, explore, summary, warm, or reply for a hosted agent's words. */
  spans: {
    ...{ task: "text", session: "text", kind: "text", name: "text", turn: "int", seq: "int" },
    ...{ call_id: "text?", content: "text", error: "text?" },
    ...TOKENS,
    ...{ started_at: "time", ended_at: "time" },
  },
  /** A run of a check. */
  checks: {
    ...{ task: "text", session: "text?", commit_id: "text", command: "text", outcome: "text", at: "time" },
  },
  /** An answered request. */
  approvals: {
    ...{ task: "text", session: "text?", kind: "text", subject: "text", answer: "text" },
    ...{ person: "text", channel: "text", at: "time" },
  },
  /** An agent version, whose `id` is its hash. `definition` is all of it, as JSON. */
  agent_versions: { agent: "text", model: "text", definition: "text", created_at: "time" },
  /** One session's share of a commit. `origin` is the engine's commit that it comes from. */
  commits: {
    ...{ commit_id: "text", task: "text", session: "text", agent_version: "text", origin: "text" },
    ...{ certainty: "text", lines: "int", subject: "text", patch: "text?", at: "time" },
  },
  /** What an engine's commit did to a file, as fingerprints. */
  changes: { commit_id: "text", task: "text", path: "text", lines: "text", writers: "text" },
  /** A line by which a change can be found. */
  fingerprints: { fingerprint: "text", path: "text", change: "text" },
  /** A file of an engine's commit whose lines are not on record. An empty `path` means all. */
  unattributed: {
    commit_id: "text",
    task: "text",
    session: "text",
    path: "text",
    blob: "text",
    reason: "text",
  },
  /** A rewritten commit, as a git hook reported it. */
  rewrites: { commit_id: "text", was: "text" },
  /** A deployment. */
  deployments: {
    ...{ repository: "text", environment: "text", commit_id: "text", tag: "text?", image: "text?" },
    ...{ release: "text?", person: "text", at: "time" },
  },
  /** A commit that was new in a deployment. */
  deployed_commits: { deployment: "text", commit_id: "text" },
  /** An entry of a runtime log. `error` is one id for all its occurrences, and `session` wrote the innermost frame. */
  signals: {
    ...{ repository: "text", deployment: "text?", environment: "text?", service: "text?", version: "text?" },
    ...{ level: "text", message: "text", stack: "text?", error: "text?", session: "text?", at: "time" },
  },
  /** A model's rating of a session. `report` and `edit` are JSON. */
  ratings: {
    ...{ task: "text", session: "text", agent_version: "text", label: "text", model: "text" },
    ...{ score: "real", usd: "real?", report: "text", edit: "text?", decision: "text?" },
    ...{ new_version: "text?", at: "time" },
  },
  /** A run of an eval. Its tasks are in no other table. */
  eval_runs: {
    ...{ alias: "text", repository: "text", file: "text", cases: "int", agents: "int" },
    ...{ budget: "real", usd: "real?", started_at: "time", updated_at: "time" },
  },
  /** An agent's latest outcome on a case of a run. `place` is the agent's, from 0. */
  eval_results: {
    ...{ run: "text", case_id: "text", place: "int", agent: "text", proposed: "int", model: "text" },
    ...{ agent_version: "text?", outcome: "text", reason: "text?", task_alias: "text?" },
    ...{ usd: "real?", turns: "int", seconds: "real" },
  },
} as const satisfies Record<string, Record<string, ColumnType>>;

/** The columns of free text, which may hold a secret. The others are ids and numbers, which must not be masked. */
export const MASKED_COLUMNS = new Set([
  ...["title", "goal", "check_command", "command", "subject", "tried", "failed", "learnt"],
  ...["content", "error", "definition", "message", "stack", "report"],
]);

export type Table = keyof typeof TABLES;

export const TABLE_NAMES = Object.keys(TABLES) as Table[];

type ValueOf<Type> = Type extends `${infer Base}?`
  ? ValueOf<Base> | null
  : Type extends "int" | "real"
    ? number
    : string;

export type Row<Name extends Table> = { id: string } & {
  -readonly [Column in keyof (typeof TABLES)[Name]]: ValueOf<(typeof TABLES)[Name][Column]>;
};

const INDEXES: { [Name in Table]?: (keyof Row<Name>)[] } = {
  tasks: ["repository"],
  sessions: ["task", "agent_version"],
  spans: ["session"],
  checks: ["task"],
  approvals: ["task"],
  commits: ["commit_id", "patch", "task", "session"],
  changes: ["commit_id", "task"],
  fingerprints: ["fingerprint"],
  unattributed: ["commit_id", "task", "path", "blob"],
  rewrites: ["commit_id"],
  signals: ["deployment", "error", "session"],
  ratings: ["session"],
  eval_results: ["run"],
};

export function columnsOf(table: Table): string[] {
  return ["id", ...Object.keys(TABLES[table])];
}

/** The statements that make a table under the name `stored`, in a database with these types. */
export function tableDefinition(
  table: Table,
  stored: string,
  types: Record<string, string>,
  ...more: string[]
): string {
  const columns = Object.entries<ColumnType>(TABLES[table]).map(
    ([name, type]) => `"${name}" ${types[type.replace("?", "")]}${type.endsWith("?") ? "" : " NOT NULL"}`,
  );
  return [
    `CREATE TABLE IF NOT EXISTS ${stored} (${["id TEXT PRIMARY KEY", ...columns, ...more].join(", ")});`,
    ...(INDEXES[table] ?? []).map(
      (column) => `CREATE INDEX IF NOT EXISTS ${table}_by_${column} ON ${stored} ("${column}");`,
    ),
  ].join("\n");
}

export function timeOf(milliseconds: number): string {
  return new Date(milliseconds).toISOString();
}
