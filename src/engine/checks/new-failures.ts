const FAILURE = /\b(fail(ed|ure|ing|s)?|error|panic(ked)?|not ok)\b|[✗✖×●]/i;
const MOST_SHOWN = 40;

/** The lines of `after` that report a failure and are not in `before`. Numbers are ignored, since times and lines shift. */
export function newFailures(before: string, after: string): string[] {
  const shape = (line: string): string =>
    line
      .trim()
      .replace(/0x[\da-f]+|\b\d[\d.]*/gi, "0")
      .replace(/\s+/g, " ");
  const known = new Map<string, number>();
  for (const line of before.split("\n")) known.set(shape(line), (known.get(shape(line)) ?? 0) + 1);
  const isNew = (line: string): boolean => {
    const left = known.get(shape(line)) ?? 0;
    known.set(shape(line), left - 1);
    return left <= 0;
  };
  return after
    .split("\n")
    .filter((line) => FAILURE.test(line) && isNew(line))
    .slice(0, MOST_SHOWN);
}
