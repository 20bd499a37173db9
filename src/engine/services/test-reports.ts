// Reads TAP, JUnit XML and `go test -json`, and sums them up.
import { Parser as TapParser, type Result as TapResult } from "tap-parser";
import { stringify } from "yaml";
import { XMLParser } from "fast-xml-parser";
import { z } from "zod";
import { shorten } from "../../protocol/text.ts";

const FAILURES_EXPLAINED = 15;
const FAILURES_NAMED = 60;
const MAX_DETAIL_LENGTH = 1500;
/** Stack frames inside Node itself. */
const RUNTIME_FRAME = /[( ]node:\w|\(<anonymous>\)/;

const TAP_HEADER = /^(TAP version \d+|1\.\.\d+)/m;
/** Comments that explain no failure: headings, and the totals of a runner or of the parser itself. */
const TAP_BOOKKEEPING = /^# (Subtest:|\w+:? +[\d.]+$|failed \d+ |test count\()/;
const NODE_BOOKKEEPING = ["duration_ms", "type", "failureType", "code", "operator"];

const JunitProblem = z.object({ $message: z.string().optional(), text: z.string().optional() });

const JunitCase = z.object({
  $name: z.string().default("(no name)"),
  $classname: z.string().default(""),
  failure: z.array(JunitProblem).default([]),
  error: z.array(JunitProblem).default([]),
  skipped: z.unknown().optional(),
});

const JunitSuite = z.object({
  testcase: z.array(JunitCase).default([]),
  get testsuite() {
    return z.array(JunitSuite).optional();
  },
  get testsuites() {
    return z.array(JunitSuite).optional();
  },
});

const xmlParser = new XMLParser({
  ignoreAttributes: false,
  attributeNamePrefix: "$",
  textNodeName: "text",
  alwaysCreateTextNode: true,
  parseTagValue: false,
  // The parser decodes named entities only.
  tagValueProcessor: (_, value) => withNumberedCharacters(value),
  attributeValueProcessor: (_, value) => withNumberedCharacters(value),
  isArray: (name) => /^(testsuites?|testcase|failure|error)$/.test(name),
});

const GoEvent = z.object({
  Action: z.string(),
  Package: z.string().default(""),
  ImportPath: z.string().optional(),
  FailedBuild: z.string().optional(),
  Test: z.string().optional(),
  Output: z.string().default(""),
});
type GoEvent = z.infer<typeof GoEvent>;

const GO_STATUSES: Partial<Record<string, Outcome["status"]>> = {
  pass: "passed",
  fail: "failed",
  skip: "skipped",
};
const GO_FRAMING = /^\s*(=== |--- (PASS|FAIL|SKIP)|FAIL$)/m;

/** One test, from any kind of report. */
export interface Outcome {
  name: string;
  status: "passed" | "failed" | "skipped";
  /** Why it failed. */
  detail: string;
}

export function counts(outcomes: Outcome[]): string {
  return (["passed", "failed", "skipped"] as const)
    .map((status) => `${outcomes.filter((outcome) => outcome.status === status).length} ${status}`)
    .join(", ");
}

export function failures(outcomes: Outcome[]): string[] {
  const failed = outcomes.filter(({ status }) => status === "failed");
  const shown = failed
    .slice(0, FAILURES_NAMED)
    .map(({ name, detail }, at) =>
      `FAILED ${shorten(name, 200)}\n${at < FAILURES_EXPLAINED ? excerptOf(detail) : ""}`.trimEnd(),
    );
  return failed.length > shown.length ? [...shown, `[${failed.length - shown.length} more failed.]`] : shown;
}

/** Some runners put the reason first and some last, so both ends are kept. */
function excerptOf(detail: string): string {
  const lines = detail.split("\n").filter((line) => line.trim() && !RUNTIME_FRAME.test(line));
  const text = lines.map((line) => `  ${line}`).join("\n");
  if (text.length <= MAX_DETAIL_LENGTH) return text;
  return `${shorten(text, MAX_DETAIL_LENGTH / 2)}\n  …${text.slice(-MAX_DETAIL_LENGTH / 2).toWellFormed()}`;
}

/** Gives nothing for text without a TAP plan or version line. A group counts only when it failed by itself, as in a hook. */
export function readTap(text: string): Outcome[] {
  if (!TAP_HEADER.test(text)) return [];
  const outcomes: Outcome[] = [];
  const tap = new TapParser().on("result", ({ ok, skip, todo, fullname, diag }: TapResult) => {
    const status = skip || todo ? "skipped" : ok ? "passed" : "failed";
    const fields = Object.entries((diag ?? {}) as object).filter(([key]) => !NODE_BOOKKEEPING.includes(key));
    const detail = status === "failed" && fields.length > 0 ? toYaml(Object.fromEntries(fields)) : "";
    outcomes.push({ name: fullname, status, detail });
  });
  // Runners without YAML explain a failure in the comments after it.
  const readComments = (parser: TapParser): void =>
    void parser.on("child", readComments).on("comment", (line: string) => {
      const [last, comment] = [outcomes.at(-1), line.trim()];
      if (last?.status === "failed" && !TAP_BOOKKEEPING.test(comment)) last.detail += `${comment.slice(2)}\n`;
    });
  readComments(tap);
  // One command may run several suites, and the parser would stop where the first one ends.
  tap.end(text.replace(/^(TAP version \d+|1\.\.\d+|\s*Bail out!).*\n?/gm, ""));
  return outcomes;
}

function toYaml(diagnostics: object): string {
  // node-tap's diagnostics can hold these two, which plain YAML cannot.
  const replacer = (_: unknown, value: unknown): unknown =>
    typeof value === "function" || typeof value === "symbol" ? String(value) : value;
  return stringify(diagnostics, replacer, { lineWidth: 0 });
}

/** Gives nothing for text that is not a whole JUnit report. */
export function readJunit(xml: string): Outcome[] {
  if (!/<\/testsuites?>\s*$/.test(xml)) return [];
  try {
    return casesOf(JunitSuite.parse(xmlParser.parse(xml))).map(outcomeOf);
  } catch {
    return [];
  }
}

function casesOf(suite: z.infer<typeof JunitSuite>): z.infer<typeof JunitCase>[] {
  const { testcase, testsuite = [], testsuites = [] } = suite;
  return [...testcase, ...[...testsuite, ...testsuites].flatMap(casesOf)];
}

function outcomeOf({ $name, $classname, failure, error, skipped }: z.infer<typeof JunitCase>): Outcome {
  const problems = [...failure, ...error];
  return {
    name: [$classname, $name].filter(Boolean).join(" > "),
    status: skipped !== undefined ? "skipped" : problems.length > 0 ? "failed" : "passed",
    detail: problems.map(explanation).join("\n"),
  };
}

/** Most runners repeat the message in the text, and some give only one of the two. */
function explanation({ $message = "", text = "" }: z.infer<typeof JunitProblem>): string {
  const squeezed = (part: string): string => part.replace(/\s/g, "");
  const [firstLine = ""] = $message.split("\n");
  return squeezed(text).includes(squeezed(firstLine)) ? text : `${$message}\n${text}`;
}

function withNumberedCharacters(text: string): string {
  return text.replace(/&#(x[\da-f]{1,5}|\d{1,6});/gi, (_, code: string) =>
    String.fromCodePoint(Number(`0${code}`)),
  );
}

/** Reads the output of `go test -json`. `plain` is the same output as Go prints it without that flag. */
export function readGoEvents(text: string): { outcomes: Outcome[]; plain: string } {
  const tests = new Map<string, Outcome & { isPackage: boolean }>();
  let plain = "";
  for (const line of text.split(/(?<=\n)/)) {
    const event = readGoEvent(line);
    plain += event?.Output ?? line;
    if (!event) continue;
    const name = event.ImportPath ?? [event.Package, event.Test].filter(Boolean).join(" > ");
    // A test that never ends has panicked, or has run out of time.
    const test = tests.get(name) ?? {
      name,
      status: event.Test ? "failed" : "skipped",
      detail: "",
      isPackage: !event.Test,
    };
    tests.set(name, test);
    test.status = GO_STATUSES[event.Action] ?? test.status;
    if (!GO_FRAMING.test(event.Output)) test.detail += event.Output;
    if (event.FailedBuild) test.detail = tests.get(event.FailedBuild)?.detail ?? test.detail;
  }

  const all = [...tests.values()];
  const groups = new Set(all.flatMap(({ name }) => groupsOf(name)));
  const explained = new Set(all.flatMap(({ name, status }) => (status === "failed" ? groupsOf(name) : [])));
  const outcomes = all
    .filter(({ name, status, isPackage }) =>
      isPackage || groups.has(name) ? status === "failed" && !explained.has(name) : true,
    )
    .map(({ name, status, detail }) => ({ name, status, detail }));
  return { outcomes, plain };
}

/** The package and the tests that a test or subtest is part of. */
function groupsOf(name: string): string[] {
  const start = name.indexOf(" > ");
  if (start < 0) return [];
  const slashes = [...name.matchAll(/\//g)].filter(({ index }) => index > start);
  return [start, ...slashes.map(({ index }) => index)].map((end) => name.slice(0, end));
}

function readGoEvent(line: string): GoEvent | undefined {
  if (!line.startsWith("{")) return undefined;
  try {
    return GoEvent.safeParse(JSON.parse(line)).data;
  } catch {
    return undefined;
  }
}
