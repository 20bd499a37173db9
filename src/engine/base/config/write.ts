import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import { applyEdits, modify } from "jsonc-parser";
import { decodeText } from "../encoding.ts";
import { readConfigKey } from "./read.ts";

/** Sets one key, or with `undefined` removes it (an index of -1 adds to a list), and keeps the file's comments and encoding. */
export function writeConfigKey(file: string, key: (string | number)[], value: unknown): void {
  // A broken file gets its usual message, and is not edited.
  const current = readConfigKey(file, key);
  if (current === value) return;
  const { text, encode } = decodeText(existsSync(file) ? readFileSync(file) : Buffer.alloc(0));
  const edited = applyEdits(
    text,
    modify(text, key, value, { formattingOptions: { insertSpaces: true, tabSize: 2 } }),
  );
  mkdirSync(path.dirname(file), { recursive: true });
  writeFileSync(file, encode(edited) ?? edited);
}
