import { randomUUID } from "node:crypto";
import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import path from "node:path";
import { MAX_MEGABYTES, placeTaskFile } from "../../engine/features/sharing/task-file.ts";
import type { Client } from "../../protocol/client.ts";
import type { Params, Results } from "../../protocol/commands.ts";
import { Failure, messageOf } from "../../protocol/failure.ts";
import { taskFileName } from "../../protocol/commands/work.ts";
import { quote } from "../../sandbox/quote.ts";
import type { Server } from "./server.ts";

// The engine reads and writes a task file on its own machine, so the file passes through a folder there.

export async function exportHere(
  engine: Client,
  server: Server,
  cwd: string,
  params: Params<"task.export">,
): Promise<Results["task.export"]> {
  const { uid: task, branch } = await engine.request("task.show", { task: params.task });
  const file = path.resolve(cwd, params.file ?? taskFileName(branch));
  return viaServer(server, file, async (passing) => {
    const report = await engine.request("task.export", { ...params, task, file: passing });
    const copied = await server.run(`cat ${quote(passing)}`);
    if (copied.code !== 0 || copied.output.length < report.bytes) throw server.failure(copied);
    // Whatever the shell's start-up files print comes first.
    await placeTaskFile(file, copied.output.subarray(-report.bytes), params.overwrite ?? false);
    return { ...report, file };
  });
}

export async function importFromHere(
  engine: Client,
  server: Server,
  cwd: string,
  params: Params<"task.import">,
): Promise<Results["task.import"]> {
  const file = path.resolve(cwd, params.file);
  const found = await stat(file).catch((error: unknown) => {
    throw new Failure("usage", `Cannot read ${file}: ${messageOf(error).replace(/, \w+ '.*/s, "")}.`);
  });
  if (!found.isFile() || found.size > MAX_MEGABYTES * 2 ** 20)
    throw new Failure("usage", `${file} is not a task file of at most ${MAX_MEGABYTES} MB.`);
  return viaServer(server, file, async (passing) => {
    const copied = await server.run(`cat > ${quote(passing)}`, createReadStream(file));
    if (copied.code !== 0) throw server.failure(copied);
    return engine.request("task.import", { ...params, file: passing });
  });
}

/** Failures name the person's `file`, and not the one in passing. */
async function viaServer<Result>(
  server: Server,
  file: string,
  use: (passing: string) => Promise<Result>,
): Promise<Result> {
  const folder = `/tmp/pitwall-${randomUUID()}`;
  const passing = `${folder}/task.json`;
  const made = await server.run(`mkdir -m 700 ${folder}`);
  if (made.code !== 0) throw server.failure(made);
  try {
    return await use(passing);
  } catch (error) {
    throw error instanceof Failure
      ? new Failure(
          error.kind,
          error.message.replaceAll(passing, () => file),
        )
      : error;
  } finally {
    await server.run(`rm -r ${folder}`);
  }
}
