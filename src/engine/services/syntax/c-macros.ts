// The grammars of C and C++ misread macros and conditional code, so few of their errors can be believed.

const NOT_CODE =
  /\/\*[^]*?\*\/|\/\/.*|R"(\w*)\([^]*?\)\1"|"(?:\\[^]|[^"\\\n])*"|(?<!\d)'(?:\\.[^'\n]*|[^'\\\n])'/g;
const MACRO = /\b[A-Z][A-Z\d_]{2,}\b|\b__/;

/** Whether the brackets no longer add up, which no macro explains. */
export function unbalancesBrackets(before: string, after: string): boolean {
  const [was, is] = [before, after].map(openBrackets);
  return is?.some((open, kind) => open !== 0 && open !== was?.[kind]) ?? false;
}

function openBrackets(text: string): number[] {
  const code = firstBranches(text.replace(NOT_CODE, ""));
  return ["()", "[]", "{}"].map(
    (pair) => code.split(pair.charAt(0)).length - code.split(pair.charAt(1)).length,
  );
}

/** Without what follows `#else` or `#elif`, since both branches may open the same block. */
function firstBranches(code: string): string {
  const inElse: boolean[] = [];
  const lines = code.split("\n").filter((line) => {
    const directive = /^\s*#\s*(if|el|endif)/.exec(line)?.[1];
    if (directive === "el" || directive === "endif") inElse.pop();
    if (directive === "el" || directive === "if") inElse.push(directive === "el");
    return !inElse.includes(true);
  });
  return lines.join("\n");
}

/** Whether a line without its `;` is an indented statement that no macro has a part in, as it has in `for_each(x) {`. */
export function isPlainStatement(line: string, next: string): boolean {
  return /^\s+.*[\w)\]"'+-]\s*$/.test(line) && !MACRO.test(line) && !/^\s*[{#]/.test(next);
}
