// Starts an interactive program, with the gateway or the sign-in that it uses, and looks after it between steps.
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type BoundModel, modelOf } from "../../../protocol/models.ts";
import type { RuntimeSession, Task } from "../../../protocol/state.ts";
import type { TerminalAgent } from "../../../protocol/terminal.ts";
import { printable } from "../../../protocol/text.ts";
import type { Sandbox } from "../../../sandbox/sandbox.ts";
import { type Block, blocksIn, textOf } from "../../services/model/messages.ts";
import { withoutAsking } from "../../workspace/network.ts";
import { workspaceRoot } from "../../workspace/shell-commands.ts";
import { type GatewayServices, openGateway } from "../gateway/gateway.ts";
import type { OpeningServices } from "../opening.ts";
import type { RuntimeContext } from "../runtime.ts";
import type { ProgramHome } from "./home.ts";
import { TerminalProgram } from "./program.ts";
import { VENDORS } from "./vendors.ts";

const WATCH_MS = 250;
const SIGN_IN_MS = 2000;
/** Linux takes 128 KB in one argument. */
const MAX_PROMPT_BYTES = 100_000;

const PERSONS_WORDS = /^<(goal|instruction)>\n([^]*)\n<\/\1>$/;

export type TerminalServices = OpeningServices & GatewayServices;

export interface LaunchRequest {
  agent: TerminalAgent;
  sandbox: Sandbox;
  home: ProgramHome;
  command: string[];
  session: RuntimeSession;
  /** For a new conversation: what it is told besides the session's opening. Null continues the last one. */
  news: Block[] | null;
}

export interface Launched {
  program: TerminalProgram;
  home: ProgramHome;
  /** Resolves when the program has ended, and its gateway and sign-in have been seen to. */
  closed: Promise<void>;
}

/** On its own sign-in a program chooses its model, unless the person has. */
export function modelFor({ binding }: Task, { signIn }: TerminalAgent): BoundModel | null {
  const isChosen = Boolean(binding.model.chosen ?? binding.agent?.model);
  return signIn && !isChosen ? null : modelOf(binding.model, "coder");
}

/** With the person's words bare, and each image as the path of a file. */
export async function inWords(blocks: Block[], home: ProgramHome): Promise<string> {
  const parts: string[] = [];
  for (const block of blocks)
    parts.push(
      block.type === "image"
        ? `An image from the developer: ${await home.writeImage(block)}`
        : textOf([block]).replace(PERSONS_WORDS, "$2"),
    );
  return parts.join("\n\n");
}

export async function launch(
  context: RuntimeContext,
  services: TerminalServices,
  request: LaunchRequest,
  signal: AbortSignal,
): Promise<Launched> {
  const { agent, sandbox, home, command, session, news } = request;
  const vendor = VENDORS[agent.name];
  const root = await workspaceRoot(sandbox);
  const cwd = path.posix.join(root, context.root.package?.folder ?? "");
  const opening = openingOf(context, services, session);
  const brief = await home.write("brief.md", textOf(opening));
  const prompt = news && (await promptOf(opening, news, home, session.cause !== "start"));
  const hasSignedIn = agent.signIn && (await home.shareSignIn(vendor.signInFile));

  let program: TerminalProgram | undefined;
  const gateway = agent.signIn
    ? null
    : await openGateway(context, services, sandbox, {
        admit(closed) {
          program?.noteRequest(closed);
          return Promise.resolve(null);
        },
        onActivity: () => undefined,
        onOutcome(problem) {
          program?.noteReply();
          if (program && problem?.lasting) program.problem = problem.reason;
        },
      });
  try {
    const model = modelFor(context.task, agent);
    const hasSandbox = context.task.binding.sandbox.backend !== "none";
    const setting = { home: home.path, folders: [...new Set([root, cwd])], brief, model, gateway };
    const how = vendor.launch({ ...setting, hasSandbox, hasSignedIn, prompt });
    await home.write("session", session.id);
    const foreground = await sandbox.shell.startProgram(await home.writeLauncher(command, how, cwd), signal);
    program = new TerminalProgram(sandbox, foreground);
  } catch (error) {
    await gateway?.close();
    throw error;
  }
  program.isSignedOut = agent.signIn && !hasSignedIn;
  const closing = [
    // Codex fetches its maker's news at each start, which no setting stops, and which is not worth a question.
    withoutAsking(sandbox, new Set(), program.started.bind(program)),
    watch(context, program),
    gateway ? program.ended.then(() => gateway.close()) : shareSignIn(program, home, vendor.signInFile),
  ];
  return { program, home, closed: Promise.all(closing).then(() => undefined) };
}

function openingOf({ task }: RuntimeContext, { journal }: TerminalServices, { id }: RuntimeSession): Block[] {
  const start = journal.eventsOfType(task.id, "session.started").findLast(({ session }) => session === id);
  return start ? [start.projectPart, start.taskPart].flatMap((part) => blocksIn(journal.blobs, part)) : [];
}

/** The person sees it on the screen, so it has little but their own words. The brief has the whole opening. */
async function promptOf(
  opening: Block[],
  news: Block[],
  home: ProgramHome,
  goesOn: boolean,
): Promise<string> {
  const own = opening.filter((block) => block.type === "image" || PERSONS_WORDS.test(textOf([block])));
  // Neither starts with the `/` or `!` of a command.
  const lead = goesOn ? "Go on with this task from where it stands:" : "Task:";
  const words = printable((await inWords([...own, ...news], home)).replace(/\r\n?/g, "\n"));
  if (Buffer.byteLength(words) <= MAX_PROMPT_BYTES) return `${lead} ${words}`;
  return `${lead} read all of ${await home.write("task.md", words)}, and do what it says.`;
}

/** The program ends with the task's work, and wakes a waiting task when there is something new to show or to do. */
async function watch(context: RuntimeContext, program: TerminalProgram): Promise<void> {
  const rewinds = context.task.rewinds?.length;
  const { session: id } = context.sessionIds;
  let savedAt = program.changedAt;
  while (program.exitCode === undefined) {
    const { task, session, execution } = context;
    const isWanted = session?.id === id && session.phase === "working" && task.rewinds?.length === rewinds;
    if (!isWanted || !["queued", "running", "waiting"].includes(task.state)) return program.stop();
    // An interrupted turn is still ending.
    const isWaiting = task.state === "waiting" && !execution.step;
    if (isWaiting && (program.status !== program.shown || program.problem !== null)) context.wake();
    // The person may have run a short command in it.
    else if (isWaiting && program.changedAt > savedAt && performance.now() - program.changedAt > SIGN_IN_MS) {
      savedAt = program.changedAt;
      await context.workspace.checkpoint().catch(() => undefined);
    }
    await Promise.race([sleep(WATCH_MS), program.ended]);
  }
  if (program.exitCode !== null) context.wake();
}

async function shareSignIn(program: TerminalProgram, home: ProgramHome, file: string): Promise<void> {
  do {
    await Promise.race([sleep(SIGN_IN_MS), program.ended]);
    program.isSignedOut = !(await home.shareSignIn(file).catch(() => true));
  } while (program.exitCode === undefined);
}
