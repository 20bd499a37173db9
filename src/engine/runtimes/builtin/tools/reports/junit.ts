import { XMLParser } from "fast-xml-parser";
import { z } from "zod";
import type { Outcome } from "./outcome.ts";

const Problem = z.object({ $message: z.string().optional(), text: z.string().optional() });

const Case = z.object({
  $name: z.string().default("(no name)"),
  $classname: z.string().default(""),
  failure: z.array(Problem).default([]),
  error: z.array(Problem).default([]),
  skipped: z.unknown().optional(),
});

const Suite = z.object({
  testcase: z.array(Case).default([]),
  get testsuite() {
    return z.array(Suite).optional();
  },
  get testsuites() {
    return z.array(Suite).optional();
  },
});

const parser = new XMLParser({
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

/** Gives nothing for text that is not a whole JUnit report. */
export function readJunit(xml: string): Outcome[] {
  if (!/<\/testsuites?>\s*$/.test(xml)) return [];
  try {
    return casesOf(Suite.parse(parser.parse(xml))).map(outcomeOf);
  } catch {
    return [];
  }
}

function casesOf({
  testcase,
  testsuite = [],
  testsuites = [],
}: z.infer<typeof Suite>): z.infer<typeof Case>[] {
  return [...testcase, ...[...testsuite, ...testsuites].flatMap(casesOf)];
}

function outcomeOf({ $name, $classname, failure, error, skipped }: z.infer<typeof Case>): Outcome {
  const problems = [...failure, ...error];
  return {
    name: [$classname, $name].filter(Boolean).join(" > "),
    status: skipped !== undefined ? "skipped" : problems.length > 0 ? "failed" : "passed",
    detail: problems.map(explanation).join("\n"),
  };
}

/** Most runners repeat the message in the text, and some give only one of the two. */
function explanation({ $message = "", text = "" }: z.infer<typeof Problem>): string {
  const squeezed = (part: string): string => part.replace(/\s/g, "");
  const [firstLine = ""] = $message.split("\n");
  return squeezed(text).includes(squeezed(firstLine)) ? text : `${$message}\n${text}`;
}

function withNumberedCharacters(text: string): string {
  return text.replace(/&#(x[\da-f]{1,5}|\d{1,6});/gi, (_, code: string) =>
    String.fromCodePoint(Number(`0${code}`)),
  );
}
