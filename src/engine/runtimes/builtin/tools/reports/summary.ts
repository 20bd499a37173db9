import { shorten } from "../../../../../protocol/text.ts";
import type { Outcome } from "./outcome.ts";

const FAILURES_EXPLAINED = 15;
const FAILURES_NAMED = 60;
const MAX_DETAIL_LENGTH = 1500;
/** Stack frames inside Node itself. */
const RUNTIME_FRAME = /[( ]node:\w|\(<anonymous>\)/;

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
      `FAILED ${shorten(name, 200)}\n${at < FAILURES_EXPLAINED ? essenceOf(detail) : ""}`.trimEnd(),
    );
  return failed.length > shown.length ? [...shown, `[${failed.length - shown.length} more failed.]`] : shown;
}

/** Some runners put the reason first and some last, so both ends are kept. */
function essenceOf(detail: string): string {
  const lines = detail.split("\n").filter((line) => line.trim() && !RUNTIME_FRAME.test(line));
  const text = lines.map((line) => `  ${line}`).join("\n");
  if (text.length <= MAX_DETAIL_LENGTH) return text;
  return `${shorten(text, MAX_DETAIL_LENGTH / 2)}\n  …${text.slice(-MAX_DETAIL_LENGTH / 2).toWellFormed()}`;
}
