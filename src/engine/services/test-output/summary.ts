// Sums up a run of tests for the agent: each cause once, and each failure by a name that runs it again.
import { plural, shorten } from "../../../protocol/text.ts";
import { bytesOf, cutToFit } from "../../base/fit.ts";
import { pushTo } from "../../base/maps.ts";
import { type Cause, causeOf, type TestFailure, withoutNoise } from "./failure.ts";
import { readPrinted } from "./printed.ts";
import { counts, type Outcome, readGoEvents, readJunit, readTap, withoutTap } from "./reports.ts";

const MAX_BYTES = 16_000;
const MAX_REST_BYTES = 1500;
/** How much of each group is shown. The first size with which all fit is taken, so a big one hides no other. */
const SIZES: Size[] = [
  { names: 100, bytes: 3000 },
  { names: 100, bytes: 1200 },
  { names: 30, bytes: 600 },
  { names: 10, bytes: 300 },
  { names: 3, bytes: 120 },
];
/** Up to this many causes that look alike are each explained. */
const MOST_ALIKE = 3;

/** Lines that tell of progress, or only divide. */
const PROGRESS = [
  /^[-=⎯█ ]*$/,
  // pytest and unittest; Cargo
  /\[ *\d+%\]$|^[.FEsx]+$| \.\.\. (ok|FAIL|ERROR)$/,
  /^test .+ \.\.\. \w+$|^running \d+ tests?$/,
  // Go
  /^(ok {2}|\? {3})\t|^ *(--- )?PASS\b|^=== (RUN|CONT|NAME|PAUSE) /,
  // JavaScript's runners
  /^ *[✓✔✕✖×▶○↓] |^ +\d+\) |^ RUNS |^ ❯ .*(\[queued\]|\d\/\d+)$/,
  // Maven
  /^\[INFO\]|^\[ERROR\] ($|Please refer|(-> )?\[Help|To see the full|Re-run Maven|For more information)/,
];
/** On a terminal, Jest and Vitest print these again and again. */
const TOTALS = /^ *(Test Files|Test Suites:|Tests:?|Snapshots:|Time:|Start at|Duration) /;
const VALUES = /\d+|'[^'\n]*'|"[^"\n]*"/g;

interface Size {
  names: number;
  bytes: number;
}

type Member = TestFailure & Cause;

/** Failures that one explanation serves. Where they differ from the first, `difference` tells how. */
interface Group {
  members: Member[];
  likeness: string;
  difference?: (member: Member, first: Member) => string;
}

export interface TestSummary {
  /** A line for each kind of report. */
  counts: string[];
  /** Null when none is known. */
  failures: string | null;
  /** The output, with Go's events as text. */
  plain: string;
}

interface TestRun {
  output: string;
  /** The reports that it wrote. */
  junit: string[];
  /** By its exit code. A run that passes may print what looks like a failure, so then only a report is believed. */
  failed: boolean;
}

/** The counts and the failures together fit in `room` bytes. */
export function summariseTests(run: TestRun, room = MAX_BYTES): TestSummary {
  const { counts, failures, plain, rest } = readTests(run);
  const left = Math.min(room, MAX_BYTES) - bytesOf(counts.join("\n"));
  return { counts, plain, failures: failures.length > 0 ? describe(failures, rest, left) : null };
}

/** Each failure once, and the `rest` of the output. */
export function readTests({
  output,
  junit,
  failed,
}: TestRun): Omit<TestSummary, "failures"> & { failures: TestFailure[]; rest: string } {
  const { outcomes: go, plain } = readGoEvents(output);
  // Kept apart, since a runner may report the same tests in two ways.
  const reports = { JUnit: junit.flatMap(readJunit), TAP: readTap(output), "go test": go };
  const counted = Object.entries(reports).flatMap(([kind, outcomes]) =>
    outcomes.length > 0 ? `${kind}: ${counts(outcomes)}` : [],
  );
  if (!failed && failuresIn(Object.values(reports).flat()).length === 0)
    return { counts: counted, failures: [], plain, rest: plain };

  const { failures: printed, rest } = readPrinted(reports.TAP.length > 0 ? withoutTap(plain) : plain);
  // What was printed has the better names.
  const failures = [failuresIn(go), failuresIn(reports.JUnit)].reduce(withOthers, [
    ...failuresIn(reports.TAP),
    ...printed,
  ]);
  return { counts: counted, failures, plain, rest };
}

function failuresIn(outcomes: Outcome[]): TestFailure[] {
  return outcomes.flatMap(({ failure }) => failure ?? []);
}

/** Adds those of a report that are not known, such as another runner's. */
function withOthers(known: TestFailure[], reported: TestFailure[]): TestFailure[] {
  // Two accounts of one failure end their names in the same word, and do not point to different files.
  const lastWord = ({ name }: TestFailure): string => name.match(/[\p{L}\p{N}_]+/gu)?.at(-1) ?? "";
  const fileOf = ({ detail }: TestFailure): string => causeOf(detail).place.replace(/^.*\/|:\d+$/g, "");
  const unpaired = new Map<string, string[]>();
  for (const failure of known) pushTo(unpaired, lastWord(failure), fileOf(failure));
  const isOther = (failure: TestFailure): boolean => {
    const [files = [], own] = [unpaired.get(lastWord(failure)), fileOf(failure)];
    const at = files.findIndex((file) => file === own || !file || !own);
    if (at >= 0) files.splice(at, 1);
    return at < 0;
  };
  return [...known, ...reported.filter(isOther)];
}

