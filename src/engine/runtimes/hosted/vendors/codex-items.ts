// What Codex says and does in a turn, as the Agent Client Protocol's updates and permission requests.
import type { ToolCall, ToolCallContent, ToolCallUpdate } from "@agentclientprotocol/sdk";
import { applyPatch } from "diff";
import { runScript } from "../../builtin/tools/files.ts";
import type { Approval, Decision, FileChange, Item, Notification } from "./codex-server.ts";
import type { Client, Setting } from "./vendor.ts";

const MAX_KEPT_OUTPUT = 20_000;
const LEFT_RUNNING = "[Still running in the background.]";

/** Only a system's own shell is taken off. Any other program stays in the command, to be judged with it. */
const SHELL_WRAPPER = /^(?:\/usr|\/usr\/local|\/opt\/homebrew)?\/bin\/(?:ba|z)?sh -l?c /;
const WORD_PART = /'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)|([^\s'"\\]+)/gsy;

interface Command {
  output: string;
  /** `yielded`: Codex has stopped waiting for it, and has gone back to its model. */
  state: "asking" | "running" | "yielded";
}

export class Items {
  /** Those whose end the client still awaits. */
  private readonly commands = new Map<string, Command>();
  private readonly patches = new Map<string, FileChange[]>();
  /** The message whose words came last, since the last call. */
  private spoken: string | null = null;
  /** Its latest reply has made calls, whose results are not in its history yet. */
  private hasCalled = false;

  constructor(
    private readonly setting: Pick<Setting, "sandbox">,
    private readonly client: Client,
  ) {}

  get openCommands(): string[] {
    return [...this.commands.keys()];
  }

  /** No command holds it up, so its calls' results are about to reach its history. */
  get isRecording(): boolean {
    return this.hasCalled && [...this.commands.values()].every(({ state }) => state !== "running");
  }

  notified({ method, params }: Notification): void {
    switch (method) {
      case "turn/started":
      case "turn/completed":
        return;
      case "item/started":
      case "item/completed":
        if (!params.item) return;
        return method === "item/started" ? this.started(params.item) : this.completed(params.item);
      case "item/agentMessage/delta":
        return this.say(params.itemId, params.delta);
      case "item/reasoning/summaryTextDelta":
      case "item/reasoning/textDelta":
        return this.think(params.delta);
      case "item/reasoning/summaryPartAdded":
        return this.think("\n\n");
      case "item/commandExecution/outputDelta": {
        const command = this.commands.get(params.itemId);
        if (command) command.output = (command.output + params.delta).slice(-MAX_KEPT_OUTPUT);
        return this.client.output(params.itemId, params.delta);
      }
      // It reports usage once a reply's calls have returned, and their results are in its history.
      case "thread/tokenUsage/updated":
        this.hasCalled = false;
        for (const command of this.commands.values())
          if (command.state === "running") command.state = "yielded";
    }
  }

  async asked({ method, params }: Approval): Promise<Decision> {
    const { itemId: toolCallId } = params;
    const call =
      method === "item/commandExecution/requestApproval"
        ? commandCall(toolCallId, params)
        : await this.patchCall(toolCallId);
    const answer = await this.client.requestPermission(call);
    const command = this.commands.get(toolCallId);
    if (command && answer === "allow") command.state = "running";
    else this.commands.delete(toolCallId);
    return answer === "allow" ? "accept" : "decline";
  }

  /** `wasStopped`: its open commands have been ended. Otherwise they go on, as servers must. */
  endTurn(wasStopped: boolean): void {
    if (!wasStopped) this.leaveRunning(({ state }) => state !== "asking");
    this.commands.clear();
    this.patches.clear();
    this.hasCalled = false;
    this.spoken = null;
  }

  private started(item: Item): void {
    if (item.type === "agentMessage") return;
    // A model that waits for a command only polls it, which is no item.
    this.leaveRunning(({ state }) => state === "yielded");
    this.spoken = null;
    this.hasCalled = true;
    if (item.type === "commandExecution") this.commands.set(item.id, { output: "", state: "asking" });
    if (item.type === "fileChange") this.patches.set(item.id, item.changes);
    this.client.update({ sessionUpdate: "tool_call", status: "pending", ...callOf(item) });
  }

  private completed(item: Item): void {
    if (item.type === "agentMessage")
      return this.spoken === item.id ? undefined : this.say(item.id, item.text);
    const isDone = item.type === "imageView" || item.status === "completed";
    if (item.type !== "commandExecution") return this.finish(item.id, isDone, "");
    const command = this.commands.get(item.id);
    if (!command) return;
    const { aggregatedOutput, exitCode } = item;
    this.finish(
      item.id,
      isDone,
      withNote(aggregatedOutput ?? command.output, exitCode ? `[Exit code ${exitCode}.]` : ""),
    );
  }

