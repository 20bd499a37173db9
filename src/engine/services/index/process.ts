// The entry point of the process that holds one repository's index. `client.ts` starts it.
import { Failure, messageOf } from "../../../protocol/failure.ts";
import { IndexServer } from "./repository-index.ts";
import type { IndexReply, IndexRequest } from "./client.ts";

const [root = "", file = ""] = process.argv.slice(2);
const server = new IndexServer(root, file);

async function handle({ id, method, params }: IndexRequest): Promise<IndexReply> {
  try {
    return { id, answer: await server.answer(method, params) };
  } catch (error) {
    if (error instanceof Failure) return { id, failure: { kind: error.kind, message: error.message } };
    console.error(`The index of ${root} failed:`, error);
    const message = `The index failed (${messageOf(error)}). \`pitwall index --rebuild\` makes it anew.`;
    return { id, failure: { kind: "failed", message } };
  }
}

process.on("message", (request: IndexRequest) => void handle(request).then((reply) => process.send?.(reply)));
// Every write is a transaction, so there is nothing to finish.
process.on("disconnect", () => process.exit(0));
