import path from "node:path";
import { stripVTControlCharacters } from "node:util";
import { printable } from "../../../protocol/text.ts";
import type { Sandbox } from "../../../sandbox/sandbox.ts";
import { promptFor } from "../../../sandbox/shell/terminal.ts";

const SEAM_LENGTH = 200;

/** Shows an agent's commands in the sandbox's terminal. It runs them in a shell of its own, so they are only text here. */
export class Echo {
  /** For each running command: its output as last reported, or null once it streams by itself. */
  private readonly shown = new Map<string, string | null>();
  private isAtLineStart = true;

  constructor(private readonly sandbox: Pick<Sandbox, "screen" | "shell">) {}

  command(id: string, command: string): void {
    if (this.shown.size > 0) this.prompt();
    this.shown.set(id, "");
    this.print(`${printable(command)}\n`);
  }

  more(id: string, text: string): void {
    if (!this.shown.has(id)) return;
    this.shown.set(id, null);
    this.print(text);
  }

  soFar(id: string, output: string): void {
    const shown = this.shown.get(id);
    if (typeof shown !== "string" || !output) return;
    this.shown.set(id, output);
    if (output.startsWith(shown)) return this.print(output.slice(shown.length));
    // Of a long output, only the end is reported.
    const seam = shown.slice(-SEAM_LENGTH);
    const at = output.lastIndexOf(seam);
    this.print(at < 0 ? output : output.slice(at + seam.length));
  }

  end(id: string): void {
    if (this.shown.delete(id) && this.shown.size === 0) this.prompt();
  }

  close(): void {
    for (const id of this.shown.keys()) this.end(id);
  }

  private prompt(): void {
    const { screen, shell } = this.sandbox;
    screen.write((this.isAtLineStart ? "" : "\r\n") + promptFor(printable(path.posix.basename(shell.cwd))));
  }

  private print(text: string): void {
    if (!text) return;
    this.sandbox.screen.write(
      printable(stripVTControlCharacters(text).replace(/\r\n?/g, "\n")).replaceAll("\n", "\r\n"),
    );
    this.isAtLineStart = text.endsWith("\n");
  }
}
