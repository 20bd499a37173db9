import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { stripVTControlCharacters } from "node:util";

// Asking the person on the terminal, without taking text that was typed ahead for an answer.

/** What is typed before a question has been on screen this long was not meant for it. */
const READING_MS = 300;
/** Someone who was typing before a question came has stopped after a pause of this length. */
const TEXT_PAUSE_MS = 1500;
/** The lines of a paste come closer together than this. */
const PASTE_GAP_MS = 50;

/** The last prompt ended while the person was typing. If that was a message, the next one starts with it. */
let wasTyping = false;
let unsent = "";

export function hasTerminal(): boolean {
  return process.stdin.isTTY && process.stderr.isTTY;
}

/** The answer to a question. Text that was under way when it came is no part of it. Null if it is left open. */
export async function askLine(question: string, signal?: AbortSignal): Promise<string | null> {
  let typed = await typedWithin(READING_MS);
  if (typed || wasTyping) {
    process.stderr.write("What you were typing is no answer to this. It is asked once you pause.\n");
    do {
      if (unsent) unsent += typed;
      typed = await typedWithin(TEXT_PAUSE_MS);
    } while (typed && !signal?.aborted);
  }
  return (await readLine(question, "", signal)).answer;
}

/** A message, which starts with what the person has typed ahead. That is not sent before they press Enter. */
export async function askMessage(prompt: string, signal?: AbortSignal): Promise<string | null> {
  const ahead = stripVTControlCharacters(unsent + (await typedWithin(READING_MS)));
  const start = ahead.replace(/[\r\n\t]+/g, " ").replace(/\p{Cc}/gu, "");
  const { answer, unfinished } = await readLine(prompt, start.trimStart(), signal);
  unsent = unfinished;
  return answer;
}

/** Raw mode also gives the unfinished line that the terminal has kept. */
async function typedWithin(ms: number): Promise<string> {
  let typed = "";
  const collect = (chunk: Buffer | string): void => {
    typed += String(chunk);
    if (chunk.includes("\x03")) interrupt();
  };
  process.stdin.setRawMode(true).on("data", collect).resume();
  await sleep(ms);
  // If this process was too busy to read, what came meanwhile gets its turn first.
  await new Promise(setImmediate);
  process.stdin.off("data", collect);
  return typed;
}

function interrupt(): void {
  process.stdin.setRawMode(false);
  process.kill(process.pid, "SIGINT");
}

/** One line, or all those of a paste. No answer when `signal` ends the question, or the person presses Ctrl-D. */
function readLine(
  prompt: string,
  start: string,
  signal?: AbortSignal,
): Promise<{ answer: string | null; unfinished: string }> {
  const reader = createInterface({ input: process.stdin, output: process.stderr, prompt, signal });
  const lines: string[] = [];
  let timer: NodeJS.Timeout | undefined;
  reader.on("line", (line) => {
    lines.push(line);
    clearTimeout(timer);
    timer = setTimeout(() => reader.close(), PASTE_GAP_MS);
  });
  reader.on("SIGINT", () => {
    reader.close();
    interrupt();
  });
  reader.prompt();
  reader.write(start);
  return new Promise((resolve) => {
    reader.once("close", () => {
      clearTimeout(timer);
      if (lines.length === 0 || reader.line) process.stderr.write("\n");
      const answer = lines.length > 0 ? [...lines, reader.line].join("\n").trim() : null;
      const unfinished = answer === null ? reader.line : "";
      wasTyping = unfinished !== "";
      resolve({ answer, unfinished });
    });
  });
}

export async function confirm(question: string): Promise<boolean> {
  return /^y(es)?$/i.test((await askLine(`${question} [y/N] `)) ?? "");
}
