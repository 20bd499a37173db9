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
  tasks: {
    ...{ alias: "text", parent: "text?", person: "text", repository: "text", base: "text" },
    ...{ title: "text", goal: "text", state: "text", check_command: "text?", verified: "int" },
    ...{ turns: "int", usd: "real?", landed_by: "text?", created_at: "time", updated_at: "time" },
  },
  sessions: {
    ...{ task: "text", agent: "text", agent_version: "text", model: "text", cause: "text", turns: "int" },
    ...TOKENS,
    ...{ started_at: "time", ended_at: "time?", tried: "text?", failed: "text?", learnt: "text?" },
  },
  spans: {
    ...{ task: "text", session: "text", kind: "text", name: "text", turn: "int", seq: "int" },
    ...{ call_id: "text?", content: "text", error: "text?" },
    ...TOKENS,
    ...{ started_at: "time", ended_at: "time" },
  },
  checks: {
    ...{ task: "text", session: "text?", commit_id: "text", command: "text", outcome: "text", at: "time" },
  },
  approvals: {
    ...{ task: "text", session: "text?", kind: "text", subject: "text", answer: "text" },
    ...{ person: "text", channel: "text", at: "time" },
  },
  agent_versions: { agent: "text", model: "text", definition: "text", created_at: "time" },
  commits: {
    ...{ commit_id: "text", task: "text", session: "text", agent_version: "text", origin: "text" },
    ...{ certainty: "text", lines: "int", subject: "text", patch: "text?", at: "time" },
  },
  changes: { commit_id: "text", task: "text", path: "text", lines: "text", writers: "text" },
  fingerprints: { fingerprint: "text", path: "text", change: "text" },
  unattributed: {
    commit_id: "text",
    task: "text",
    session: "text",
    path: "text",
    blob: "text",
    reason: "text",
  },
  rewrites: { commit_id: "text", was: "text" },
  deployments: {
    ...{ repository: "text", environment: "text", commit_id: "text", tag: "text?", image: "text?" },
    ...{ release: "text?", person: "text", at: "time" },
  },
  deployed_commits: { deployment: "text", commit_id: "text" },
  signals: {
    ...{ repository: "text", deployment: "text?", environment: "text?", service: "text?", version: "text?" },
    ...{ level: "text", message: "text", stack: "text?", error: "text?", session: "text?", at: "time" },
  },
  ratings: {
    ...{ task: "text", session: "text", agent_version: "text", label: "text", model: "text" },
    ...{ score: "real", usd: "real?", report: "text", edit: "text?", decision: "text?" },
    ...{ new_version: "text?", at: "time" },
  },
  eval_runs: {
    ...{ alias: "text", repository: "text", file: "text", cases: "int", agents: "int" },
    ...{ budget: "real", usd: "real?", started_at: "time", updated_at: "time" },
  },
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
