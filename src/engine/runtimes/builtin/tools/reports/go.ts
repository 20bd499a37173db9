import { z } from "zod";
import type { Outcome } from "./outcome.ts";

const Event = z.object({
  Action: z.string(),
  Package: z.string().default(""),
  ImportPath: z.string().optional(),
  FailedBuild: z.string().optional(),
  Test: z.string().optional(),
  Output: z.string().default(""),
});
type Event = z.infer<typeof Event>;

const STATUSES: Partial<Record<string, Outcome["status"]>> = {
  pass: "passed",
  fail: "failed",
  skip: "skipped",
};
const FRAMING = /^\s*(=== |--- (PASS|FAIL|SKIP)|FAIL$)/m;

/** Reads the output of `go test -json`. `plain` is the same output as Go prints it without that flag. */
export function readGoEvents(text: string): { outcomes: Outcome[]; plain: string } {
  const tests = new Map<string, Outcome & { isPackage: boolean }>();
  let plain = "";
  for (const line of text.split(/(?<=\n)/)) {
    const event = readEvent(line);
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
    test.status = STATUSES[event.Action] ?? test.status;
    if (!FRAMING.test(event.Output)) test.detail += event.Output;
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

function readEvent(line: string): Event | undefined {
  if (!line.startsWith("{")) return undefined;
  try {
    return Event.safeParse(JSON.parse(line)).data;
  } catch {
    return undefined;
  }
}
