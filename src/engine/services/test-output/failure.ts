// A failed test, whichever runner told of it, and how to tell its cause.
import { escapeRegex } from "../../../protocol/text.ts";
import { quote, shellWord } from "../../../sandbox/quote.ts";

export interface TestFailure {
  /** As its runner takes it. */
  name: string;
  /** What the runner says of it. */
  detail: string;
  /** A command that runs it alone. */
  command?: string;
}

export interface Cause {
  /** The error's words, without its stack, quoted code or addresses. */
  message: string;
  /** The innermost of the project's own lines in its stack. Empty if there is none. */
  place: string;
}

/** A line of a stack. */
const FRAMES = [
  // V8, Java, Rust and Vitest; Node in TAP
  /^\s*(at:? |❯ ).*(:\d+|\))["']?( \{)?$/,
  /^\s+(\S+ ){0,4}\(?((file:|node:|\/)\S+:\d+:\d+|<anonymous>\)|index \d+\))\)?$/,
  // Python; pytest; Go
  /^\s*File ".+", line \d+/,
  /^\S+\.py:\d+:( in \S+| [\w.]*)?$/,
  /^\t\S+\.go:\d+ \+0x/,
];
/** A longer line is data, on which these patterns would be slow. */
const MAX_FRAME_LENGTH = 500;
const PLACE = /([^\s("']+\.\w+)(?::|", line )(\d+)/;
const LIBRARY =
  /node_modules|[( ]node:\w|\(<anonymous>\)|\(index \d+\)|-packages\/|\/lib\/python\d|<frozen |\/rustc\/|\/src\/(testing|runtime)\/|at (java|jdk|sun|kotlin|junit|org\.(junit|opentest4j|assertj|hamcrest|mockito|testng|gradle|apache\.maven))\./;
/** Source lines as Jest and Vitest quote them. */
const QUOTED_CODE = /^ *(> *)?(\d+ ?)?\|/;
/** Lines that only underline or divide, and the frames of Rust's own library. */
const DECORATION = /^\s*[~^]+$|^(_ )+_?$|^\s+\d+: (__rustc|core|std|<fn)\b|^note: .*RUST_BACKTRACE/;
/** Addresses, and the temporary folders that runners make for each test. */
const INCIDENTAL =
  /\b0x[\da-f]{9,}|(?<=\w@)[\da-f]{6,8}\b|(?<=\/pytest-)\d+\/[\w.-]+|(?<=\/tmp\/)(\.?tmp|Test)\w+/g;

/** Go's `t.Error` and Rust's panics give the place with the message. */
const GO_LOG = /^[ \t]*(\S+\.go:\d+): /gm;
const RUST_PANIC = /^thread '.*panicked at (\S+:\d+):\d+:\n([^]*?)(?=^stack backtrace:|^note: |$(?![^]))/m;

export function causeOf(detail: string): Cause {
  const cause = (message: string, place = ""): Cause => ({
    message: message.replace(INCIDENTAL, "…").trim(),
    place,
  });
  const panic = RUST_PANIC.exec(detail);
  if (panic) return cause(panic[2] ?? "", panic[1]);
  const logged = [...detail.matchAll(GO_LOG)].at(-1);
  if (logged) return cause(detail.replace(GO_LOG, "").replace(/^[ \t]*Test: .*/m, ""), logged[1]);

  const lines = detail.split("\n");
  const places = lines.flatMap((line) =>
    isFrame(line) && !LIBRARY.test(line) ? (PLACE.exec(line)?.slice(1).join(":") ?? []) : [],
  );
  // Python prints the innermost frame last.
  const explained = lines.filter((line) => line.startsWith("E  ")).map((line) => line.slice(1).trim());
  if (explained.length > 0) return cause(explained.join("\n"), places.at(-1));
  if (detail.includes("Traceback (most recent call last):"))
    return cause(detail.replace(/^Traceback \(most.*\n( .*\n)*/gm, ""), places.at(-1));
  const words = lines.filter((line) => !isFrame(line) && !QUOTED_CODE.test(line));
  return cause(words.join("\n"), places[0]);
}

function isFrame(line: string): boolean {
  return line.length <= MAX_FRAME_LENGTH && FRAMES.some((frame) => frame.test(line));
}

/** Without blank lines, underlining and frames inside libraries. */
export function withoutNoise(detail: string): string {
  const isLibraryFrame = (line: string): boolean => LIBRARY.test(line) && /^\s/.test(line) && isFrame(line);
  const lines = detail
    // Python quotes each frame's code under it.
    .replace(/^ {2}File .*\n( {4}.*\n)*/gm, (frame) => (LIBRARY.test(frame) ? "" : frame))
    .split("\n")
    .filter((line) => line.trim() && !DECORATION.test(line) && !isLibraryFrame(line));
  const margin = lines.reduce((least, line) => Math.min(least, line.search(/\S/)), Infinity);
  return lines.map((line) => line.slice(margin).trimEnd()).join("\n");
}

export function pytestFailure(id: string, detail: string): TestFailure {
  return { name: id, detail, command: `pytest ${shellWord(id)}` };
}

export function nodeFailure(file: string, titles: string[], detail: string): TestFailure {
  // A file that does not load is reported as a test of that name.
  if (titles.length === 1 && titles[0]?.endsWith(file)) return { name: file, detail };
  const pattern = quote(`^${escapeRegex(titles.at(-1) ?? "")}$`);
  const command = `node --test --test-name-pattern=${pattern} ${shellWord(file)}`;
  return { name: [file, ...titles].join(" > "), detail, command };
}
