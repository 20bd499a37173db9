import { partsOf, termsOf } from "../chunks.ts";

/** A parsed query: anything from one name to a whole bug report. */
export interface Query {
  /** Several lines or a long sentence, rather than a few words. */
  isReport: boolean;
  /** The first line, which is the most informative in a report. */
  title: string;
  /** Each term, with how much it counts. */
  terms: Map<string, number>;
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
const TITLE_TERM_WEIGHT = 2;
/** Example code, logs and lists of versions count this much beside prose, unless there is little prose. */
const CODE_WEIGHT = 0.1;
const ENOUGH_PROSE_TERMS = 10;
/** A line that comes after this many terms counts half. */
const HALF_WEIGHT_TERMS = 100;
const FILLER_WEIGHT = 0.2;
/** Words that any report may have. They are rare in code, so BM25 would take them for telling. */
const FILLER = new Set(
  termsOf(`fix bug problem should when work doesn don isn didn won currently expected actual behavior behaviour
    description steps reproduce following please thanks think seems also just like some only instead because about
    after before all any what how why where now still even same other however here our us he she am got use make
    correctly incorrect incorrectly properly wrong avoid prevent ensure allow support case`),
);
/** Only the start of a long report counts, since the rest is usually logs. */
const MAX_TERMS = 300;
const MAX_NAMES = 200;
const MAX_LINE_LENGTH = 2000;

const PYTHON_FRAME = /File "?([^"\n,]+\.\w+)"?(?:, line |:)(\d+)(?:,? in ([\w.]+))?/;
const NOTEBOOK_FRAME = /^(\S+\.py)c? in (\w+)\(/;
/** JavaScript, Java, Go, Rust, C and pytest all say `path:line`. */
const OTHER_FRAME = /(?:at (?:async |new )?([\w$.]+) ?\()?(?<![\w@.\\/-])([\w@.\\/-]+\.[a-z]{1,4}):(\d+)/;
const FENCE = /^\s*```/;
const CODE_LINE = /^(\t| {4}|>>>|#)/;
const THREE_WORDS = /\p{L},? \p{L}+,? \p{L}/u;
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

  const names = namesIn(words);
  const paths = rest.flatMap((line) => line.match(PATH) ?? []).map((path) => path.replaceAll("\\", "/"));
  const modules = [...names.keys()]
    .filter((name) => name.includes("."))
    .map((name) => name.replaceAll(".", "/"));
  return {
    isReport: lines.length > 1 || title.split(/\s+/).length > 12,
    title,
    terms: termsIn(words),
    names,
    frames,
    routes: new Map([
      ...modules.map((route) => [route, 0.5] as const),
      ...paths.slice(0, MAX_NAMES).map((route) => [route, title.includes(route) ? 2 : 1] as const),
    ]),
    lines: [...new Set(words)].map(termsOf),
  };
}

function termsIn(lines: string[]): Map<string, number> {
  let isFenced = false;
  const parsed = lines.map((line, at) => {
    if (FENCE.test(line)) isFenced = !isFenced;
    return {
      terms: termsOf(line),
      isProse: at === 0 || (!isFenced && !CODE_LINE.test(line) && THREE_WORDS.test(line)),
    };
  });
  const prose = parsed.reduce((sum, { terms, isProse }) => sum + (isProse ? terms.length : 0), 0);
  const codeWeight = Math.max(CODE_WEIGHT, 1 - prose / ENOUGH_PROSE_TERMS);

  const counts = new Map<string, number>();
  let before = 0;
  for (const { terms, isProse } of parsed) {
    const weight = (isProse ? 1 : codeWeight) / (1 + before / HALF_WEIGHT_TERMS);
    for (const term of terms)
      if (counts.size < MAX_TERMS || counts.has(term)) counts.set(term, (counts.get(term) ?? 0) + weight);
    before += terms.length;
  }
  const inTitle = new Set(parsed[0]?.terms);
  const weightOf = (term: string, count: number): number =>
    Math.min(count, 1 + Math.log(Math.max(1, count))) *
    (inTitle.has(term) ? TITLE_TERM_WEIGHT : 1) *
    (FILLER.has(term) ? FILLER_WEIGHT : 1);
  return new Map([...counts].map(([term, count]) => [term, weightOf(term, count)]));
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
