/** What the hooks in sandbox-images/scripts report. */
export type Mark =
  /** A fresh shell. */
  | { kind: "hello"; pid: number }
  /** A line was entered, by the engine or a person. */
  | { kind: "enter" }
  /** The agent's command prints between these two. An interrupted command may have no `end`. */
  | { kind: "begin" | "end" }
  /** The shell throws away its input up to a line with the nonce. */
  | { kind: "drain" }
  /** The prompt's own text stands between these two. */
  | { kind: "ps1" | "ps1-end" }
  /** `typed` is what a person added to the history since the last prompt; `serial` names the last command begun. */
  | { kind: "prompt"; status: number; cwd: string; typed: string; serial: number }
  | { kind: "died"; status: number };

export function parseMark(osc: string, nonce: string): Mark | null {
  const prefix = `7770;${nonce};`;
  if (!osc.startsWith(prefix)) return null;
  const [kind, number, cwd = "", history = "", serial] = osc
    .slice(prefix.length)
    .split(";")
    .map(unescapeField);
  switch (kind) {
    case "hello":
      return { kind, pid: Number(number) };
    case "enter":
    case "begin":
    case "end":
    case "drain":
    case "ps1":
    case "ps1-end":
      return { kind };
    case "prompt":
      return {
        kind,
        status: Number(number),
        cwd,
        typed: history.replace(/^ *\d+[ *] /gm, "").trim(),
        serial: Number(serial),
      };
    case "died":
      return { kind, status: Number(number) };
    default:
      return null;
  }
}

function unescapeField(field: string): string {
  return field.replace(/%(25|3b|0a|09)/g, (_, hex: string) => String.fromCharCode(parseInt(hex, 16)));
}
