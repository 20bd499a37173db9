// Reads the failures that runners print for people. A check runs as the person wrote it, so it may give nothing else.
import { escapeRegex } from "../../../protocol/text.ts";
import { quote, shellWord } from "../../../sandbox/quote.ts";
import { pushTo } from "../../base/maps.ts";
import { nodeFailure, pytestFailure, type TestFailure } from "./failure.ts";

/** Adds the failures that it knows to `found`, and returns the output without them. */
type Reader = (output: string, found: TestFailure[]) => string;

/** One command may start several runners, so each reader gets what those before it have left. */
const READERS: Reader[] = [
  readPytest,
  readUnittest,
  readGo,
  readCargo,
  readJest,
  readVitest,
  readMocha,
  readNode,
];

export function readPrinted(output: string): { failures: TestFailure[]; rest: string } {
  const failures: TestFailure[] = [];
  return { failures, rest: READERS.reduce((rest, read) => read(rest, failures), `${output}\n`) };
}

/** The text before the first heading, and each heading's group with the text under it. */
function sectionsOf(text: string, heading: RegExp): [string, [title: string, body: string][]] {
  const [first = "", ...parts] = text.split(heading);
  return [first, parts.flatMap((title, at) => (at % 2 === 0 ? [[title, parts[at + 1] ?? ""]] : []))];
}

const PYTEST_PART =
  /^=+ (?:FAILURES|ERRORS) =+\n([^]*?)(?=^=+ (?:ERRORS|FAILURES|X?PASSES|XFAILURES|.*summary.*|slowest .*|tests coverage) =+$|^-+ (?:generated xml|coverage:)|^(?:=+ )?\d+ (?:failed|passed|error).* in [\d.]+s|$(?![^]))/gm;
