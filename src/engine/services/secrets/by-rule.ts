import { rules } from "@secretlint/secretlint-rule-preset-recommend";
import { z } from "zod";
import { type NamedValue, partsOf } from "./by-name.ts";

// secretlint's rules know the tokens of many services by their shape. They are called without its runner, whose
// profiler keeps a record of every run for as long as the process lives.

/**
 * Rules to skip. The first two report the whole URL, `gcp` reads the disk, and `filter-comments` lets a comment
 * disable rules.
 */
const SKIPPED_RULES = /basicauth|database-connection-string|gcp|filter-comments/;

interface RuleContext {
  sharedOptions: object;
  createTranslator: () => (id: string, data?: Record<string, unknown>) => NamedValue[];
  report: (report: { message: NamedValue[] }) => void;
}

interface Source {
  content: string;
  filePath: string;
  ext: string;
  contentType: "text";
}

const Rule = z.object({
  meta: z.object({ id: z.string() }),
  create: z.custom<(context: RuleContext, options: object) => { file?: (source: Source) => unknown }>(),
});

const RULES = z
  .array(Rule)
  .parse(rules)
  .filter(({ meta }) => !SKIPPED_RULES.test(meta.id));

/** Each is named after the rule that found it. */
export async function secretsByRule(content: string): Promise<NamedValue[]> {
  const found: NamedValue[] = [];
  const context: RuleContext = {
    sharedOptions: {},
    // A message's data holds the secret itself, and for some rules what kind it is.
    createTranslator: () => (id, data) =>
      Object.entries(data ?? {}).flatMap(([key, value]): NamedValue[] =>
        /^(KEY|TOKEN|ID|URL)$/.test(key) && typeof value === "string" ? [[id, value]] : [],
      ),
    report: ({ message }) => found.push(...message),
  };
  for (const { create } of RULES)
    await create(context, {}).file?.({ content, filePath: "text", ext: "", contentType: "text" });
  return found.flatMap(([name, value]) => partsOf(value).map((piece): NamedValue => [name, piece]));
}
