import { z } from "zod";

// Commands that query the repository's index.

const MAX_QUERY_LENGTH = 200_000;
const LIMIT_RANGE = "The limit is a whole number from 1 to 1000.";
const symbol = z.string().trim().min(1, "The symbol is empty.").max(1000);
/** Left out: the person's checkout. Given: that task's workspace, with its agent's edits. */
const task = z.string().optional();

export const SEARCH_COMMANDS = {
  search: z.object({
    query: z
      .string()
      .regex(/\S/, "The query is empty.")
      .max(MAX_QUERY_LENGTH, `The query is over ${MAX_QUERY_LENGTH} characters.`),
    limit: z.int(LIMIT_RANGE).min(1, LIMIT_RANGE).max(1000, LIMIT_RANGE).optional(),
    task,
  }),
  "graph.edges": z.object({ direction: z.enum(["callers", "callees", "references"]), symbol, task }),
  "graph.path": z.object({ from: symbol, to: symbol, task }),
  "graph.outline": z.object({ path: z.string().min(1, "The path is empty."), task }),
  /** `start` begins indexing, `wait` holds the answer until vectors are filled too, and `rebuild` starts afresh. */
  "index.status": z.object({ action: z.enum(["start", "wait", "rebuild"]).optional() }),
};

export interface Place {
  path: string;
  line: number;
  /** Null outside any definition. */
  symbol: string | null;
  signature: string | null;
}

export interface Hit extends Place {
  endLine: number;
  score: number;
}

export interface Edge extends Place {
  /** Only the name matches: neither imports nor scope show that this definition is meant. */
  guess: boolean;
}

export interface OutlineEntry extends Place {
  endLine: number;
  kind: string;
  depth: number;
}

/** `notices` say what the answer lacks, and why. */
export interface Found<Item> {
  items: Item[];
  notices: string[];
}

export interface IndexStatus {
  /** `idle`: the index is not loaded, and catches up when it is next used. */
  state: "idle" | "indexing" | "ready" | "failed";
  reason: string | null;
  files: { done: number; total: number; skipped: number };
  vectors: {
    state: "off" | "waiting" | "loading" | "filling" | "ready" | "failed";
    model: string | null;
    reason: string | null;
    /** In files. */
    done: number;
    total: number;
  };
}

export interface SearchResults {
  search: Found<Hit>;
  "graph.edges": Found<Edge>;
  "graph.path": Found<Edge>;
  "graph.outline": Found<OutlineEntry>;
  "index.status": IndexStatus;
}
