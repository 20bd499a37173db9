import type { CustomCommand } from "../protocol/habits.ts";
import type { Draft } from "./input/draft.ts";
import type { Action, CockpitState } from "./store.ts";

export interface Field {
  name: string;
  label: string;
  initial: string;
  placeholder?: string;
  /** Makes the field a choice. */
  options?: { value: string; meaning: string }[];
  /** Words for an agent have a history and complete `@file`. A secret is not shown. */
  kind?: "words" | "secret";
  /** A dropped or pasted image goes with the words. */
  takesImages?: boolean;
}

export interface Form {
  kind: "form";
  /** Names the drafts, which outlive the form until they are sent. */
  id: string;
  title: string;
  fields: (state: CockpitState) => Field[];
  submit: (values: Record<string, string>) => Promise<void> | void;
  focus: number;
  sending: boolean;
  /** What `@` completes from, and which of the matches is marked. */
  files: string[];
  /** What `/` completes from. */
  commands?: CustomCommand[];
  suggestion: number;
}

/** What a field holds. It outlives its form until it is sent. */
export interface Entry extends Draft {
  kind: Field["kind"];
  /** How far back in the history the person has gone, and what they had typed before that. */
  recalled?: { steps: number; typed: string };
}

export interface Confirmation {
  kind: "confirmation";
  title: string;
  text: string;
  /** A yes before this moment does not count. */
  notBefore?: number;
  proceed: () => Promise<void>;
}

export interface Choice {
  label: string;
  note: string;
  /** Typed in full, one of these puts the choice first. So does its label. */
  names: string[];
  /** The id of the task that it opens. */
  task?: string;
  /** It is offered only for one of its names. */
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

/** What takes the keys until it is closed. */
export type Dialog = Form | Confirmation | Picker;