  private leaveRunning(isLeft: (command: Command) => boolean): void {
    for (const [id, command] of this.commands)
      if (isLeft(command)) this.finish(id, true, withNote(command.output, LEFT_RUNNING));
  }

  private finish(toolCallId: string, isDone: boolean, text: string): void {
    this.commands.delete(toolCallId);
    this.patches.delete(toolCallId);
    this.client.update({
      ...{ sessionUpdate: "tool_call_update", toolCallId, status: isDone ? "completed" : "failed" },
      content: [{ type: "content", content: { type: "text", text } }],
    });
  }

  private say(message: string, words: string): void {
    const text = this.spoken === null || this.spoken === message ? words : `\n\n${words}`;
    this.spoken = message;
    this.client.update({ sessionUpdate: "agent_message_chunk", content: { type: "text", text } });
  }

  private think(text: string): void {
    this.client.update({ sessionUpdate: "agent_thought_chunk", content: { type: "text", text } });
  }

  private async patchCall(toolCallId: string): Promise<ToolCallUpdate> {
    const changes = this.patches.get(toolCallId);
    if (!changes) throw new Error("It has not said what the patch changes.");
    const content = await Promise.all(changes.map((change) => this.diffsOf(change)));
    return { toolCallId, kind: "edit", content: content.flat() };
  }

  /** A move is a deletion and a new file, so that both paths are judged. */
  private async diffsOf({ path, kind, diff }: FileChange): Promise<ToolCallContent[]> {
    if (kind.type === "add") return [{ type: "diff", path, oldText: null, newText: diff }];
    if (kind.type === "delete") return [{ type: "diff", path, oldText: diff, newText: "" }];
    if (!kind.move_path)
      return [{ type: "diff", path, oldText: sideOf(diff, "-"), newText: sideOf(diff, "+") }];
    const oldText = String(await runScript(this.setting.sandbox.control, 'cat -- "$1"', { args: [path] }));
    const newText = applyPatch(oldText, diff.slice(0, diff.lastIndexOf("\n\nMoved to: ")));
    if (newText === false) throw new Error("The file has changed since the patch was made.");
    return [
      { type: "diff", path, oldText, newText: "" },
      { type: "diff", path: kind.move_path, oldText: null, newText },
    ];
  }
}

function callOf(item: Exclude<Item, { type: "agentMessage" }>): ToolCall {
  const { id: toolCallId } = item;
  switch (item.type) {
    case "commandExecution":
      return commandCall(toolCallId, item);
    case "fileChange":
      return {
        toolCallId,
        kind: "edit",
        title: "apply_patch",
        locations: item.changes.map(({ path }) => ({ path })),
      };
    case "mcpToolCall":
      return { toolCallId, kind: "other", title: `mcp__${item.server}__${item.tool}` };
    case "imageView":
      return { toolCallId, kind: "read", title: "view_image", locations: [{ path: item.path }] };
  }
}

function commandCall(toolCallId: string, { command: line, cwd }: { command: string; cwd: string }): ToolCall {
  const command = scriptOf(line);
  return { toolCallId, kind: "execute", title: command, rawInput: { command, cwd } };
}

/** Codex gives its shell's arguments, quoted and joined: `/bin/bash -c 'npm test'`. */
function scriptOf(line: string): string {
  const wrapper = SHELL_WRAPPER.exec(line)?.[0];
  if (!wrapper) return line;
  const word = line.slice(wrapper.length);
  const parts = [...word.matchAll(WORD_PART)];
  if (parts.map(([whole]) => whole).join("") !== word) return line;
  return parts
    .map(
      ([, single, double, escaped, bare]) =>
        single ?? double?.replace(/\\([$`"\\])/g, "$1") ?? escaped ?? bare,
    )
    .join("");
}

/** The lines of a file's hunks before or after the change, with a mark for what lies between two. */
function sideOf(diff: string, sign: "-" | "+"): string {
  const lines = diff.split("\n").slice(1);
  return lines
    .flatMap((line) =>
      line.startsWith("@@") ? "..." : line[0] === " " || line[0] === sign ? line.slice(1) : [],
    )
    .join("\n");
}

function withNote(output: string, note: string): string {
  return note && output ? `${output.trimEnd()}\n${note}` : output + note;
}
