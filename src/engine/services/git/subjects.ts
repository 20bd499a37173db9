// A commit's subject: the line that the agent wrote for it, or else the best stand-in, in the repository's style.
import path from "node:path";
import { plural, printable } from "../../../protocol/text.ts";
import { UNCOMMITTED } from "./base.ts";
import type { Git } from "./git.ts";

const MAX_LENGTH = 72;
/** Models count characters badly, and a line that is a little long beats any stand-in. */
const MAX_WRITTEN_LENGTH = 100;
const COMMITS_READ = 60;

/** Verbs that describe a change, by the type that Conventional Commits gives it. */
const VERBS = {
  feat: "add allow build create enable expose extend implement introduce show support",
  fix: "avoid correct escape fix guard handle mend prevent reject repair resolve restore stop",
  refactor: "clean convert extract inline move refactor rename reorder rewrite simplify split tidy",
  perf: "cache optimise optimize speed",
  docs: "clarify describe document explain",
  chore:
    "adjust bump change delete deprecate disable drop improve increase make merge migrate raise reduce remove " +
    "replace revert round set sort switch update upgrade use validate wrap write",
};
const IRREGULAR: Partial<Record<string, string>> = {
  ...{ build: "built", make: "made", rewrite: "rewrote", speed: "sped", write: "wrote" },
  ...{ drop: "dropped", stop: "stopped", wrap: "wrapped" },
};

/** Each verb, by its imperative and its past tense. */
const VERB_FORMS = new Map(
  Object.entries(VERBS).flatMap(([type, verbs]) =>
    verbs.split(" ").flatMap((verb) => {
      const past = IRREGULAR[verb] ?? `${verb.replace(/e$/, "").replace(/(?<![aeiou])y$/, "i")}ed`;
      return [verb, past].map((form) => [form, { verb, type }] as const);
    }),
  ),
);