const PYTEST_HEADING = /^_+ (?!_ )(?:ERROR (?:collecting|at \w+ of) |\[doctest\] )?(.+?) _+\n/m;
const PYTEST_LISTED =
  /^(?:FAILED|ERROR) (\S+?\.(?:py|rst|txt|md)(?:::[^\s[]+(?:\[.*?\](?= - |$))?)?)(?: - .*)?\n/gm;

/** A failure's heading lacks its file, which the list at the end has. Without that list, its first frame has it. */
function readPytest(output: string, found: TestFailure[]): string {
  const dotted = (name: string): string => name.replaceAll("::", ".");
  const listed = new Map<string, string[]>();
  for (const [, id = ""] of output.matchAll(PYTEST_LISTED))
    pushTo(listed, dotted(id.replace(/^.*?::/, "")), id);
  const failures: TestFailure[] = [];
  const rest = output.replace(PYTEST_PART, (_, text: string) => {
    const [before, sections] = sectionsOf(text, PYTEST_HEADING);
    for (const [title, detail] of sections) {
      const file = /^(\S+\.py):\d+:/m.exec(detail)?.[1];
      const test = title.replace(/^[^[]+/, (name) => name.replaceAll(".", "::"));
      const guess = file && !title.endsWith(".py") ? `${file}::${test}` : title;
      const ids = listed.get(dotted(title)) ?? [];
      const [id = guess] = ids.splice(Math.max(0, ids.indexOf(guess)), 1);
      failures.push(pytestFailure(id, detail));
    }
    return before;
  });
  // With --tb=line or --tb=no, some failures have no heading.
  if ([...listed.values()].some(({ length }) => length > 0)) return output;
  found.push(...failures);
  return rest.replace(PYTEST_LISTED, "");
}

const UNITTEST =
  /^={70}\n(?:FAIL|ERROR): (\S+) \(([\w.]+)\)(.*)\n(?:.*\n)?-{70}\n([^]*?)(?=^={70}$|^-{70}\nRan )/gm;

function readUnittest(output: string, found: TestFailure[]): string {
  return output.replace(UNITTEST, (_, method: string, owner: string, subtest: string, detail: string) => {
    // Before Python 3.11, the brackets held only the class. A fixture or an import is run through its owner.
    const isOwn = owner.endsWith(`.${method}`) || /^(setUp|tearDown)/.test(method);
    const id = owner.startsWith("unittest.loader.") ? method : isOwn ? owner : `${owner}.${method}`;
    found.push({ name: id + subtest, detail, command: `python -m unittest ${id}` });
    return "";
  });
}

const GO_BUILD = /^# (\S+).*\n((?:(?:\S+\.go:\d+|vet: |package |\t).*\n)+)/gm;
/** A package is named after its tests. */
const GO_PACKAGE_END = /^((?:FAIL|ok {2}|\? {3})\t.+\n)/m;
const GO_MARKER = /^ *(?:=== (?:RUN|CONT|NAME|PAUSE)|--- (PASS|FAIL|SKIP):) +(\S+)/;

interface GoTest {
  status?: string;
  detail: string;
}

function readGo(output: string, found: TestFailure[]): string {
  if (!/^FAIL\t\S/m.test(output)) return output;
  const tested = output.replace(GO_BUILD, (_, name: string, detail: string) => {
    found.push({ name: name.replace(/_test$/, ""), detail });
    return "";
  });
  const parts = tested.split(GO_PACKAGE_END);
  const rest = parts.map((part, at) => {
    const pack = at % 2 === 0 && /^FAIL\t(\S+)\t/.exec(parts[at + 1] ?? "")?.[1];
    if (!pack) return part;
    const { tests, other } = goTestsIn(part);
    const failures = goFailures(pack, tests);
    // It crashed or ran out of time, with no test to blame.
    found.push(...(failures.length > 0 ? failures : [{ name: pack, detail: other }]));
    return failures.length > 0 ? other : "";
  });
  return rest.join("");
}

/** With `-v`, a test's lines follow its name. Without, they are indented under its verdict, but for a panic or an example's output. */
function goTestsIn(text: string): { tests: Map<string, GoTest>; other: string } {
  const tests = new Map<string, GoTest>();
  let other = "";
  let open: { test: GoTest; depth: number }[] = [];
  for (const line of text.split(/(?<=\n)/)) {
    const [, status, name] = GO_MARKER.exec(line) ?? [];
    const depth = line.search(/[^ ]/);
    const innermost = open.at(-1);
    if (name) {
      const test = Object.assign(tests.get(name) ?? { detail: "" }, status && { status });
      tests.set(name, test);
      const outer = open.filter((each) => each.depth >= 0 && each.depth < depth);
      open = [...outer, { test, depth: status ? depth : -1 }];
    } else if (line !== "FAIL\n") {
      if (innermost && /^(panic|got):/.test(line)) innermost.depth = -1;
      const owner = open.findLast((each) => each.depth < depth);
      if (owner) owner.test.detail += line;
      else other += line;
    }
  }
  return { tests, other };
}

/** A test that never ends has crashed or run out of time. One that only failed through a subtest is left out. */
function goFailures(pack: string, tests: Map<string, GoTest>): TestFailure[] {
  const failed = [...tests].filter(([, { status, detail }]) => (status ? status === "FAIL" : detail !== ""));
  const parents = new Set(
    failed.flatMap(([name]) => Array.from(name.matchAll(/\//g), ({ index }) => name.slice(0, index))),
  );
  return failed.flatMap(([test, { detail }]) => {
    if (!detail.trim() && parents.has(test)) return [];
    const parts = test.split("/");
    const name = `${pack} -run ${quote(parts.map((part) => `^${escapeRegex(part)}$`).join("/"))}`;
    // With `-json`, a subtest's panic is its top-level test's.
    return { name, detail: detail || (tests.get(parts[0] ?? "")?.detail ?? ""), command: `go test ${name}` };
  });
}

const CARGO =
  /^failures:\n\n(---- [^]*?)^failures:\n(?: {4}.+\n)+(?=\n(?:test result.*\n\nerror: .*to rerun pass `(.+)`)?)/gm;

function readCargo(output: string, found: TestFailure[]): string {
  return output.replace(CARGO, (_, text: string, target: string | undefined) => {
    for (const [path, detail] of sectionsOf(text, /^---- (.+) stdout ----\n/m)[1]) {
      const name = [path, target].filter(Boolean).join(" ");
      const isDoctest = path.includes(" ");
      found.push(
        isDoctest ? { name: path, detail } : { name, detail, command: `cargo test ${name} -- --exact` },
      );
    }
    return "";
  });
}

/** A file's heading, or a failure. On a terminal, lines of progress come between the two. */
const JEST =
  /^ ?FAIL {1,2}(?:\S+ +)??(\S+\.\w+)(?: \(.*\))?\n|^ {2}● (?!Console\n)(.+)\n((?: {3}.*\n| *\n)*)/gm;

function readJest(output: string, found: TestFailure[]): string {
  // After many files, Jest prints each failure again.
  const once = output.replace(/^Summary of all failing tests\n[^]*?(?=^Test Suites:)/gm, "");
  let file: string | undefined;
  return once.replace(JEST, (part, heading: string | undefined, title: string, detail: string) => {
    file = heading ?? file;
    if (heading || !file) return part;
    found.push(
      scriptFailure("jest", file, title === "Test suite failed to run" ? [] : title.split(" › "), detail),
    );
    return "";
  });
}

/** Tests with the same error share one block. */
const VITEST = /^((?: FAIL {2}.+\n)+)([^]*?)(?:(^⎯+\[\d+\/\d+\]⎯*\n)|$(?![^]))/gm;

function readVitest(output: string, found: TestFailure[]): string {
  return output.replace(VITEST, (part, headings: string, detail: string, end: string | undefined) => {
    if (!end) return part;
    for (const heading of headings.trimEnd().split("\n")) {
      const [first = "", ...titles] = heading.replace(/ \[ \S+ \]$/, "").split(" > ");
      // A project's name may stand before the file.
      found.push(scriptFailure("vitest run", first.split(" ").at(-1) ?? "", titles, detail));
    }
    return "";
  });
}

function scriptFailure(runner: string, file: string, titles: string[], detail: string): TestFailure {
  const last = titles.at(-1);
  const command = last && `npx ${runner} ${shellWord(file)} -t ${quote(`${escapeRegex(last)}$`)}`;
  return { name: [file, ...titles].join(" > "), detail, command };
}

const MOCHA = /(?<=^ {2}\d+ failing\n)\n( {2}1\) [^]*?)(?:\n\n\n|$(?![^]))(?! {2}\d+\) | {3}|[+-] )/gm;

function readMocha(output: string, found: TestFailure[]): string {
  return output.replace(MOCHA, (_, text: string) => {
    const [before, sections] = sectionsOf(text, /^ {2}\d+\) ((?:.+\n {5,}(?! )){0,8}?.+):\n/m);
    for (const [title, detail] of sections) {
      const name = title.replace(/\n +/g, " ");
      found.push({ name, detail, command: `npx mocha -g ${quote(`^${escapeRegex(name)}$`)}` });
    }
    return before;
  });
}

const NODE_LISTED = /^test at (.+):\d+:\d+\n✖ (.+?)(?: \([\d.]+ms\))?\n((?: .*\n|\n)*)/gm;
/** Until Node 22, each error is also printed as it happens. */
const NODE_AT_ONCE = /^( *)✖ .+ \([\d.]+ms\)\n(?:\1 {2}.*\n|\n)*/gm;

/** The report that `node --test` prints on a terminal, and from Node 23 on everywhere. */
function readNode(output: string, found: TestFailure[]): string {
  if (!output.includes("\n✖ failing tests:\n")) return output;
  const crashes: string[] = [];
  const rest = output.replace(NODE_LISTED, (_, file: string, title: string, detail: string) => {
    // What a file printed as it died comes before its first mention.
    const before = detail.trim() === "'test failed'" ? output.slice(0, output.indexOf(`✖ ${title}`)) : "";
    const crash = before
      .split(/^(?: *[✔✖▶﹣>] .*| {2}'test failed')\n/m)
      .at(-1)
      ?.trim();
    if (crash) crashes.push(crash);
    found.push(nodeFailure(file, [title], crash || detail));
    return "";
  });
  return crashes.reduce((text, crash) => text.replace(crash, ""), rest.replace(NODE_AT_ONCE, ""));
}
