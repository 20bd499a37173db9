/** The part of turndown that pitwall uses. Its published types need the browser's. */
declare module "turndown" {
  export interface Element {
    textContent: string;
    children: ArrayLike<Element>;
    getAttribute(name: string): string | null;
    closest(selector: string): Element | null;
    querySelector(selector: string): Element | undefined;
  }

  export default class TurndownService {
    constructor(options: { headingStyle: "atx"; bulletListMarker: "-" });
    addRule(
      name: string,
      rule: { filter: string[]; replacement(content: string, node: Element): string },
    ): this;
    turndown(html: string): string;
  }
}

declare module "html-encoding-sniffer" {
  export default function sniffEncoding(
    bytes: Uint8Array,
    options: { xml: boolean; transportLayerEncodingLabel: string | undefined; defaultEncoding: string },
  ): string;
}
