import type { FailureKind } from "../../../protocol/failure.ts";
import type { Edge, Found, Hit, IndexStatus, OutlineEntry } from "../../../protocol/commands/search.ts";
import type { ModelChoice } from "./vectors/choice.ts";

// What the engine asks of an index's process.

/** A commit in one of the engine's stores. */
export interface Commit {
  store: string;
  commit: string;
}

/** Null for the person's checkout. */
type At = { at: Commit | null };

export interface Questions {
  search: At & { query: string; limit: number; model: ModelChoice | null };
  edges: At & { direction: "callers" | "callees" | "references"; symbol: string };
  path: At & { from: string; to: string };
  outline: At & { path: string };
  /** Whether few of the commit's files are yet to be indexed. It waits for none of them. */
  isNear: { at: Commit };
  map: { at: Commit; room: number };
  matches: { at: Commit; query: string; limit: number };
  status: { action?: "start" | "wait" | "rebuild"; model: ModelChoice | null };
}

export interface Answers {
  search: Found<Hit>;
  edges: Found<Edge>;
  path: Found<Edge>;
  outline: Found<OutlineEntry>;
  isNear: boolean;
  map: string;
  matches: Hit[];
  status: IndexStatus;
}

export type Topic = keyof Questions;

export interface Asked<Name extends Topic = Topic> {
  id: number;
  topic: Name;
  question: Questions[Name];
}

export type Answered = { id: number } & (
  { answer: unknown } | { failure: { kind: FailureKind; message: string } }
);
