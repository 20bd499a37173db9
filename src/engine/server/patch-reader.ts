import type { Params, Results } from "../../protocol/commands.ts";
import { wholePatch } from "../services/git/patch.ts";
import { readableTrees } from "../services/git/filter-records.ts";
import type { Store } from "../services/git/store.ts";

const PAGE_BYTES = 2 ** 20;

/** Gives one client a patch of any size, a page at a time. git waits between pages, so the engine holds only one. */
export class PatchReader {
  #open: { range: string; offset: number; pieces: AsyncGenerator<string, void> } | undefined;

  constructor(gone: AbortSignal) {
    gone.addEventListener("abort", () => void this.#open?.pieces.return());
  }

  async read(store: Store, { base, commit, offset }: Params<"task.patch">): Promise<Results["task.patch"]> {
    const range = `${store.folder} ${base} ${commit}`;
    const last = this.#open;
    // A client that has connected again asks for a page in the middle.
    const goesOn = last?.range === range && last.offset === offset;
    if (!goesOn) void last?.pieces.return();
    const open = goesOn
      ? last
      : { range, offset: 0, pieces: wholePatch(store, ...(await readableTrees(store, base, commit))) };
    this.#open = open;
    let [page, isLast] = ["", false];
    try {
      while (page.length < PAGE_BYTES && !isLast) {
        const { value: piece = "", done } = (await open.pieces.next()) as { value?: string; done: boolean };
        page += piece.slice(Math.max(0, offset - open.offset));
        open.offset += piece.length;
        isLast = done;
      }
    } catch (error) {
      this.#open = undefined;
      throw error;
    }
    return {
      base64: Buffer.from(page, "latin1").toString("base64"),
      nextOffset: isLast ? null : open.offset,
    };
  }
}
