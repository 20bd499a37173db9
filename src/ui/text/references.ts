// Finds `path:line` in text, in the forms that agents, compilers and stack traces write.

export interface CodeReference {
  path: string;
  line: number;
  /** The last line of a range. */
  endLine?: number;
}

/** With its place in the text. */
export interface FoundReference extends CodeReference {
  from: number;
  to: number;
}

const NAME = String.raw`\p{L}\p{N}\p{M}_.@+~$/\-`;
/** Brackets are part of a path only in pairs, as in `app/(shop)/[id]/page.tsx`. */
const PATH = String.raw`(?:[${NAME}]|\[{1,2}[${NAME}]{1,80}\]{1,2}|(?<=/)\([${NAME}]{1,80}\)(?=/)){1,400}`;
const LINE = String.raw`([1-9]\d{0,8})`;
const RANGE = String.raw`${LINE}(?:[-\u2013]L?${LINE})?`;

/** Each captures a path, a line and perhaps a last line. An earlier one wins where two overlap. */
const FORMS = [
  String.raw`File "([^"\n]{1,400})", line ${LINE}`,
  // A name with spaces has to be quoted.
  String.raw`"([^"\n:]{1,400}\.\w{1,10})":${RANGE}`,
  String.raw`(?<![${NAME}\]])(?:file://)?(${PATH})(?::|#L)${RANGE}(?::\d+)?(?!\d|\.\d)`,
  // As tsc writes it.
  String.raw`(?<![${NAME}\]])(${PATH})\(${LINE},\d+\)`,
].map((source) => new RegExp(source, "gu"));

/** Tells a file from a time, a version or a label: it has a folder or an extension, or is a file such as Makefile. */
const FILE = /\/[^/]*\p{L}[^/]*$|\.\p{L}[\p{L}\p{N}_-]*$|^\p{Lu}\p{Ll}+file$/u;
/** What follows `https:`, or a host with its port. */
const ADDRESS = /^\/\/|^[\w.@-]+\.(?:com|org|net|io|dev|local|internal)$/;

export function findReferences(text: string): FoundReference[] {
  const found: FoundReference[] = [];
  const taken = new Uint8Array(text.length);
  for (const match of FORMS.flatMap((form) => [...text.matchAll(form)])) {
    const [{ length }, path = "", first, last] = match;
    const [from, to, line] = [match.index, match.index + length, Number(first)];
    if (!FILE.test(path) || ADDRESS.test(path) || taken.subarray(from, to).includes(1)) continue;
    taken.fill(1, from, to);
    found.push({ path, line, ...(Number(last) > line && { endLine: Number(last) }), from, to });
  }
  return found.sort((a, b) => a.from - b.from);
}

export function referenceLabel({ path, line, endLine }: CodeReference): string {
  return `${path}:${line}${endLine ? `-${endLine}` : ""}`;
}
