import { hash, randomUUID } from "node:crypto";
import { lstat, readFile, rename, rm, stat, writeFile } from "node:fs/promises";
import { z } from "zod";
import { Failure, messageOf, UsageError } from "../../../protocol/failure.ts";
import { TASK_MODES } from "../../../protocol/kinds.ts";
import { Issue, MAX_ISSUES } from "../../../protocol/references.ts";
import { CommitId, Id, Note, Subtask } from "../../../protocol/values.ts";
import { decodeText } from "../../base/encoding.ts";

// The file that `pitwall export` writes: one JSON document, so that a person can read what they send and receive.

const FORMAT = "pitwall-task";
const VERSION = 1;
export const MAX_MEGABYTES = 256;

const text = z.string().max(1_000_000);
const command = z
  .string()
  .max(200_000)
  .regex(/^[^\0]*$/);

/** There is no place in it for trust, rules, approvals, hosts, budgets or a model's address. */
export const SharedTask = z.object({
  id: Id,
  from: z.object({ person: Id, name: z.string().max(200) }),
  goal: text.regex(/\S/),
  /** Where it is not the start of the goal. */
  title: z.string().max(1000).regex(/\S/).optional(),
  mode: z.enum(TASK_MODES).default("hands-off"),
  check: command.nullable(),
  findings: z.array(text),
  /** It builds on code that may be a stranger's. */
  withoutSecrets: z.boolean().optional(),
  /** Those that the goal names. Branches and other repositories are each person's own to give. */
  issues: z.array(Issue).max(MAX_ISSUES).optional(),
  work: z.object({
    base: CommitId,
    /** The branch. */
    head: CommitId,
    /** The workspace's files, as a commit on top of the agent's own. Null when they are those of `head`. */
    checkpoint: CommitId.nullable(),
    /** Commits that the pack builds on and does not hold. */
    needs: z.array(CommitId),
    pack: z.base64(),
  }),
  /** With no subtask while it is still being drafted. */
  plan: z
    .object({
      setup: command.nullable(),
      subtasks: z.array(Subtask.extend({ check: command, done: z.boolean(), handover: text.nullable() })),
    })
    .nullable(),
  memory: z.object({
    instructions: z.array(text),
    notes: z.array(Note.omit({ id: true })),
    summary: text.nullable(),
    lastWords: text.nullable(),
    lastCheck: z.object({ command: text, passed: z.boolean(), output: text }).nullable(),
  }),
  transcript: z.array(z.object({ voice: z.string().max(100), text: z.string() })).nullable(),
});
export type SharedTask = z.infer<typeof SharedTask>;

const Envelope = z.looseObject({ format: z.literal(FORMAT), version: z.int().min(1) });

/** Returns its size. It appears whole or not at all. */
export async function writeTaskFile(file: string, task: SharedTask, overwrite: boolean): Promise<number> {
  const bytes = Buffer.from(
    `${JSON.stringify({ format: FORMAT, version: VERSION, sha256: digestOf(task), task }, null, 2)}\n`,
  );
  if (bytes.length > MAX_MEGABYTES * 2 ** 20) throw tooLarge();
  await placeTaskFile(file, bytes, overwrite);
  return bytes.length;
}

export async function placeTaskFile(file: string, bytes: Buffer, overwrite: boolean): Promise<void> {
  const present = await lstat(file).catch(() => null);
  if (present && !present.isFile()) throw new UsageError(`${file} is not a regular file. Name another.`);
  if (present && !overwrite) throw new UsageError(`${file} exists. Name another file, or add --force.`);
  // Not `replaceFile`, which would block the engine on a large file, and create a mistyped folder.
  const draft = `${file}.${randomUUID().slice(0, 8)}`;
  try {
    await writeFile(draft, bytes, { mode: 0o600, flag: "wx" });
    await rename(draft, file);
  } catch (error) {
    await rm(draft, { force: true }).catch(() => undefined);
    throw new UsageError(
      `Cannot write ${file}: ${messageOf(error).replace(/, \w+ '.*/s, "")}. Name another file.`,
    );
  }
}

export async function readTaskFile(file: string): Promise<SharedTask> {
  const content = await readText(file);
  const envelope = Envelope.safeParse(parseJson(content)).data;
  if (!envelope && content.slice(0, 200).includes(FORMAT)) throw damaged(file, "it is cut off or garbled");
  if (!envelope) throw new UsageError(`${file} is not a file that \`pitwall export\` wrote.`);
  if (envelope.version > VERSION)
    throw new UsageError(
      `${file} has format ${envelope.version}, and this pitwall reads up to ${VERSION}. Upgrade pitwall.`,
    );
  if (envelope.sha256 !== digestOf(envelope.task))
    throw damaged(file, "its content does not match its checksum");
  const { data, error } = SharedTask.safeParse(envelope.task);
  if (error) throw damaged(file, `its field "${error.issues[0]?.path.join(".") ?? ""}" is not valid`);
  return data;
}

export function refusePackOver(bytes: number): void {
  // Base64 adds a third.
  if (bytes > (MAX_MEGABYTES * 2 ** 20 * 3) / 4) throw tooLarge();
}

export function damaged(file: string, how: string): Failure {
  return new Failure(`${file} is damaged: ${how}. Nothing was imported. Ask for it again.`);
}

function digestOf(task: unknown): string {
  return hash("sha256", JSON.stringify(task ?? null));
}

function tooLarge(): Failure {
  return new Failure(
    `The file would be over ${MAX_MEGABYTES} MB. Push the commits that the task builds on, or leave out transcripts.`,
  );
}

async function readText(file: string): Promise<string> {
  try {
    const stats = await stat(file);
    if (!stats.isFile() || stats.size > MAX_MEGABYTES * 2 ** 20)
      throw new Error(`it is not a file of at most ${MAX_MEGABYTES} MB`);
    return decodeText(await readFile(file));
  } catch (error) {
    throw new UsageError(`Cannot read ${file}: ${messageOf(error).replace(/, \w+ '.*/s, "")}.`);
  }
}

function parseJson(content: string): unknown {
  try {
    return JSON.parse(content);
  } catch {
    return undefined;
  }
}
