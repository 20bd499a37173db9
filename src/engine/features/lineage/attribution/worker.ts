// The entry point of a worker process, which attributes lines for the engine, one call at a time.
// It is a bundle of its own and must stay small: from the warehouse, it may import only `reader.ts`.
import { Failure, type FailureKind, messageOf } from "../../../../protocol/failure.ts";
import { Git } from "../../../services/git/git.ts";
import { RemoteRecords, type Statement } from "../warehouse/reader.ts";
import { followLine, matchCommit } from "./attribute.ts";
import { recordDelivery, recordUnattributed } from "./record.ts";
import { BaseScope } from "./scope.ts";
import { survivalOf } from "./survival.ts";

const OPERATIONS = { recordDelivery, recordUnattributed, followLine, matchCommit, survivalOf };

export type Operation = keyof typeof OPERATIONS;
export type InputOf<Name extends Operation> = Parameters<(typeof OPERATIONS)[Name]>[1];
export type ResultOf<Name extends Operation> = Awaited<ReturnType<(typeof OPERATIONS)[Name]>>;

export interface WorkerCall<Name extends Operation = Operation> {
  name: Name;
  input: InputOf<Name>;
  /** The folders of a `Scope`. */
  checkout: string;
  history: string;
}

export type ToWorker = { call: WorkerCall } | { rows: unknown };
export type FromWorker =
  | { statement: Statement }
  | { result: unknown; notices: string[] }
  | { failure: { kind: FailureKind; message: string } };

const send = (message: FromWorker): unknown => process.send?.(message);

/** The engine answers statements in order. */
const waiting: ((rows: unknown) => void)[] = [];

async function perform({ name, input, checkout, history }: WorkerCall): Promise<FromWorker> {
  const records = new RemoteRecords(
    (statement) => new Promise((resolve) => (waiting.push(resolve), send({ statement }))),
  );
  try {
    const scope = new BaseScope(new Git(checkout), records, new Git(history));
    return { result: (await OPERATIONS[name](scope, input as never)) ?? null, notices: records.notices };
  } catch (error) {
    if (!(error instanceof Failure)) console.error("Following lines failed:", error);
    return { failure: { kind: error instanceof Failure ? error.kind : "failed", message: messageOf(error) } };
  }
}

process.on("message", (message: ToWorker) => {
  if ("call" in message) void perform(message.call).then(send);
  else waiting.shift()?.(message.rows);
});
// Kills its own process group, which includes any git that it is running.
process.on("disconnect", () => process.kill(-process.pid, "SIGKILL"));
