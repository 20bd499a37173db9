// Takes the README's picture: runs the demo in a terminal, and has Chromium draw that terminal's cells.
// Usage: node scripts/picture.js [FILE]
import { fileURLToPath } from "node:url";
import xterm from "@xterm/headless";
import pty from "node-pty";
import { chromium } from "playwright-core";

const SIZE = { cols: 132, rows: 38 };
const CELL = { width: 9, height: 18 };
const THEME = {
  ink: "#d4d8e0",
  paper: "#16181f",
  colours: ["#16181f", "#f0717d", "#98d07c", "#e8c072", "#6cb0f5", "#cf8ee8", "#5cc8d4", "#d4d8e0"],
};
/** One agent asks, one is done, and a third overlaps that one. */
const MOMENT = [/asks to run a command/, /done · verified/, /overlaps t1/, /1 to land/];
const [file = fileURLToPath(new URL("../docs/cockpit.png", import.meta.url))] = process.argv.slice(2);

function cellsAtTheMoment() {
  const terminal = new xterm.Terminal({ ...SIZE, allowProposedApi: true });
  const program = fileURLToPath(new URL("../dist/pitwall.js", import.meta.url));
  const demo = pty.spawn(process.execPath, [program, "demo"], {
    ...SIZE,
    env: { ...process.env, LC_ALL: "C.UTF-8", NO_COLOR: "" },
  });
  const lines = () => Array.from({ length: SIZE.rows }, (_, y) => terminal.buffer.active.getLine(y));
  let cells;
  demo.onData((data) =>
    terminal.write(data, () => {
      const text = lines()
        .map((line) => line.translateToString())
        .join("\n");
      if (cells || !data.endsWith("\x1b[?2026l") || !MOMENT.every((part) => part.test(text))) return;
      cells = lines().flatMap((line) => Array.from({ length: SIZE.cols }, (_, x) => htmlOf(line.getCell(x))));
      demo.write("q");
    }),
  );
  return new Promise((resolve, reject) =>
    demo.onExit(() =>
      cells ? resolve(cells) : reject(new Error("The demo ended early. Try `pitwall demo`.")),
    ),
  );
}

function htmlOf(cell) {
  const ink = cell.isFgPalette() ? THEME.colours[cell.getFgColor() % 8] : THEME.ink;
  const style = [
    cell.isInverse() ? `color:${THEME.paper};background:${ink}` : `color:${ink}`,
    cell.isBold() && "font-weight:bold",
    cell.isDim() && "opacity:.55",
    cell.isItalic() && "font-style:italic",
  ];
  return `<span style="${style.filter(Boolean).join(";")}">&#${cell.getCode() || 32};</span>`;
}

const cells = await cellsAtTheMoment();
const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? "/usr/bin/chromium",
  args: ["--disable-background-networking", "--disable-lcd-text"],
});
const page = await browser.newPage({ deviceScaleFactor: 2, viewport: { width: 1400, height: 900 } });
await page.setContent(`<main style="display:inline-grid;grid-template-columns:repeat(${SIZE.cols},${CELL.width}px);
  font:15px/${CELL.height}px 'DejaVu Sans Mono',monospace;white-space:pre;padding:14px;background:${THEME.paper}">${cells.join("")}</main>`);
await page.locator("main").screenshot({ path: file });
await browser.close();
