import fuzzysort from "fuzzysort";
import type { CustomCommand } from "../../protocol/commands/customization.ts";
import { isTaskId, normalized } from "../../protocol/match.ts";
import { commandLine } from "../../protocol/present/reports.ts";
import { type Draft, draftOf, textOf } from "./draft.ts";
import { memoize } from "./memo.ts";
import type { Action, CockpitState } from "./store.ts";

// Forms, confirmations and the palette: their state, and what matches the text that is typed into them.

const MENTION = /(?<=^|\s)@(\S*)$/;
const MAX_SUGGESTIONS = 5;
const MAX_COMMANDS = 9;
const MAX_MENTION_LENGTH = 300;

export interface FieldOption {
  value: string;
  meaning?: string;
}

export interface Field {
  name: string;
  label: string;
  initial?: string;
  placeholder?: string;
  /** Makes the field a choice. */
  options?: FieldOption[];
  /** A message has a history, and completes `@file` and `/command`. A secret is masked. */
  kind?: "message" | "secret";
  takesImages?: boolean;
}

export type SlashCommand = Omit<CustomCommand, "file">;

/** Marks a form for messages to a task. */
export interface Chat {
  task: string;
  /** The seat stays open when a message is sent. */
  isSeat: boolean;
}

export interface Form {
  kind: "form";
  /** The key of its drafts in the store. */
  id: string;
  title: string;
  /** At most `room` styled rows to show above the fields. */
  intro?: (state: CockpitState, width: number, room: number) => string[];
  fields: (state: CockpitState) => Field[];
  submit: (values: Record<string, string>) => Promise<void> | void;
  /** What Enter does, for the footer, if that is not "send". */
  verb?: (state: CockpitState) => string;
  focus: number;
  sending: boolean;
  /** What `@` completes from. */
  files: string[];
  /** What `/` completes from. */
  commands?: CustomCommand[];
  /** Commands that `submit` runs itself, unless one of `commands` has the name. */
  builtIns?: (state: CockpitState) => SlashCommand[];
  /** For the two ends of its lower border, styled and safe. */
  caption?: (state: CockpitState) => [left: string, right: string];
  chat?: Chat;
  /** The index of the highlighted completion. */
  suggestion: number;
}

/** A field's draft. It is kept when its form closes, until it is sent. */
export interface FieldDraft extends Draft {
  kind: Field["kind"];
  /** How far back in the history the person has gone, and what they had typed before that. */
  recalled?: { steps: number; typed: string };
}

export interface Confirmation {
  kind: "confirmation";
  title: string;
  text: string;
  /** A yes before this time is ignored. */
  notBefore?: number;
  proceed: () => Promise<void> | void;
}

export interface Choice {
  label: string;
  note: string;
  /** An exact match of one of these, or of the label, ranks the choice first. */
  names: string[];
  /** The id of the task that it opens. */
  task?: string;
  /** It is listed only for an exact match. */
  hidden?: boolean;
  run: Action;
}

/** A list that narrows as the person types. */
export interface Picker {
  kind: "picker";
  title: string;
  choices: Choice[];
  query: string;
  marked: number;
}

/** A dialog gets all keys until it is closed. */
export type Dialog = Form | Confirmation | Picker;

/** The open form, unless it is being sent. */
export function activeForm({ dialog }: CockpitState): Form | null {
  return dialog?.kind === "form" && !dialog.sending ? dialog : null;
}

export function draftIn(state: CockpitState, form: Form, field: Field): Draft {
  return state.drafts[form.id]?.[field.name] ?? draftOf(field.initial ?? "");
}

/** What the person has typed or chosen in a field. Undefined while it holds what it opened with. */
export function typedIn({ drafts }: CockpitState, form: string, field: string): string | undefined {
  const draft = drafts[form]?.[field];
  return draft && textOf(draft);
}

