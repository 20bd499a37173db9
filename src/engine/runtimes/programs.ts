// Gets a hosted agent's program into the task's sandbox.
import type { Program } from "../../protocol/hosted.ts";
import { Failure } from "../../protocol/failure.ts";
import type { Sandbox } from "../../sandbox/sandbox.ts";
import { customCommand } from "../services/programs/custom.ts";
import { CLAUDE_ADAPTER, SOURCES } from "../services/programs/packages.ts";
import { ProgramSupply } from "../services/programs/supply.ts";
import { checkSystemSettings } from "../services/programs/system-settings.ts";
import type { RuntimeContext } from "./runtime.ts";

/** In `.git`, it lasts as long as the workspace on every backend, and is in no checkpoint. */
const MAKE_HOME = `home=$PWD/.git/pitwall-agents/$1; mkdir -p "$home" && chmod 700 "$home" && printf %s "$home"`;

/** Paths are as the sandbox sees them. */
export interface ReadyProgram {
  commands: { program: string[]; adapter?: string[] };
  /** A folder of this task's own that outlives the sandbox. */
  home: string;
  /** Null for a custom agent. */
  version: string | null;
}

const prepared = new WeakMap<Sandbox, Map<string, Omit<ReadyProgram, "home">>>();

/** Throws a Failure that names the cause and the way out. Cheap after the first time in a sandbox. */
export async function readyProgram(
  context: RuntimeContext,
  sandbox: Sandbox,
  signal: AbortSignal,
): Promise<ReadyProgram> {
  const { agent } = context.task.binding;
  if (!agent?.program) throw new Error("The task's agent is the built-in one.");
  const { name, program } = agent;
  if (program.name !== "custom" && !program.terminal) await checkSystemSettings(program.name, sandbox);
  const known = prepared.get(sandbox) ?? new Map<string, Omit<ReadyProgram, "home">>();
  const key = JSON.stringify(program);
  const ready = known.get(key) ?? (await prepare(context, sandbox, { name, program }, signal));
  prepared.set(sandbox, known.set(key, ready));

  const folder = program.name === "custom" ? `custom-${encodeURIComponent(name)}` : program.name;
  const made = await sandbox.control.run(MAKE_HOME, { args: [folder], signal });
  if (made.exitCode !== 0)
    throw new Failure(`Could not make the agent's folder in the workspace: ${made.stderr.trim()}`);
  return { ...ready, home: made.stdout.toString() };
}

async function prepare(
  context: RuntimeContext,
  sandbox: Sandbox,
  { name, program }: { name: string; program: Program },
  signal: AbortSignal,
): Promise<Omit<ReadyProgram, "home">> {
  let isOver = false;
  const supply = new ProgramSupply({
    sandbox,
    sandboxKind: JSON.stringify([context.project.id, context.task.binding.sandbox]),
    kept: context.programs,
    env: context.environment,
    repository: context.project.root,
    signal,
    onProgress: (line) => (isOver ? undefined : context.progress(line)),
  });
  try {
    if (program.name === "custom")
      return {
        commands: { program: await customCommand(supply, name, program.command ?? []) },
        version: null,
      };
    const { file, version } = await supply.program(SOURCES[program.name]);
    if (program.name !== "claude-code" || program.terminal) return { commands: { program: [file] }, version };
    const adapter = await supply.fetched(CLAUDE_ADAPTER);
    return {
      commands: { program: [file], adapter: [...(await supply.javaScriptRuntime()), adapter] },
      version,
    };
  } finally {
    isOver = true;
    context.progress(null);
  }
}
