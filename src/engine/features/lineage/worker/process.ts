// A process that works on lines for the engine, one job at a time. `workers.ts` starts it.
import { Failure, type FailureKind, messageOf } from "../../../../protocol/failure.ts";
import { Git } from "../../../services/git/git.ts";
import { survivalOf } from "../agents/survival.ts";
import { matchCommit } from "../attribution/commits.ts";
import { followLine } from "../attribution/lines.ts";
import { recordDelivery, recordUnattributed } from "../record/commits.ts";
import { Scope } from "../scope.ts";
import { RemoteRecords, type Statement } from "./remote-records.ts";

const JOBS = { recordDelivery, recordUnattributed, followLine, matchCommit, survivalOf };

export type JobName = keyof typeof JOBS;
export type JobInput<Name extends JobName> = Parameters<(typeof JOBS)[Name]>[1];
export type JobResult<Name extends JobName> = Awaited<ReturnType<(typeof JOBS)[Name]>>;

export interface Job<Name extends JobName = JobName> {
  name: Name;
  input: JobInput<Name>;
  /** The folders of a `Scope`. */
  checkout: string;
  history: string;
}

export type ToWorker = { job: Job } | { rows: unknown };
export type FromWorker =
  | { statement: Statement }
  | { result: unknown; notices: string[] }
  | { failure: { kind: FailureKind; message: string } };

const send = (message: FromWorker): unknown => process.send?.(message);

/** The engine answers statements in order. */
const waiting: ((rows: unknown) => void)[] = [];

async function perform({ name, input, checkout, history }: Job): Promise<FromWorker> {
  const records = new RemoteRecords(
    (statement) => new Promise((resolve) => (waiting.push(resolve), send({ statement }))),
  );
  try {
    const scope = new Scope(new Git(checkout), records, { history: new Git(history), workers: null });
    return { result: (await JOBS[name](scope, input as never)) ?? null, notices: records.notices };
  } catch (error) {
    if (!(error instanceof Failure)) console.error("Following lines failed:", error);
    return { failure: { kind: error instanceof Failure ? error.kind : "failed", message: messageOf(error) } };
  }
}

process.on("message", (message: ToWorker) => {
  if ("job" in message) void perform(message.job).then(send);
  else waiting.shift()?.(message.rows);
});
// With the git that it may be running. It leads a process group of its own.
process.on("disconnect", () => process.kill(-process.pid, "SIGKILL"));
