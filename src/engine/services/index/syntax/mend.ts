const OPENERS = /[([{]/g;
const CLOSERS = /[)\]}]/g;
const STRING_OR_COMMENT = /"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\/\/.*|\/\*.*?\*\/|(?:^|\s)#\s.*/g;

/**
 * The text with each innermost block blanked whose brackets do not match, and every line where it was.
 * An unclosed bracket makes a parser swallow what follows it, but indentation still shows where the block ends.
 */
export function withoutUnbalancedBlocks(text: string): string {
  const lines = text.split("\n");
  const indents = lines.map((line) => line.search(/\S/));
  const balances = lines.map((line) => {
    const code = line.replace(STRING_OR_COMMENT, "");
    return (code.match(OPENERS)?.length ?? 0) - (code.match(CLOSERS)?.length ?? 0);
  });
  const balanceOf = (start: number, end: number): number =>
    balances.slice(start, end).reduce((sum, balance) => sum + balance, 0);

  function endOfBlock(start: number, limit: number): number {
    const own = indents[start] ?? 0;
    for (let at = start + 1; at < limit; at++) {
      const indent = indents[at] ?? -1;
      const goesOn = indent < 0 || indent > own || (indent === own && /^\s*[)\]}{]/.test(lines[at] ?? ""));
      if (!goesOn) return at;
    }
    return limit;
  }

  function mend(from: number, to: number, deeperThan: number): void {
    for (let start = from; start < to; start++) {
      const indent = indents[start] ?? -1;
      if (indent <= deeperThan) continue;
      const end = endOfBlock(start, to);
      if (balanceOf(start, end) !== 0) mend(start + 1, end, indent);
      if (balanceOf(start, end) !== 0) {
        lines.fill("", start, end);
        balances.fill(0, start, end);
      }
      start = end - 1;
    }
  }

  mend(0, lines.length, -1);
  return lines.join("\n");
}
