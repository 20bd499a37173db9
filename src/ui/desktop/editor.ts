import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import os from "node:os";
import path from "node:path";
import { Failure } from "../../protocol/failure.ts";

/** Opens a text in the person's editor, and hands the result to `use`. If that fails, the file is kept. */
export async function editText<Result>(
  name: string,
  text: string,
  use: (edited: string, file: string) => Promise<Result> | Result,
): Promise<Result> {
  const folder = mkdtempSync(path.join(os.tmpdir(), "pitwall-edit-"));
  const file = path.join(folder, name);
  writeFileSync(file, text);
  const editor = process.env.VISUAL || process.env.EDITOR || "vi";
  if (!(await succeeds(editor, file))) {
    throw new Failure(
      "usage",
      `${editor} failed, so nothing has changed. Set EDITOR to one that works. The text is in ${file}.`,
    );
  }
  const result = await use(
    readFileSync(file, "utf8")
      .replace(/^\ufeff/, "")
      .replaceAll("\r\n", "\n"),
    file,
  );
  rmSync(folder, { recursive: true });
  return result;
}

/** Ctrl-C reaches the whole process group, and is meant for the editor alone. */
async function succeeds(editor: string, file: string): Promise<boolean> {
  const ignore = (): void => undefined;
  process.on("SIGINT", ignore);
  try {
    const child = spawn("/bin/sh", ["-c", `${editor} "$1"`, "-", file], { stdio: "inherit" });
    await once(child, "exit");
    return child.exitCode === 0;
  } finally {
    process.off("SIGINT", ignore);
  }
}
