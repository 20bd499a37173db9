// Ink is ready for any text, and pays for that at the start and for every cell. The cockpit gives it only borders.
import { readFileSync } from "node:fs";
import path from "node:path";
import { fileURLToPath } from "node:url";

const LINES = JSON.stringify(fileURLToPath(new URL("../src/ui/text/lines.ts", import.meta.url)));

/** Each is one function. Loading them builds Unicode tables, which takes longer than drawing a frame. */
const LOADED_AT_FIRST_CALL = /^(string-width|wrap-ansi|slice-ansi|cli-truncate)$/;

/** A file, a text in it, and what replaces that text. None changes what Ink draws. */
const SHORTCUTS = [
  ["ink/build/output.js", /import stringWidth .*/, `import { widthOf as stringWidth } from ${LINES};`],
  ["ansi-tokenize/build/tokenize.js", /const segmenter = .*/, `import * as segmenter from ${LINES};`],
  [
    "ansi-tokenize/build/styledChars.js",
    "ret += ansiCodesToString(diffAnsiCodes(chars[i - 1].styles, char.styles));",
    `const from = chars[i - 1].styles, to = char.styles;
    if (from.length !== to.length || (to.length > 0 && to.some((code, at) => code !== from[at]))) $&`,
  ],
];

export const fasterInk = {
  name: "faster-ink",
  setup(bundler) {
    bundler.onResolve({ filter: LOADED_AT_FIRST_CALL, namespace: "file" }, ({ path: name, resolveDir }) => ({
      path: path.relative(bundler.initialOptions.absWorkingDir, path.join(resolveDir, name)),
      namespace: "first-call",
      pluginData: resolveDir,
    }));
    bundler.onLoad({ filter: /./, namespace: "first-call" }, ({ path: file, pluginData: resolveDir }) => ({
      contents: `let loaded; export default (...args) => (loaded ??= require("${path.basename(file)}").default)(...args);`,
      resolveDir,
    }));
    for (const [file, text, replacement] of SHORTCUTS) {
      bundler.onLoad({ filter: new RegExp(`/${file}$`) }, ({ path: found }) => {
        const source = readFileSync(found, "utf8");
        const contents = source.replace(text, replacement);
        return { contents, warnings: contents === source ? [{ text: `${file} no longer has ${text}` }] : [] };
      });
    }
  },
};
