import { z } from "zod";

// Commands that trace a line, a commit or an error back to the agent that wrote it, and that manage the warehouse.

const required = (name: string): z.ZodString => z.string().regex(/\S/, `The ${name} is empty.`).max(200_000);
export const shortText = (what: string): z.ZodString => required(what).max(500, `The ${what} is too long.`);

export const LEVELS = ["trace", "debug", "info", "warn", "error", "fatal"] as const;

/** One entry of a runtime log. */
export const LogRecord = z.object({
  /** The same entry gets the same id each time that it is read. */
  id: z.string(),
  at: z.iso.datetime().nullable(),
  level: z.enum(LEVELS),
  message: z.string(),
  stack: z.string().nullable(),
  service: z.string().nullable(),
  environment: z.string().nullable(),
  version: z.string().nullable(),
});
export type LogRecord = z.infer<typeof LogRecord>;

export const LINEAGE_COMMANDS = {
  /** `target` is FILE:LINE, from the caller's folder, or a commit. `at` reads the file at a revision. */
  why: z.object({ target: shortText("target"), at: shortText("revision").optional() }),
  /** `ref` is a deployment, an environment, an error, an image, a tag, a commit or a stack trace. */
  trace: z.object({ ref: required("reference"), at: shortText("revision").optional() }),
  "deploy.record": z.object({
    environment: shortText("environment"),
    revision: shortText("revision").optional(),
    image: shortText("image").optional(),
    release: shortText("release").optional(),
  }),
  "deploy.list": z.object({}),
  /** `environment` and `release` are for entries that do not say. */
  "deploy.logs": z.object({
    records: z.array(LogRecord),
    environment: shortText("environment").optional(),
    release: shortText("release").optional(),
  }),
  /** From git's hooks: commits that are new, each with those that it replaces. */
  "lineage.note": z.object({ commits: z.array(z.object({ id: z.string(), was: z.array(z.string()) })) }),
  "lineage.journal": z.object({ task: z.string().optional() }),

  /** Brings the warehouse up to date with the journal. */
  "warehouse.refresh": z.object({}),
  "warehouse.sync": z.object({}),
  "warehouse.prune": z.object({ days: z.number().min(0).optional() }),
  "warehouse.export": z.object({
    endpoint: z.string().optional(),
    content: z.boolean().optional(),
    all: z.boolean().optional(),
  }),
};

export interface LineageResults {
  why: Why;
  trace: Trace;
  "deploy.record": { deployment: Deployment; notices: string[] };
  "deploy.list": { deployments: (Deployment & { errors: number })[]; notices: string[] };
  "deploy.logs": { added: number; joined: number; errors: number };
  "lineage.note": null;
  "lineage.journal": JournalEntry[];
  "warehouse.refresh": { file: string };
  /** Rows written, by table. */
  "warehouse.sync": { server: string; rows: Record<string, number> };
  "warehouse.prune": { tasks: number; bodies: number; bytes: number; signals: number };
  "warehouse.export": { endpoint: string; spans: number };
}

/**
 * `exact`: the engine made this commit. `matched`: a rewritten commit brings in the lines that the agent wrote.
 * `likely`: the same, on little text or with a rival. `claimed`: trailers say so, and no record is at hand.
 * `unattributed`: the lines were not followed, so they may be an agent's or a person's.
 */
export type Certainty = "exact" | "matched" | "likely" | "claimed" | "unattributed";

/** Who wrote something. Ids are global. */
export interface Author {
  /** The local alias, such as `t3`, or the global id of a task that is someone else's. */
  task: string;
  taskUid: string;
  title: string | null;
  session: string;
  agent: string | null;
  agentVersion: string;
}

export interface Why {
  /** Null for a line that is not committed. */
  commit: string | null;
  subject: string | null;
  line: { path: string; number: number; text: string } | null;
  /** These, down to `certainty`, are null for a person's work. With `unattributed`, the others may be null too. */
  task: string | null;
  taskUid: string | null;
  session: string | null;
  agent: string | null;
  agentVersion: string | null;
  model: string | null;
  /** For a hosted agent: its program, with the version. */
  program: string | null;
  goal: string | null;
  /** `seq` is the reply's event in the log of `taskUid`, when `local`. */
  turn: { number: number; seq: number; local: boolean; said: string; did: string[] } | null;
  certainty: Certainty | null;
  /** How it is known, in a sentence. */
  basis: string;
  check: { command: string; at: string } | null;
  approvals: { kind: string; subject: string; answer: string; by: string; channel: string }[];
  landedBy: string | null;
  /** For a commit: every session with lines in it, the most first. */
  authors: (Author & { lines: number })[];
  /** Which lines were not attributed and why, in a sentence. Null when all were. */
  unattributed: string | null;
  notices: string[];
}

export interface Deployment {
  id: string;
  environment: string;
  commit: string;
  tag: string | null;
  image: string | null;
  /** What its logs call it. */
  release: string | null;
  at: string;
}

export interface Frame {
  path: string;
  line: number;
  text: string;
  commit: string | null;
  author: Author | null;
  turn: Why["turn"];
  certainty: Certainty | null;
  unattributed: Why["unattributed"];
}

export interface TracedError {
  id: string | null;
  message: string;
  stack: string | null;
  count: number;
  /** Those in the repository, the innermost first. */
  frames: Frame[];
}

export interface Trace {
  kind: "deployment" | "image" | "revision" | "error";
  commit: string;
  deployment: Deployment | null;
  /** The deployment or tag before it. `commits` are those since, or else the latest. */
  since: string | null;
  commits: { commit: string; subject: string; authors: Why["authors"]; unattributed: Why["unattributed"] }[];
  /** More commits came than are listed. */
  truncated: boolean;
  /** The most frequent first. */
  errors: TracedError[];
  /** Every session that the above leads to, those behind errors first. */
  authors: Author[];
  notices: string[];
}

export interface JournalEntry {
  task: string;
  session: string;
  title: string;
  at: string;
  tried: string;
  failed: string;
  learnt: string;
}
