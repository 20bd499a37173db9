import path from "node:path";
import Sqlite from "better-sqlite3";
import { expect, onTestFinished } from "vitest";
import { findModel } from "../../src/standin/validation.ts";
import { buildPrompt } from "../../src/standin/prompt.ts";
import { messageRequest, parseRequest } from "../../src/standin/request.ts";
import { attempts, bash, playbook, say } from "../../src/standin/script.ts";
import { startLocalEngine } from "../support/local-engine.ts";

export const MINUTE = 60_000;

/** In the default mode, this waits for an approval. */
export const NEEDS_APPROVAL = bash("git reset --hard");

/** A call whose output is about this many of the stand-in's tokens, and differs by `mark`. */
export const printing = (tokens, mark = "x") => ({
  name: "bash",
  input: { command: `yes ${mark} is on a line of this output | head -c ${tokens * 4}` },
});

export const purposeOf = ({ headers }) => headers["x-pitwall-purpose"];

export const refusalsOf = ({ requests }) => requests.flatMap(({ refusal }) => refusal ?? []);

/** Counted as the stand-in bills it, also for a request that failed. */
export function tokensOf({ body }) {
  const request = parseRequest(messageRequest, body);
  return buildPrompt(request, findModel(request.model, {})).tokens;
}

export const textsOf = ({ body }) =>
  body.messages.flatMap(({ content }) => content.flatMap((block) => block.text ?? []));

/**
 * A local engine whose model gives `turns` in order, whatever the window, and then says that it has finished.
 * `helpers` has the steps of each `explore` helper, by its question. The test fails unless the stand-in refused exactly `refusals` requests.
 */
export async function setUp({
  turns = [],
  summary = say("A summary."),
  helpers = {},
  refusals = 0,
  ...options
}) {
  const replies = {
    turn: attempts(...turns, say("Finished.")),
    summary: attempts(summary),
    explore: playbook(helpers),
  };
  const engine = await startLocalEngine({ script: (asked) => replies[purposeOf(asked)](asked), ...options });
  onTestFinished(async () => {
    await engine.close();
    expect(refusalsOf(engine.model)).toHaveLength(refusals);
  });

  const sent = (purpose) => engine.model.requests.filter((request) => purposeOf(request) === purpose);
  return {
    ...engine,
    sent,
    /** All the text blocks of the latest turn's request. */
    prompt: () => textsOf(sent("turn").at(-1)).join("\n"),
    windows: async () => (await engine.events("session.started")).map(({ cause }) => cause),
    misses: async () => (await engine.request("cost", { task: "t1" })).misses,
    compact: () => engine.request("task.compact", { task: "t1" }),
    async approve() {
      const [{ id, task }] = await engine.request("approval.list");
      await engine.request("approval.answer", { approval: id, answer: "once" });
      return engine.wait(task);
    },
    /** Stands for a fault in pitwall: after a restart, what it stored no longer reads as it was sent. */
    corrupt: (text, replacement) =>
      engine.restart(() => {
        const journal = new Sqlite(path.join(engine.folders.state, "journal.db"));
        journal.prepare("UPDATE blobs SET data = replace(data, ?, ?)").run(text, replacement);
        journal.close();
      }),
  };
}