/** The rest of the output goes with it, since a linter or a crash may have spoken there. */
function describe(failures: TestFailure[], output: string, room: number): string {
  const groups = groupsOf(failures);
  const command = groups.flatMap(({ members }) => members).find((member) => member.command)?.command;
  const rest = cutToFit(withoutNoise(withoutProgress(output)), Math.min(MAX_REST_BYTES, room / 5));
  const ending = [
    ...(command && command.length < room / 5 ? [`To run one alone: ${command}`] : []),
    ...(rest ? [`The rest of the output:\n${rest}`] : []),
  ];
  const left = room - bytesOf(ending.join("\n\n")) - 100;
  let shown: string[] = [];
  for (const size of SIZES) {
    shown = fitting(groups, size, left);
    if (shown.length === groups.length) return [...shown, ...ending].join("\n\n");
  }
  const hidden = groups.slice(shown.length).flatMap(({ members }) => members);
  const more = `[${plural(hidden.length, "more failure")} with other errors. Run fewer tests to see them.]`;
  return [...shown, more, ...ending].join("\n\n");
}

function withoutProgress(output: string): string {
  const lines = output
    .split("\n")
    .filter((line) => !PROGRESS.some((pattern) => pattern.test(line)))
    .map((line) => line.replace(/([-=⎯])\1{3,}/g, "$1$1$1"));
  const labels = lines.map((line) => TOTALS.exec(line)?.[1]);
  const last = new Map(labels.map((label, at) => [label, at]));
  return lines.filter((_, at) => !labels[at] || last.get(labels[at]) === at).join("\n");
}

function fitting(groups: Group[], size: Size, room: number): string[] {
  const shown: string[] = [];
  for (const group of groups) {
    const text = describeGroup(group, size);
    if ((room -= bytesOf(`${text}\n\n`)) < 0) break;
    shown.push(text);
  }
  return shown;
}

/**
 * Failures have one cause if they have the same message at the same place. Many causes that share one of the two
 * are explained together, but each failure's line then says what is its own.
 */
function groupsOf(failures: TestFailure[]): Group[] {
  const members = failures.map((failure) => ({ ...failure, ...causeOf(failure.detail) }));
  let causes = groupBy(members, ({ message, place }) => `${place}\0${message}`);
  const groups: Group[] = [];
  const gather = (keyOf: (cause: Cause) => string, traits: Omit<Group, "members">): void => {
    const alike = groupBy(causes, ([first]) => (first ? keyOf(first) : ""));
    for (const many of alike.filter(({ length }) => length > MOST_ALIKE)) {
      // One of each comes first, in case the list is cut.
      const ordered = [...many.flatMap((same) => same.slice(0, 1)), ...many.flatMap((same) => same.slice(1))];
      groups.push({ ...traits, members: ordered });
    }
    causes = alike.filter(({ length }) => length <= MOST_ALIKE).flat();
  };
  gather(({ message }) => message, {
    likeness: "with this message, at different places",
    difference: ({ place }) => `at ${place.replace(/^.*\//, "")}`,
  });
  gather(({ message, place }) => `${place}\0${message.replace(VALUES, "")}`, {
    likeness: "like this, with different values",
    difference: differingLines,
  });
  groups.push(
    ...causes.map((same) => ({
      members: same,
      likeness: same[0]?.message ? "with this error" : "without a message",
    })),
  );
  return groups.sort((a, b) => b.members.length - a.members.length);
}

/** Nothing, if the message differs only by values that are in the test's name, as a table's index is. */
function differingLines({ name, message }: Member, first: Member): string {
  const theirs = first.message.match(VALUES) ?? [];
  const own = (message.match(VALUES) ?? []).filter((value, at) => value !== theirs[at]);
  const named = new Set(name.match(/\d+|[a-z]+/gi));
  if (own.every((value) => named.has(value.replace(/["']/g, "")))) return "";
  const known = new Set(first.message.split("\n"));
  const lines = message.split("\n").filter((line) => !known.has(line));
  return shorten(lines.join(" ").replace(/\s+/g, " ").trim(), 160);
}

function groupBy<Item>(items: Item[], keyOf: (item: Item) => string): Item[][] {
  const groups = new Map<string, Item[]>();
  for (const item of items) pushTo(groups, keyOf(item), item);
  return [...groups.values()];
}

function describeGroup({ members, likeness, difference }: Group, { names, bytes }: Size): string {
  const [first, ...others] = members;
  if (!first) return "";
  const named = others.slice(0, names).map((member) => {
    const own = difference?.(member, first);
    return `  ${shorten(member.name, 300)}${own ? `  (${own})` : ""}`;
  });
  return [
    `FAILED ${shorten(first.name, 300)}`,
    ...excerptOf(first, bytes)
      .split("\n")
      .filter(Boolean)
      .map((line) => `  ${line}`),
    ...(others.length > 0 ? [`${others.length} more failed ${likeness}:`, ...named] : []),
    ...(others.length > names ? [`  and ${others.length - names} more`] : []),
  ].join("\n");
}

/** Some runners put the error first, some last, and some in the middle, where a cut would take it. */
function excerptOf(member: Member, room: number): string {
  const whole = withoutNoise(member.detail);
  if (bytesOf(whole) <= room) return whole;
  const message = member.message.replace(/\n\s*\n/g, "\n");
  const cut = cutToFit(whole, room);
  const showsCause = message.split("\n", 2).every((line) => cut.includes(line.trim())) && room > 600;
  if (showsCause) return cut;
  const cause = `${shorten(message, Math.min(room, 600))}${member.place && `\nat ${member.place}`}`;
  return room > 600 ? `${cause}\n${cutToFit(whole, room - cause.length)}` : cause;
}
