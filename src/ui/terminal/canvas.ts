import { type Point, type Rect, contains } from "../layout.ts";
import type { Patch } from "./painter.ts";

/** A part of the screen that takes the mouse. */
export interface Zone {
  rect: Rect;
  /** `at` is measured from the zone's corner. */
  click?: (at: Point) => Promise<void> | void;
  wheel?: (rows: number) => Promise<void> | void;
}

/** What components leave to the painter and the mouse. Each is asked afresh for every frame and every click. */
export class Canvas<Moment> {
  readonly #drawings = new Set<(moment: Moment) => Patch[]>();
  readonly #zones = new Set<(moment: Moment) => Zone[]>();

  /** Returns the function that takes the drawing away again. */
  draw(drawing: (moment: Moment) => Patch[]): () => void {
    this.#drawings.add(drawing);
    return () => this.#drawings.delete(drawing);
  }

  sense(zones: (moment: Moment) => Zone[]): () => void {
    this.#zones.add(zones);
    return () => this.#zones.delete(zones);
  }

  patches(moment: Moment): Patch[] {
    return [...this.#drawings].flatMap((drawing) => drawing(moment));
  }

  zonesAt(moment: Moment, point: Point): Zone[] {
    return [...this.#zones].flatMap((zones) => zones(moment)).filter(({ rect }) => contains(rect, point));
  }
}
