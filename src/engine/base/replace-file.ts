import { existsSync, mkdirSync, realpathSync, renameSync, writeFileSync } from "node:fs";
import path from "node:path";

/** Writes a file of the person's whole or not at all. One that is a link, as into their dotfiles, stays one. */
export function replaceFile(file: string, content: Buffer | string): void {
  const target = existsSync(file) ? realpathSync(file) : file;
  const draft = `${target}.${process.pid}`;
  mkdirSync(path.dirname(target), { recursive: true });
  writeFileSync(draft, content, { flag: "wx" });
  renameSync(draft, target);
}
