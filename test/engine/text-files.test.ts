import { execFileSync } from "node:child_process";
import { chmodSync, lstatSync, readdirSync, readFileSync, statSync, symlinkSync } from "node:fs";
import path from "node:path";
import { buildSync } from "esbuild";
import { expect, test } from "vitest";
import { BUNDLING } from "../../scripts/bundling.js";
import { writeConfigKey } from "../../src/engine/base/config/file.ts";
import { decodeText } from "../../src/engine/base/encoding.ts";
import { editTextFile } from "../../src/engine/base/replace-file.ts";
import { sharedMemoryOf } from "../../src/engine/services/memory-file.ts";
import { loadSettings } from "../../src/engine/services/settings.ts";
import { scratchFolder, writeFiles } from "../support/world.ts";

function folderWith(files) {
  const folder = scratchFolder();
  writeFiles(folder, files);
  return (name = "") => path.join(folder, name);
}

test.each([
  ["UTF-8", (text) => Buffer.from(text)],
  ["UTF-8 with a mark", (text) => Buffer.from(`\ufeff${text}`)],
  ["UTF-16", (text) => Buffer.from(`\ufeff${text}`, "utf16le")],
  ["big-endian UTF-16", (text) => Buffer.from(`\ufeff${text}`, "utf16le").swap16()],
])("a file in %s is edited in that encoding", (_name, encode) => {
  const at = folderWith({ file: encode("é") });
  editTextFile(at("file"), (text) => `${text}💀`);
  expect(readFileSync(at("file"))).toEqual(encode("é💀"));
});

test("a memory file or config in another encoding is read with replacements, and never rewritten", () => {
  const [notes, config] = ["- café\n", '{"check": "é"}'].map((text) => Buffer.from(text, "latin1"));
  const at = folderWith({ "memory.md": notes, "config.json": config });
  expect(decodeText(notes)).toBe("- caf\ufffd\n");

  const memory = sharedMemoryOf("agent", { config: at("config.json") }, "");
  expect(() => memory.add({ kind: "fact", text: "new", source: "" })).toThrow(
    /memory\.md is not valid UTF-8/,
  );
  expect(() => writeConfigKey(at("config.json"), ["setup"], "make")).toThrow(/Save it as UTF-8/);
  expect([readFileSync(at("memory.md")), readFileSync(at("config.json"))]).toEqual([notes, config]);
});

test("an edited file keeps its permissions, and a link to it stays a link", () => {
  const at = folderWith({ real: "old" });
  chmodSync(at("real"), 0o600);
  symlinkSync("real", at("link"));
  editTextFile(at("link"), () => "new");
  expect(readFileSync(at("real"), "utf8")).toBe("new");
  expect([statSync(at("real")).mode & 0o777, lstatSync(at("link")).isSymbolicLink()]).toEqual([0o600, true]);
});

test("a write that is cut short leaves the old file", () => {
  const at = folderWith({ "data/file": "old" });
  const contents = `import { replaceFile } from "./src/engine/base/replace-file.ts";
    process.on("SIGXFSZ", () => undefined);
    try { replaceFile(process.argv[2], "x".repeat(5000)); } catch (error) { console.log(error.code); }`;
  const stdin = { contents, resolveDir: BUNDLING.absWorkingDir };
  buildSync({ ...BUNDLING, plugins: [], stdin, outdir: undefined, outfile: at("write.mjs") });

  const limited = ["-c", 'ulimit -f 1; exec "$@"', "-", process.execPath, at("write.mjs"), at("data/file")];
  expect(execFileSync("bash", limited, { encoding: "utf8" })).toBe("EFBIG\n");
  expect([readdirSync(at("data")), readFileSync(at("data/file"), "utf8")]).toEqual([["file"], "old"]);
});

test("a task's notices name a memory file that is longer than agents are given", async () => {
  const at = folderWith({ ".pitwall/memory.md": "x".repeat(16_001), "memory.md": "x".repeat(16_000) });
  const { ignored } = await loadSettings(at("mine.json"), at(), null, {});
  expect(ignored).toEqual([expect.stringContaining(".pitwall/memory.md is over 16,000 characters")]);
});