/** Completions for the `/command` or `@file` at the cursor. */
export function suggestionsIn(state: CockpitState, form: Form): string[] {
  const field = form.fields(state)[form.focus];
  if (field?.kind !== "message" || form.sending) return [];
  const draft = draftIn(state, form, field);
  const custom = form.commands ?? [];
  const builtIns = form.builtIns?.(state).filter(({ name }) => !isCustomCommand(custom, name)) ?? [];
  return [...matchingCommands(draft, [...custom, ...builtIns]), ...matchesOf(form.files)(draft)];
}

/** The engine also finds `/diff` in a folder, as `git:diff`. */
export function isCustomCommand(commands: CustomCommand[], name: string): boolean {
  return commands.some((command) => command.name.split(":").at(-1) === name);
}

/** Tells a command from a file, whose path is relative. */
export function isCommandLine(suggestion: string): boolean {
  return suggestion.startsWith("/");
}

export function withSuggestion(draft: Draft, suggestion: string): Draft {
  if (isCommandLine(suggestion))
    return { ...draft, before: suggestion.slice(0, suggestion.indexOf(" ") + 1) };
  const mention = /\s/.test(suggestion) ? `@${JSON.stringify(suggestion)} ` : `@${suggestion} `;
  return { ...draft, before: draft.before.replace(MENTION, () => mention) };
}

/** A field for words to an agent. */
export function messageField(name: string, label: string, placeholder: string, takesImages = true): Field {
  return { name, label, placeholder, kind: "message", takesImages };
}

/** An exact id or name comes first, then what starts with the query, then what resembles it. */
export function matchingChoices({ choices, query }: Picker): Choice[] {
  const wanted = normalized(query);
  const shown = choices.filter(({ hidden }) => !hidden);
  if (wanted === "") return shown;
  const [id = "", ...rest] = wanted.split(" ");
  const withId = choices.filter(({ task }) => task?.toLowerCase() === id);
  // t1 must never match t12, even when there is no t1.
  const ofTask = shown.filter(({ task }) => task?.toLowerCase().startsWith(id.includes("/") ? id : `${id}/`));
  if (isTaskId(id) && rest.length === 0) return [...new Set([...withId, ...ofTask])];

  const exact = choices.filter(({ label, names }) => [label, ...names].map(normalized).includes(wanted));
  const starts = ({ label }: Choice): number => Number(normalized(label).startsWith(wanted));
  const similar = fuzzysort
    .go(query, withId.length > 0 ? [...withId, ...ofTask] : shown, { key: "label" })
    .map(({ obj }) => obj)
    .sort((a, b) => starts(b) - starts(a));
  return [...new Set([...exact, ...similar])];
}

function matchingFiles({ before }: Draft, files: string[]): string[] {
  const typed = MENTION.exec(before.slice(-MAX_MENTION_LENGTH))?.[1];
  if (typed === undefined || files.includes(typed)) return [];
  if (typed === "") return files.slice(0, MAX_SUGGESTIONS);
  const exact = files.filter((file) => file.endsWith(`/${typed}`));
  const similar = fuzzysort.go(typed, files, { limit: MAX_SUGGESTIONS }).map(({ target }) => target);
  return [...new Set([...exact, ...similar])].slice(0, MAX_SUGGESTIONS);
}

function matchingCommands({ before }: Draft, commands: SlashCommand[]): string[] {
  const typed = /^\/([^\s/]*)$/.exec(before)?.[1];
  if (typed === undefined) return [];
  // One that is typed in full and takes nothing more is ready to be sent.
  if (commands.some(({ name, hint }) => name === typed && hint === "")) return [];
  const similar =
    typed === "" ? commands : fuzzysort.go(typed, commands, { key: "name" }).map(({ obj }) => obj);
  const exact = commands.filter(({ name }) => name === typed);
  return [...new Set([...exact, ...similar])].slice(0, MAX_COMMANDS).map(commandLine);
}

const matchesOf = memoize((files: string[]) => memoize((draft: Draft) => matchingFiles(draft, files)));
