import { once } from "node:events";
import { Readable } from "node:stream";
import { changedTestsLines } from "../../protocol/changed-tests.ts";
import type { Client } from "../../protocol/client.ts";
import type { Results } from "../../protocol/commands.ts";
import { defineCommand, TASK_ARGUMENT } from "../shared/command.ts";
import { withEngine } from "../shared/connect.ts";
import { printStderr, type Style, styled, toJson } from "../shared/output.ts";

const LINE_STYLES: [RegExp, Style][] = [
  [/^(diff |index |--- |\+\+\+ )/, "bold"],
  [/^@@/, "cyan"],
  [/^\+/, "green"],
  [/^-/, "red"],
];

type Work = Results["task.diff"];

export const diff = defineCommand({
  description: "show a task's work so far",
  examples: ["pitwall diff t3"],
  arguments: TASK_ARGUMENT,
  run: (options, task: string) =>
    withEngine(async (client) => {
      const work = await client.request("task.diff", { task });
      const patch = Readable.from(wholePatch(client, work), { objectMode: false });
      const text = (): AsyncIterable<string> => patch.setEncoding("utf8");
      // Piped, the patch stays exact, so that `git apply` can take it.
      const output = options.json ? asJson(work, text()) : process.stdout.isTTY ? coloured(text()) : patch;
      for await (const piece of output as AsyncIterable<string | Buffer>)
        if (!process.stdout.write(piece)) await once(process.stdout, "drain");
      if (work.files.length === 0) printStderr(`${work.task} has changed no files.`);
      const { changedTests } = await client.request("task.show", { task: work.task });
      if (changedTests) printStderr(changedTestsLines(changedTests).join("\n"), "yellow");
    }),
});

/** The first answer lacks what is too large for a screen, and any byte that is not UTF-8. */
async function* wholePatch(client: Client, work: Work): AsyncGenerator<Buffer> {
  const { task, base, commit, patch, omitted } = work;
  if (!omitted && !patch.includes("\ufffd")) {
    yield Buffer.from(patch);
    return;
  }
  for (let offset: number | null = 0; offset !== null;) {
    const page: Results["task.patch"] = await client.request("task.patch", { task, base, commit, offset });
    yield Buffer.from(page.base64, "base64");
    offset = page.nextOffset;
  }
}

/** Written as it comes, since a patch can be longer than a string may be. */
async function* asJson({ task, base, files }: Work, patch: AsyncIterable<string>): AsyncGenerator<string> {
  const end = '"\n}';
  yield toJson({ task, base, files, patch: "" }).slice(0, -end.length);
  for await (const piece of patch) yield toJson(piece).slice(1, -1);
  yield `${end}\n`;
}

async function* coloured(patch: AsyncIterable<string>): AsyncGenerator<string> {
  const paint = (line: string): string =>
    `${styled(line.replace(/\r$/, ""), LINE_STYLES.find(([start]) => start.test(line))?.[1])}\n`;
  let rest = "";
  for await (const piece of patch) {
    const lines = piece.split("\n");
    lines[0] = rest + (lines[0] ?? "");
    rest = lines.pop() ?? "";
    yield lines.map(paint).join("");
  }
}
