import { z } from "zod";
import type { Turn } from "../turns.ts";
import { Attachments, Budget, CommitId, type Image, Provider } from "../values.ts";
import type { TaskOutcome } from "../views.ts";

// Commands that go back to a turn of a conversation, and the one that reads the code that it names.

const MAX_TEXT_LENGTH = 200_000;
const MAX_PATH_LENGTH = 4096;

const task = z.string().max(1000);
const turn = z.int("A turn is named by its number.").optional();
const text = (name: string): z.ZodOptional<z.ZodString> =>
  z
    .string()
    .regex(/\S/, `The ${name} is empty.`)
    .max(MAX_TEXT_LENGTH, `The ${name} is over ${MAX_TEXT_LENGTH} characters.`)
    .optional();

export const TURN_COMMANDS = {
  "conversation.turns": z.object({ task }),
  /** By default, to before the person's last message. */
  "conversation.rewind": z.object({ task, turn, keepFiles: z.boolean().optional() }),
  /** By default, from the latest turn. Without `text`, the fork waits for the person. */
  "conversation.fork": z.object({
    task,
    turn,
    text: text("message"),
    budget: Budget.optional(),
    model: text("model's name"),
    provider: Provider.optional(),
    ...Attachments.shape,
  }),
  /** From a task's latest checkpoint, a commit of the project, or else the checkout. `path` may be the end of one. */
  "code.read": z.object({
    path: z
      .string()
      .regex(/^[^\0]+$/, "Name a file.")
      .max(MAX_PATH_LENGTH),
    task: task.optional(),
    commit: CommitId.optional(),
  }),
};

export interface CodeFile {
  path: string;
  text: string;
  /** Such as "in t3" or "at 1a2b3c4d5e". */
  version: string;
}

export interface TakenBack {
  /** The person's messages, the oldest first. */
  takenBack: string[];
  /** Those of the first message. */
  images: Image[];
  /** The addresses in them that the person had typed, and not quoted. */
  addresses: string[];
}

export interface TurnResults {
  "conversation.turns": Turn[];
  /** `seq` is the journal's last event afterwards. */
  "conversation.rewind": TaskOutcome & TakenBack & { turn: number; seq: number };
  /** The events before `seq` are the ones that it inherited. */
  "conversation.fork": TaskOutcome & { seq: number };
  /** `matches` are the files that end in the path, when there are several. */
  "code.read": CodeFile | { matches: string[] };
}
