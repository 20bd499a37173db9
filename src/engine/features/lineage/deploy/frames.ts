export interface Location {
  path: string;
  line: number;
}

const PYTHON = /File "(.+)", line (\d+)/;
const FORMS = [
  PYTHON,
  // .NET, and PHP.
  / in (.+):line (\d+)/,
  /^#\d+ (.+?)\((\d+)\)/,
  // JavaScript and Java, whose paths may hold spaces.
  /\(([^()]+?\.\w+)(?:\?[^:]*)?:(\d+)(?::\d+)?\)/,
  /^\s*at ((?:\/|\w+:).+?\.\w+):(\d+):\d+$/,
  // Go, Rust, Ruby and most others, and a shell's "script: line 3".
  /([^\s"'`()<>[\]=]{1,500}\.\w{1,10}):(\d+)/,
  /([^\s:]{1,500}): line (\d+):/,
];
const FOREIGN =
  /^node:|(^|\/)(node_modules|site-packages|dist-packages|gems|\.cargo|rustc|pkg\/mod|lib\/python[\d.]*|local\/go\/src)\//;
const MAX_LINE_LENGTH = 1000;

/** The places that a stack trace names, the innermost first, without those in libraries. */
export function locationsIn(stack: string): Location[] {
  const lines = stack.split(/\r?\n|\\n(?=\s)/).map((line) => line.slice(0, MAX_LINE_LENGTH));
  const locations = lines.flatMap((text) => {
    const [, file, line] = FORMS.map((form) => form.exec(text)).find(Boolean) ?? [];
    if (!file || Number(line) < 1) return [];
    const path = withPackage(text, decoded(file).replaceAll("\\", "/"));
    return FOREIGN.test(path) ? [] : [{ path, line: Number(line) }];
  });
  return lines.some((line) => PYTHON.test(line)) ? locations.reverse() : locations;
}

function decoded(file: string): string {
  try {
    return /^(file|https?):\/\//.test(file) ? decodeURIComponent(file) : file;
  } catch {
    return file;
  }
}

/** The JVM names a file without its folder, which follows from the package. */
function withPackage(text: string, file: string): string {
  const name = /^\s*at (?:\S+\/)?((?:\w+\.)*)[\w$]+\.[\w$<>-]+\(\w+\.(java|kt|scala):/.exec(text)?.[1];
  return (name ?? "").replaceAll(".", "/") + file;
}

/** The repository's file that a deployed path stands for: the one that shares most of its end, if only one does. */
export function fileFor(deployed: string, files: string[]): string | null {
  const parts = deployed.split("/").filter((part) => part !== "" && part !== ".");
  const scored = files.flatMap((file) => {
    if (!file.endsWith(parts.at(-1) ?? "/")) return [];
    const own = file.split("/");
    let shared = 0;
    while (shared < own.length && own.at(-1 - shared) === parts.at(-1 - shared)) shared++;
    // A name alone, under different folders on both sides, is as likely to be a compiled file.
    const isWhole = shared === own.length || shared === parts.length;
    return isWhole || shared > 1 ? [{ file, score: 2 * shared + Number(shared === own.length) }] : [];
  });
  const [best, next] = scored.sort((a, b) => b.score - a.score);
  return best && best.score !== next?.score ? best.file : null;
}
