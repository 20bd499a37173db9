import { spawn, type SpawnOptions } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import os from "node:os";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "../../protocol/client.ts";
import { Failure, messageOf, UsageError } from "../../protocol/failure.ts";
import type { TaskOutcome } from "../../protocol/views.ts";

const LATE_SIGNAL_MS = 500;

/** Opens a text in the person's editor, and hands the result to `use`. If that fails, the file is kept. */
export async function editText<Result>(
  name: string,
  text: string,
  use: (edited: string, file: string) => Promise<Result> | Result,
): Promise<Result> {
  const folder = mkdtempSync(path.join(os.tmpdir(), "pitwall-edit-"));
  const file = path.join(folder, name);
  writeFileSync(file, text);
  await runEditor(file, "nothing has changed", `The text is in ${file}.`);
  const saved = readFileSync(file, "utf8").replace(/^\ufeff/, "");
  const result = await use(saved.replaceAll("\r\n", "\n"), file);
  rmSync(folder, { recursive: true });
  return result;
}

/** Opens a folder, or one file of it, and returns when the editor's command does. */
export async function editFolder(
  folder: string,
  file = ".",
  stdout: NodeJS.WriteStream = process.stdout,
): Promise<void> {
  if (!existsSync(folder))
    throw new Failure(
      `The files are in ${folder} on the engine's machine. Open them there, such as over SSH.`,
    );
  const options: SpawnOptions = { cwd: folder, stdio: ["inherit", stdout, "inherit"] };
  await runEditor(path.resolve(folder, file), "nothing was sent", `The files are in ${folder}.`, options);
}

/** Opens a proposed plan in the person's editor, and replaces the plan with the result. */
export async function editPlan(client: Client, task: string): Promise<TaskOutcome> {
  const plan = `${JSON.stringify(await client.request("plan.show", { task }), null, 2)}\n`;
  return editText("plan.json", plan, (json, file) =>
    client.request("plan.replace", { task, json }).catch((error: unknown) => {
      throw new UsageError(
        `${messageOf(error)}\nThe plan is unchanged. Your edit is kept; mend it, then run: pitwall plan ${task} --file ${file}`,
      );
    }),
  );
}

/** If the editor fails, the error says `outcome` and where the work is kept. */
async function runEditor(
  file: string,
  outcome: string,
  keptIn: string,
  options: SpawnOptions = { stdio: "inherit" },
): Promise<void> {
  const editor = process.env.VISUAL || process.env.EDITOR || "vi";
  // Ctrl-C reaches the whole process group, so it is ignored here while the editor runs.
  const interrupts = new AbortController();
  const ignore = (): void => interrupts.abort();
  process.on("SIGINT", ignore);
  try {
    const child = spawn("/bin/sh", ["-c", `${editor} "$1"`, "-", file], options);
    await once(child, "exit");
    if (child.exitCode === 0) return;
    // Node can learn of the editor's end before it learns of the Ctrl-C that caused it.
    await sleep(LATE_SIGNAL_MS, null, { signal: interrupts.signal }).catch(() => null);
    throw new UsageError(`${editor} failed, so ${outcome}. Set EDITOR to one that works. ${keptIn}`);
  } finally {
    process.off("SIGINT", ignore);
  }
}
