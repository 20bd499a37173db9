import { mkdirSync, writeFileSync } from "node:fs";
import path from "node:path";
import type { Client } from "../../protocol/client.ts";
import { messageOf, UsageError } from "../../protocol/failure.ts";
import { plural } from "../../protocol/text.ts";

/**
 * Writes a task's trajectory on the client's machine, with its images in a folder beside it.
 * It replaces no file. Returns what to tell the person.
 */
export async function saveTrajectory(client: Client, task: string, name: string): Promise<string[]> {
  const file = path.resolve(name);
  const imageFolder = `${path.basename(file, ".json")}-images`;
  const { trajectory, images, notices } = await client.request("task.trajectory", { task, imageFolder });
  const folder = path.join(path.dirname(file), imageFolder);
  try {
    writeFileSync(file, `${JSON.stringify(trajectory, null, 2)}\n`, { flag: "wx", mode: 0o600 });
    for (const [image, base64] of Object.entries(images)) {
      mkdirSync(folder, { recursive: true, mode: 0o700 });
      writeFileSync(path.join(folder, path.basename(image)), base64, "base64");
    }
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    const cause = code === "EEXIST" ? "it exists" : messageOf(error).replace(/, \w+ '.*/s, "");
    throw new UsageError(`Cannot write ${file}: ${cause}. Name another file.`);
  }
  return [
    `The trajectory is in ${file}: ${plural(trajectory.steps.length, "step")}, with known secrets masked.`,
    ...notices,
  ];
}
