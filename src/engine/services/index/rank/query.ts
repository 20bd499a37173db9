import { partsOf, termsOf } from "../chunks.ts";

/** A parsed query: anything from one name to a whole bug report. */
export interface Query {
  /** Several lines or a long sentence, rather than a few words. */
  isReport: boolean;
  /** The first line, which is the most informative in a report. */
  title: string;
  /** Each term, with how much it counts. */
  terms: Map<string, number>;
  titleTerms: Set<string>;
  /** Dotted names, each with the confidence that it refers to a definition. */
  names: Map<string, number>;
  /** The frames of stack traces, each with how many frames lie deeper. */
  frames: { path: string; line: number; name?: string; depth: number }[];
  /** Other paths, and dotted names as paths, each with the confidence that it refers to a file. */
  routes: Map<string, number>;
  /** The terms of each line, which may be quoted from the code. */
  lines: string[][];
}

const TITLE_WEIGHT = 3;
/** Only the start of a long report counts, since the rest is usually logs. */
const MAX_TERMS = 300;
const MAX_NAMES = 200;
const MAX_LINE_LENGTH = 2000;

const PYTHON_FRAME = /File "?([^"\n,]+\.\w+)"?(?:, line |:)(\d+)(?:,? in ([\w.]+))?/;
const NOTEBOOK_FRAME = /^(\S+\.py)c? in (\w+)\(/;
/** JavaScript, Java, Go, Rust, C and pytest all say `path:line`. */
const OTHER_FRAME = /(?:at (?:async |new )?([\w$.]+) ?\()?(?<![\w@.\\/-])([\w@.\\/-]+\.[a-z]{1,4}):(\d+)/;
const NAME = /[A-Za-z_$][\w$]*(?:(?:\.|::|#)[A-Za-z_$][\w$]*)*/g;
const PATH = /(?<![\w.\\/-])[\w.\\/-]+\.[a-z]{1,4}\b/g;

export function parseQuery(text: string): Query {
  const lines = text
    .replace(/<!--[^]{0,2000}?-->/g, "")
    .trim()
    .split(/\r?\n/)
    .map((line) => line.slice(0, MAX_LINE_LENGTH));
  const [title = ""] = lines;
  const frames = framesIn(lines);
  const rest = lines.filter((line) => line === title || !frameIn(line));
  const words = rest.map((line) => line.replace(/https?:\/\/\S+/g, ""));

  const counts = new Map<string, number>();
  for (const term of termsOf(words.join("\n")))
    if (counts.size < MAX_TERMS || counts.has(term)) counts.set(term, (counts.get(term) ?? 0) + 1);
  const titleTerms = new Set(termsOf(title));
  const weightOf = (term: string, count: number): number =>
    (1 + Math.log(count)) * (titleTerms.has(term) ? TITLE_WEIGHT : 1);

  const names = namesIn(words);
  const paths = rest.flatMap((line) => line.match(PATH) ?? []).map((path) => path.replaceAll("\\", "/"));
  const modules = [...names.keys()]
    .filter((name) => name.includes("."))
    .map((name) => name.replaceAll(".", "/"));
  return {
    isReport: lines.length > 1 || title.split(/\s+/).length > 12,
    title,
    terms: new Map([...counts].map(([term, count]) => [term, weightOf(term, count)])),
    titleTerms,
    names,
    frames,
    routes: new Map([
      ...modules.map((route) => [route, 0.5] as const),
      ...paths.slice(0, MAX_NAMES).map((route) => [route, title.includes(route) ? 2 : 1] as const),
    ]),
    lines: [...new Set(words)].map(termsOf),
  };
}

function frameIn(text: string): { path: string; line: number; name?: string; deepestFirst: boolean } | null {
  const [, path, line, name] = PYTHON_FRAME.exec(text) ?? [];
  if (path) return { path, line: Number(line), name, deepestFirst: false };
  const [, cell, inCell] = NOTEBOOK_FRAME.exec(text.trim()) ?? [];
  if (cell) return { path: cell, line: 0, name: inCell, deepestFirst: false };
  const [, caller, file, at] = (!/https?:\/\/(?!localhost)/.test(text) && OTHER_FRAME.exec(text)) || [];
  return file ? { path: file, line: Number(at), name: caller, deepestFirst: !file.endsWith(".py") } : null;
}

function framesIn(lines: string[]): Query["frames"] {
  const traces = lines.join("\n").split(/^.*(?:Traceback \(most recent|Caused by:)/m);
  return traces.flatMap((trace) => {
    const found = trace.split("\n").flatMap((line) => frameIn(line) ?? []);
    return found.map(({ path, line, name, deepestFirst }, at) => ({
      path: path.replace(/\\+/g, "/"),
      line,
      name: name?.split(".").at(-1),
      depth: deepestFirst ? at : found.length - 1 - at,
    }));
  });
}

function namesIn(lines: string[]): Map<string, number> {
  const names = new Map<string, number>();
  lines.forEach((line, at) => {
    for (const { 0: written, index } of line.matchAll(NAME)) {
      const [before, after] = [line[index - 1], line[index + written.length]];
      const isCode = partsOf(written).length > 1 || after === "(" || before === "`" || before === ".";
      const isProper = /^[A-Z]/.test(written) && index > 0;
      const confidence = isCode || written === line ? 1 : isProper ? 0.5 : at === 0 ? 0.25 : 0;
      const name = written.replace(/::|#/g, ".");
      const weight = confidence * (at === 0 ? TITLE_WEIGHT : 1);
      if (weight > (names.get(name) ?? 0) && names.size < MAX_NAMES) names.set(name, weight);
    }
  });
  return names;
}
