import { z } from "zod";
import type { JournalEvent } from "./events.ts";
import { plural } from "./text.ts";
import { CommitId } from "./values.ts";

// What the journal knows of a person's review of a task's changes: comments, viewed marks and the last look.

/** The two sides of a diff, as `task.diff` names them. */
export const Sides = z.object({ base: CommitId, commit: CommitId });
export type Sides = z.infer<typeof Sides>;

/** A line of a diff. A removed line is on the `old` side, and has its number there. */
export const DiffLine = z.object({
  path: z.string().regex(/^[^\0]+$/, "Name a file."),
  line: z.int("A line is named by its number.").min(1, "Lines are numbered from 1."),
  side: z.enum(["old", "new"]),
});
export type DiffLine = z.infer<typeof DiffLine>;

/** As `diff.files` lists it. */
export const FileVersion = z.object({
  path: DiffLine.shape.path,
  blob: z.string().max(64),
  mode: z.string().max(6),
});
export type FileVersion = z.infer<typeof FileVersion>;

export const ReviewComment = DiffLine.extend({
  /** From 1 in each task, and never used again. */
  id: z.int(),
  /** Null for a comment on the file as a whole. */
  line: DiffLine.shape.line.nullable(),
  /** The commit or tree in which `line` counts. */
  commit: CommitId,
  /** The line's text. */
  quote: z.string(),
  text: z.string(),
  /** `agent` is the second agent. A finding that the person edits becomes theirs. */
  author: z.enum(["person", "agent"]),
});
export type ReviewComment = z.infer<typeof ReviewComment>;

export interface SecondOpinion {
  state: "running" | "finished" | "failed";
  /** The files that it read. */
  commit: string;
  /** How many it left as comments. */
  findings: number;
  /** What it did not read or report, or else its error. May be empty. */
  summary: string;
}

export interface Review {
  /** Those not yet sent or dismissed, oldest first. `changes.comments` says where each is now. */
  comments: ReviewComment[];
  lastCommentId: number;
  /** By path, the version that was marked. See `isViewed`. */
  viewed: Record<string, string>;
  lastLook: Sides | null;
  /** The latest. */
  secondOpinion: SecondOpinion | null;
}

const NO_REVIEW: Review = { comments: [], lastCommentId: 0, viewed: {}, lastLook: null, secondOpinion: null };

export function reviewOf(task: { review?: Review }): Review {
  return task.review ?? NO_REVIEW;
}

/** For one that has finished. */
export function opinionInWords({ findings, summary }: SecondOpinion): string {
  return `The second agent has ${findings > 0 ? plural(findings, "finding") : "no findings"}. ${summary}`.trim();
}

/** A mark holds for the content and the mode that were marked, so it lapses when the file changes. */
export function isViewed({ viewed }: Review, file: FileVersion): boolean {
  return file.path in viewed && viewed[file.path] === markOf(file);
}

function markOf({ mode, blob }: FileVersion): string {
  return `${mode} ${blob}`;
}

export function reduceReview(task: { review?: Review }, event: JournalEvent): { review?: Review } {
  const review = reviewOf(task);
  const changed = reviewChanges(review, event);
  return changed ? { review: { ...review, ...changed } } : {};
}

function reviewChanges(review: Review, event: JournalEvent): Partial<Review> | null {
  const { comments, viewed, secondOpinion } = review;
  switch (event.type) {
    case "comment.added":
      return { comments: [...comments, event.comment], lastCommentId: event.comment.id };
    case "comment.edited":
      return {
        comments: comments.map((comment) =>
          comment.id === event.id ? { ...comment, text: event.text, author: "person" } : comment,
        ),
      };
    case "comments.closed":
      return { comments: comments.filter(({ id }) => !event.ids.includes(id)) };
    case "files.viewed": {
      const marks = new Map(Object.entries(viewed));
      for (const file of event.files) {
        if (event.viewed) marks.set(file.path, markOf(file));
        else marks.delete(file.path);
      }
      return { viewed: Object.fromEntries(marks) };
    }
    case "changes.seen":
      return { lastLook: { base: event.base, commit: event.commit } };
    case "opinion.started":
      return { secondOpinion: { state: "running", commit: event.commit, findings: 0, summary: "" } };
    case "opinion.finished": {
      const state = event.failed ? "failed" : "finished";
      const findings = comments.filter(({ author }) => author === "agent").length;
      return {
        secondOpinion: secondOpinion && { ...secondOpinion, state, findings, summary: event.summary },
      };
    }
    default:
      return null;
  }
}
