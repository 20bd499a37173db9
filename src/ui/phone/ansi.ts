import { h } from "./dom.ts";

const FLAGS: Record<number, string> = {
  1: "bold",
  2: "faint",
  3: "italic",
  4: "underline",
  7: "inverse",
  9: "struck",
};

/** A row of a pane frame as spans. The engine opens each run with its whole style, so no state carries over. */
export function styledRow(row: string): HTMLElement {
  const [plain = "", ...runs] = row.split("\x1b[");
  return h("div", {}, plain, ...runs.map(spanOf));
}

function spanOf(run: string): HTMLElement {
  const [, parameters = "", text = run] = /^([\d;]*)m(.*)$/s.exec(run) ?? [];
  const span = h("span", {}, text);
  const codes = parameters.split(";").map(Number);
  for (let code = codes.shift(); code !== undefined; code = codes.shift()) {
    const flag = FLAGS[code];
    if (flag) span.classList.add(flag);
    if (code < 30) continue;
    const isForeground = code < 40 || (code >= 90 && code < 100);
    span.style[isForeground ? "color" : "backgroundColor"] =
      code % 10 === 8 ? extendedColour(codes) : `var(--ansi-${code % 10})`;
  }
  return span;
}

/** Takes its parameters off `codes`: `2;r;g;b`, or `5;n` for the 256-colour palette. */
function extendedColour(codes: number[]): string {
  if (codes.shift() === 2) return `rgb(${codes.splice(0, 3).join(" ")})`;
  const index = codes.shift() ?? 0;
  if (index < 16) return `var(--ansi-${index % 8})`;
  const level = (place: number): number => {
    if (index >= 232) return 8 + 10 * (index - 232);
    const step = Math.floor((index - 16) / place) % 6;
    return step === 0 ? 0 : 55 + 40 * step;
  };
  return `rgb(${[36, 6, 1].map(level).join(" ")})`;
}