/** `fix(api): `, `net/http: ` or `[parser] `. */
const PREFIX = /^(?:[\w./*,-]+(?:\([^)]*\))?!?:|\[[^\]]+\]) (?=\S)/;
const CONVENTIONAL = /^(?:feat|fix|docs|style|refactor|perf|test|build|ci|chore|revert)(?:\([^)]*\))?!?: /;
const FENCED = /^```\w*\n([^]*?)\n```/;
/** What a model puts before a subject. */
const LABEL = /^(?:(?:suggested )?commit(?: message| subject)?|subject(?: line)?|title|summary|done): */i;
/** git, GitHub or pitwall would take such a line for something else. */
const RESERVED = /^(?:(?:fixup|squash|amend)!|(?:pitwall-[\w-]+|[\w-]+-by|goal) *:)/i;
const REMARK = /^(?:note|status|result|warning|error|todo):/i;
/** Talk about the work, where a subject names the change. */
const TALK =
  /\b(?:I|here|what|all set|done|complete[d]?|finished|nothing|no changes?|ready|overview|summary|report|changes|pass(?:es|ed|ing)?|success(?:ful|fully)?)\b/i;
const ADDRESS = /\?|\b(?:I|me|my|we|our|you|your|please|thanks)\b(?![/.]\w)/i;
const COMPLAINT =
  /n't\b|\b(?:is|are|was|were|not|cannot|should|seems?|fail(?:s|ed|ing)|crash(?:es|ed)|broken|wrong(?:ly)?|throws|why|when|how)\b/i;
const VAGUE =
  /^(?:\w+ (?:it|them|this|that|the (?:bug|issue|problem|changes?|task|fix))(?: up| now| again| as \w+)?|yes|ok(?:ay)?|go (?:on|ahead)|continue|try again)$/i;
/** After such a start, the request does not describe the change. */
const GAVE_UP = /^[^.\n]*\b(?:could ?n[o']t|cannot|can't|unable to|not able to)\b/i;
const PREAMBLE =
  /^(?:(?:hey|hi|ok|so|now|also|please|(?:can|could|would) you|I(?: have|'ve)?|I (?:want|need) you to),? )+/i;
const CLAUSE_END = /[,;:] | [-–—] | \(| (?:so|because|which|that|and|by|when|with|instead) /g;

const TEST_FILE = /(?:^|[/_.])(?:tests?|spec)[/_.]/;
/** A forge adds it on merging. An agent that saw it would make one up. */
const PULL_REQUEST = / \([#!]\d+\)$/;
const BOT = /\[bot\]|\bbot\b|dependabot|renovate|github-actions/i;
const GENERATED = /^(?:Merge |Revert "|Edit by hand$|v?\d+\.\d+\S*$)/;

/**
 * The latest subjects that people wrote, newest first. They come from the checkout, since the store has no history
 * of a partial clone. A first commit says nothing of the style.
 */
export async function recentSubjects(repo: Git): Promise<string[]> {
  const format = "--format=%an %ae%n%s%n%(trailers:key=Pitwall-Task)";
  const range = [
    "--min-parents=1",
    "--max-parents=1",
    `--max-count=${COMMITS_READ}`,
    "--ignore-missing",
    "HEAD",
    "--",
  ];
  return (await repo.list(["log", "-z", "--no-show-signature", format, ...range])).flatMap((entry) => {
    const [author = "", subject = "", task] = entry.split("\n");
    const isGenerated =
      Boolean(task) || BOT.test(author) || GENERATED.test(subject) || subject === UNCOMMITTED;
    return isGenerated || !isUsable(subject, MAX_WRITTEN_LENGTH) ? [] : subject.replace(PULL_REQUEST, "");
  });
}

/** A reply's subject line and the rest, if it begins with one. */
export function splitSubject(reply: string): { subject: string; body: string } | null {
  const lines = reply.trim().replace(FENCED, "$1").split("\n");
  // Models often put a remark first, such as that the tests pass.
  const at = CONVENTIONAL.test(lines[2] ?? "") && !PREFIX.test(lines[0] ?? "") ? 2 : 0;
  const [first = "", rest] = [lines[at], lines.toSpliced(at, at > 0 ? 2 : 1)];
  const subject = plain(first);
  if (!isUsable(subject, MAX_WRITTEN_LENGTH) || /[:,?!]$/.test(subject) || REMARK.test(subject)) return null;
  const body = rest.join("\n").trim();
  if (PREFIX.test(subject)) return { subject: subject.replace(/\.$/, ""), body };
  const isProse = /^[-*] /.test(first) || /[.。]$/.test(subject) || sentencesOf(subject).length > 1;
  if (isProse || rest[0]?.trim() !== "" || /^\w+$/.test(subject) || VAGUE.test(subject)) return null;
  const isTalk = /^[#*]/.test(first) || TALK.test(subject) || /\b(?:was|were)\b/.test(subject);
  return verbOf(subject) || !isTalk ? { subject, body } : null;
}

interface Change {
  /** The agent's words about it. */
  report: string;
  /** The first line of what it was asked to do. */
  request: string;
  files: string[];
}

/** For a change whose report has no subject line. */
export function standInSubject({ report, request, files }: Change): string {
  const sentences = sentencesOf(report)
    .filter((sentence) => !/^#|:$|^\W*\w+\W*$/.test(sentence))
    .map(changeIn);
  const asked = GAVE_UP.test(report) ? "" : request.replace(/\.$/, "");
  return (
    sentences[0] ??
    (readsAsSubject(asked) ? asked : null) ??
    [...sentencesOf(asked).map(changeIn), ...sentences].find((subject) => subject !== null) ??
    filesSubject(files)
  );
}

/** Whether a person's request can stand as it is: no question, complaint or chat. */
export function readsAsSubject(request: string): boolean {
  if (!isUsable(request, MAX_LENGTH) || /[:…]$/.test(request) || sentencesOf(request).length > 1)
    return false;
  return (
    !ADDRESS.test(request) &&
    !VAGUE.test(request) &&
    (verbOf(request) !== undefined || !COMPLAINT.test(request))
  );
}

/** "I've added a cache, so that pages load faster." gives "Add a cache". Null unless it begins with a change. */
function changeIn(sentence: string): string | null {
  const words = plain(sentence)
    .replace(PREFIX, "")
    .replace(PREAMBLE, "")
    .replace(/(?:,? please)?[.!?]*$/, "");
  const verb = verbOf(words)?.verb;
  if (!verb) return null;
  const whole = words.replace(/^\w+/, capitalised(verb));
  const clauses = Array.from(whole.matchAll(CLAUSE_END), ({ index }) => whole.slice(0, index));
  const isWhole = (text: string): boolean => text.split("`").length % 2 === 1 && !/\([^)]*$/.test(text);
  const fitting = [...clauses, whole].filter((text) => text.split(" ").length > 2 && isWhole(text));
  return fitting.findLast(readsAsSubject)?.replace(/\b(and) (\w+)/g, inImperative) ?? null;
}

/** For the second verb of "Added a and fixed b". */
function inImperative(both: string, and: string, word: string): string {
  const verb = VERB_FORMS.get(word)?.verb;
  return verb ? `${and} ${verb}` : both;
}

function filesSubject(files: string[]): string {
  const [first = "", ...others] = files.map((file) => path.posix.basename(file));
  const subjects = [
    `Update ${files.join(", ")}`,
    `Update ${[first, ...others].join(", ")}`,
    `Update ${first} and ${plural(others.length, "other file")}`,
  ];
  const named = files.length > 0 && subjects.find((subject) => isUsable(subject, MAX_LENGTH));
  return named || `Update ${plural(files.length, "file")}`;
}

/** Gives a subject the prefix and the case that most of `recent` have. One that has a prefix stays as it is. */
export function inStyleOf(recent: string[], subject: string, files: string[]): string {
  if (PREFIX.test(subject)) return subject;
  const most = (pattern: RegExp, among = recent): boolean =>
    among.filter((each) => pattern.test(each)).length > among.length / 2;
  const texts = recent.map((each) => each.replace(PREFIX, ""));
  // Any other first word may be a name.
  const text = !verbOf(subject)
    ? subject
    : most(/^\p{Ll}/u, texts)
      ? subject.charAt(0).toLowerCase() + subject.slice(1)
      : most(/^\p{Lu}/u, texts)
        ? capitalised(subject)
        : subject;
  if (most(CONVENTIONAL)) return `${typeOf(subject, files)}: ${text}`;
  const area = most(PREFIX) && areaOf(recent, files);
  if (!area) return text;
  return most(/^\[/) ? `[${area}] ${text}` : `${area}: ${text}`;
}

function typeOf(subject: string, files: string[]): string {
  const all = (pattern: RegExp): boolean => files.length > 0 && files.every((file) => pattern.test(file));
  if (all(/\.(?:md|rst|adoc)$/)) return "docs";
  return all(TEST_FILE) ? "test" : (verbOf(subject)?.type ?? "chore");
}

/** A recent subject's area that is in the path of every file but the tests, or else their one folder. */
function areaOf(recent: string[], files: string[]): string | undefined {
  const sources = files.filter((file) => !TEST_FILE.test(file));
  const paths = (sources.length > 0 ? sources : files).map((file) => `/${file.replace(/\.\w+$/, "")}/`);
  const known = recent.flatMap((subject) => PREFIX.exec(subject)?.[0].replace(/^\[|[\]:] $/g, "") ?? []);
  // The file's name, where it lies at the top.
  const folder =
    paths[0]
      ?.match(/^\/([\w.-]+)\/$|\/([\w.-]+)\/[^/]+\/$/)
      ?.slice(1)
      .filter(Boolean) ?? [];
  return [...known, ...folder].find(
    (area) => paths.length > 0 && paths.every((each) => each.includes(`/${area}/`)),
  );
}

/** In a subject GitHub would obey these: skip CI, or close an issue. */
export function withoutCommands(subject: string): string {
  return subject
    .replace(/\[(?=\s*(?:(?:skip|no)[ -](?:ci|actions)|(?:ci|actions)[ -]skip)\s*\])([^\]]*)\]/gi, "($1)")
    .replace(/\b(close[sd]?|fix(?:e[sd])?|resolve[sd]?):?\s+(?=\S*(?:#|GH-|\/issues\/)\d)/gi, "$1 issue ");
}

function isUsable(subject: string, limit: number): boolean {
  const isText = /[\p{L}\p{N}]/u.test(subject) && printable(subject) === subject;
  return isText && subject.length <= limit && !RESERVED.test(subject) && !subject.includes("[secret ");
}

/** Without Markdown's marks around it, or a label before it. */
function plain(line: string): string {
  return line
    .trim()
    .replace(/[ \t]+/g, " ")
    .replace(/^(?:#+|[-*>]) |\*\*/g, "")
    .replace(LABEL, "")
    .replace(/^([`"])([^`"]+)\1$/, "$2");
}

function sentencesOf(text: string): string[] {
  return text
    .split(/(?<=[.!?])(?<!\b(?:e\.g|i\.e|vs)\.) |\n/)
    .map((sentence) => sentence.trim())
    .filter(Boolean);
}

function verbOf(text: string): { verb: string; type: string } | undefined {
  return VERB_FORMS.get(text.split(" ", 1).join().toLowerCase());
}

function capitalised(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}
