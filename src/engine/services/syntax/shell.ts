// Shell scripts are checked by the sandbox's bash, since tree-sitter's grammar rejects one valid script in eight.
import type { Control } from "../../../sandbox/sandbox.ts";
import type { Change, SyntaxProblem } from "./change.ts";

const SHEBANG = /^#!\s*(\S*\/)?(env\s+)?(ba|da)?sh\b/;
/** With `-n`, bash runs nothing, and so would not learn that a script turns extglob on. */
const PARSE = "LC_ALL=C bash -O extglob -n";
const ERROR = /: line (\d+): (?!warning)(.+)/;

export function isShellScript({ path, after }: Change): boolean {
  return after.startsWith("#!") ? SHEBANG.test(after) : /\.(ba)?sh$/.test(path);
}

/** bash stops at the first error, so in a script that had one, no other can be called new. */
export async function newShellErrors({ before, after }: Change, control: Control): Promise<SyntaxProblem[]> {
  const errorIn = async (text: string): Promise<RegExpExecArray | null> => {
    const { exitCode, stderr } = await control.run(PARSE, { input: Buffer.from(text) });
    return exitCode === 0 ? null : ERROR.exec(stderr);
  };
  const [, number, message] = (await errorIn(after)) ?? [];
  if (!message || (await errorIn(before))) return [];
  const lines = after.trimEnd().split("\n");
  const line = Math.min(Number(number), lines.length);
  return [{ line, message, text: lines[line - 1] ?? "" }];
}
