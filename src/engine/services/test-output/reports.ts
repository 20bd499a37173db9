// Reads TAP, JUnit XML and `go test -json`.
import { Parser as TapParser, type Result as TapResult } from "tap-parser";
import { stringify } from "yaml";
import { XMLParser } from "fast-xml-parser";
import { z } from "zod";
import { shellWord } from "../../../sandbox/quote.ts";
import { nodeFailure, pytestFailure, type TestFailure } from "./failure.ts";

const TAP_HEADER = /^(TAP version \d+|1\.\.\d+)/m;
/** Comments that explain no failure: headings, and the totals of a runner or of the parser itself. */
const TAP_BOOKKEEPING = /^# (Subtest:|\w+:? +[\d.]+$|failed \d+ |test count\()/;
const NODE_BOOKKEEPING = ["duration_ms", "type", "failureType", "code", "operator", "location"];
const TAP_LINES =
  /^ *(?:(?:not )?ok(?: .*)?(?:\n +---\n[^]*?^ *\.\.\.)?|#.*|1\.\.\d+.*|TAP version \d+|\})\n/gm;

/** What only Node's own runner says. `exitCode` is that of a file which died. */
const NodeDiagnostics = z.object({
  location: z.string(),
  failureType: z.string(),
  exitCode: z.number().nullish(),
});

const JUNIT_WRITER = /(?<=<testsuite [^>]*name=")pytest(?=")|surefire|failsafe/;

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
  /** What two runs are compared by. */
  name: string;
  status: "passed" | "failed" | "skipped";
  failure?: TestFailure;
}

export function counts(outcomes: Outcome[]): string {
  return (["passed", "failed", "skipped"] as const)
    .map((status) => `${outcomes.filter((outcome) => outcome.status === status).length} ${status}`)
    .join(", ");
}

/** Gives nothing for text without a TAP plan or version line. A group counts only when it failed by itself, as in a hook. */
export function readTap(text: string): Outcome[] {
  if (!TAP_HEADER.test(text)) return [];
  const outcomes: Outcome[] = [];
  let explainedAfter: TestFailure | undefined;
  let comments = "";
  const tap = new TapParser().on("result", ({ ok, skip, todo, fullname: name, diag }: TapResult) => {
    const status = skip || todo ? "skipped" : ok ? "passed" : "failed";
    const failure = status === "failed" ? tapFailure(name, (diag ?? {}) as object, comments) : undefined;
    outcomes.push({ name, status, failure });
    // Runners without YAML explain a failure in the comments after it.
    [explainedAfter, comments] = [diag ? undefined : failure, ""];
  });
  const readComments = (parser: TapParser): void =>
    void parser.on("child", readComments).on("comment", (line: string) => {
      const comment = line.trim();
      if (TAP_BOOKKEEPING.test(comment)) return;
      if (explainedAfter) explainedAfter.detail += `${comment.slice(2)}\n`;
      else comments += `${comment.slice(2)}\n`;
    });
  readComments(tap);
  // One command may run several suites, and the parser would stop where the first one ends.
  tap.end(text.replace(/^(TAP version \d+|1\.\.\d+|\s*Bail out!).*\n?/gm, ""));
  return outcomes;
}

/** `printed` are the comments before it, in which Node passes on what a file printed. */
function tapFailure(name: string, diagnostics: object, printed: string): TestFailure {
  const fields = Object.entries(diagnostics).filter(([key]) => !NODE_BOOKKEEPING.includes(key));
  const detail = fields.length > 0 ? toYaml(Object.fromEntries(fields)) : "";
  const { data: node } = NodeDiagnostics.safeParse(diagnostics);
  if (!node) return { name, detail };
  const file = node.location.replace(/^file:\/\/|:\d+:\d+$/g, "");
  return nodeFailure(file, name.split(" > "), (node.exitCode && printed) || detail);
}

/** What else a run printed. */
export function withoutTap(text: string): string {
  return `${text}\n`.replace(TAP_LINES, "");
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
    const runner = JUNIT_WRITER.exec(xml.slice(0, 1000))?.[0];
    return casesOf(JunitSuite.parse(xmlParser.parse(xml))).map((each) => outcomeOf(each, runner));
  } catch {
    return [];
  }
}

function casesOf(suite: z.infer<typeof JunitSuite>): z.infer<typeof JunitCase>[] {
  const { testcase, testsuite = [], testsuites = [] } = suite;
  return [...testcase, ...[...testsuite, ...testsuites].flatMap(casesOf)];
}

function outcomeOf(testcase: z.infer<typeof JunitCase>, runner: string | undefined): Outcome {
  const { $name, $classname, failure, error, skipped } = testcase;
  const name = [$classname, $name].filter(Boolean).join(" > ");
  const problems = [...failure, ...error];
  if (skipped !== undefined) return { name, status: "skipped" };
  if (problems.length === 0) return { name, status: "passed" };
  const detail = problems.map(explanation).join("\n");
  const named =
    runner === "pytest"
      ? pytestFailure(nodeIdOf($classname, $name), detail)
      : /^[ \t]+at .+\.(java|kt):\d+\)$/m.test(detail)
        ? javaFailure($classname, $name, detail, runner)
        : { name, detail };
  return { name, status: "failed", failure: named };
}

/** pytest writes a file and its classes with dots between all parts, and a file that does not load as a name. */
function nodeIdOf(classname: string, name: string): string {
  const [module = "", ...classes] = (classname || name).split(/\.(?=[A-Z]\w*(?:\.[A-Z]\w*)*$)/);
  return [`${module.replaceAll(".", "/")}.py`, ...classes, ...(classname ? [name] : [])].join("::");
}

/** Maven takes no parameters after a method's name. */
function javaFailure(
  classname: string,
  name: string,
  detail: string,
  runner: string | undefined,
): TestFailure {
  const test = [classname, name.replace(/[([{].*/, "")].filter(Boolean).join("#");
  const command = runner === "surefire" ? `mvn test -Dtest=${shellWord(test)}` : undefined;
  return { name: test + (/\[.*/.exec(name)?.[0].replace(/^/, " ") ?? ""), detail, command };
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

/** Reads the output of `go test -json`. `plain` is the same output as Go prints it with `-v`. */
export function readGoEvents(text: string): { outcomes: Outcome[]; plain: string } {
  const tests = new Map<string, Outcome & { detail: string; isPackage: boolean }>();
  // Packages run at once, and only with that flag do their lines mingle.
  const printed = new Map<string, string>();
  const lastSpeaker = new Map<string, string | undefined>();
  for (const line of text.split(/(?<=\n)/)) {
    const event = readGoEvent(line);
    const source = event?.ImportPath ?? event?.Package ?? "";
    const isAnothers = event?.Test && event.Output && event.Test !== lastSpeaker.get(source);
    const heading = isAnothers && !GO_FRAMING.test(event.Output) ? `=== NAME  ${event.Test}\n` : "";
    if (event?.Output) lastSpeaker.set(source, event.Test);
    printed.set(source, (printed.get(source) ?? "") + heading + (event?.Output ?? line));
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
    .map(({ name, status, detail }) => ({
      name,
      status,
      failure: status === "failed" ? { name, detail } : undefined,
    }));
  return { outcomes, plain: [...printed.values()].join("") };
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
