// The process that holds one repository's index, which `index-process.ts` starts.
import { Failure, messageOf } from "../../../protocol/failure.ts";
import { Answerer } from "./answerer.ts";
import type { Answered, Asked } from "./questions.ts";

const [root = "", file = ""] = process.argv.slice(2);
const answerer = new Answerer(root, file);

async function reply({ id, topic, question }: Asked): Promise<Answered> {
  try {
    return { id, answer: await answerer.answer(topic, question) };
  } catch (error) {
    if (error instanceof Failure) return { id, failure: { kind: error.kind, message: error.message } };
    console.error(`The index of ${root} failed:`, error);
    const message = `The index failed (${messageOf(error)}). \`pitwall index --rebuild\` makes it anew.`;
    return { id, failure: { kind: "failed", message } };
  }
}

process.on("message", (asked: Asked) => void reply(asked).then((answered) => process.send?.(answered)));
// Every write is a transaction, so there is nothing to finish.
process.on("disconnect", () => process.exit(0));
