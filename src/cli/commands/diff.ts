import { isUtf8 } from "node:buffer";
import { once } from "node:events";
import { Readable } from "node:stream";
import { changedTestsLines } from "../../protocol/changed-tests.ts";
import type { Client } from "../../protocol/client.ts";
import type { Results } from "../../protocol/commands.ts";
import { diffstatLine, diffstatLines } from "../../protocol/present/diff.ts";
import { proofInWords } from "../../protocol/proof.ts";
import { showComments } from "../actions/comments.ts";
import { defineCommand, TASK_ARGUMENT } from "../shared/command.ts";
import { withEngine } from "../shared/connect.ts";
import { printReport, printStderr, type Style, styled, toJson } from "../shared/output.ts";

const LINE_STYLES: [RegExp, Style][] = [
  [/^(diff |index |--- |\+\+\+ )/, "bold"],
  [/^@@/, "cyan"],
  [/^\+/, "green"],
  [/^-/, "red"],
];

type Work = Results["diff.files"];

export const diff = defineCommand<{
  stat?: boolean;
  sinceLast?: boolean;
  comments?: boolean;
  secondOpinion?: boolean;
  prove?: boolean;
}>({
  description: "show a task's work so far",
  examples: ["pitwall diff t3", "pitwall diff t3 --stat", "pitwall diff t3 --since-last"],
  arguments: TASK_ARGUMENT,
  options: {
    "--stat": "only list the files, with their line counts",
    "--since-last": "only what has changed since you last looked",
    "--comments": { description: "list the open comments and findings", conflicts: ["stat", "sinceLast"] },
    "--prove": {
      description: "run its new tests without the rest of the change, to see that they fail",
      conflicts: ["stat", "sinceLast", "comments", "secondOpinion"],
    },
    "--second-opinion": {
      description: "have a second agent read the diff, and list its findings",
      conflicts: ["stat", "sinceLast"],
    },
  },
  run: (options, task: string) =>
    withEngine(async (client) => {
      if (options.comments || options.secondOpinion)
        return showComments(client, task, options, options.secondOpinion);
      if (options.prove) {
        const proof = await client.request("task.prove", { task });
        return printReport(options, proof, () => [proofInWords(proof)]);
      }
      const whole = await client.request("diff.files", { task });
      const work = options.sinceLast ? await client.request("diff.files", { task, sinceLast: true }) : whole;
      const { files } = work;
      if (options.stat)
        printReport(options, work, () =>
          files.length > 0 ? [...diffstatLines(files), diffstatLine(files)] : [],
        );
      else await printPatch(client, work, options.json);
      const { changedTests, kind, attempts } = await client.request("task.show", { task: work.task });
      if (kind === "race")
        printStderr(
          `${work.task} has no result until you pick. Read an attempt: pitwall diff ${attempts[0]?.task}`,
        );
      else if (files.length === 0)
        printStderr(
          `${work.task} has changed no files${work.base === whole.base ? "" : " since your last look"}.`,
        );
      if (changedTests) printStderr(changedTestsLines(changedTests).join("\n"), "yellow");
      if (!options.stat && !options.json)
        await client.request("changes.look", { task, base: whole.base, commit: whole.commit });
    }),
});

async function printPatch(client: Client, work: Work, json = false): Promise<void> {
  const patch = Readable.from(wholePatch(client, work), { objectMode: false });
  const text = (): AsyncIterable<string> => patch.setEncoding("utf8");
  // Piped, the patch stays exact, so that `git apply` can take it.
  const output = json ? asJson(work, text()) : process.stdout.isTTY ? coloured(text()) : patch;
  for await (const piece of output as AsyncIterable<string | Buffer>)
    if (!process.stdout.write(piece)) await once(process.stdout, "drain");
}

async function* wholePatch(client: Client, { task, base, commit }: Work): AsyncGenerator<Buffer> {
  for (let offset: number | null = 0; offset !== null;) {
    const page: Results["task.patch"] = await client.request("task.patch", { task, base, commit, offset });
    yield Buffer.from(page.base64, "base64");
    offset = page.nextOffset;
  }
}

/** Written as it comes, since a patch can be longer than a string may be. */
async function* asJson({ task, base, files }: Work, patch: AsyncIterable<string>): AsyncGenerator<string> {
  const end = '"\n}';
  // In git's order, and with both names of a renamed file.
  const names = files.flatMap(({ path, previous }) => (previous === null ? [path] : [previous, path]));
  names.sort((a, b) => Buffer.compare(Buffer.from(a), Buffer.from(b)));
  yield toJson({ task, base, files: names, patch: "" }).slice(0, -end.length);
  for await (const piece of patch) yield toJson(piece).slice(1, -1);
  yield `${end}\n`;
}

async function* coloured(patch: AsyncIterable<string>): AsyncGenerator<string> {
  const paint = (line: string): string =>
    `${styled(withReadableNames(line.replace(/\r$/, "")), LINE_STYLES.find(([start]) => start.test(line))?.[1])}\n`;
  let rest = "";
  for await (const piece of patch) {
    const lines = piece.split("\n");
    lines[0] = rest + (lines[0] ?? "");
    rest = lines.pop() ?? "";
    yield lines.map(paint).join("");
  }
}

/** In a file's heading, git spells each byte of an accented name in octal. */
function withReadableNames(line: string): string {
  if (!/^(diff --git |--- "a\/|\+\+\+ "b\/|rename |Binary files )/.test(line)) return line;
  return line.replace(/\\\\|(?:\\[23][0-7]{2})+/g, (escape) => {
    const bytes = Buffer.from(
      escape
        .split("\\")
        .slice(1)
        .map((octal) => parseInt(octal, 8)),
    );
    return escape !== "\\\\" && isUtf8(bytes) ? bytes.toString() : escape;
  });
}
