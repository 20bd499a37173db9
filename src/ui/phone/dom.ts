import { printable } from "../../protocol/text.ts";

export type Child = Node | string | null | undefined | false;

type Tag = keyof HTMLElementTagNameMap;
type Properties<Name extends Tag> = Partial<
  Omit<HTMLElementTagNameMap[Name], "innerHTML" | "outerHTML" | "style">
>;

/** Makes an element, of these classes or with these properties. A string child is only ever text. */
export function h<Name extends Tag>(
  tag: Name,
  properties: string | Properties<Name> = {},
  ...children: Child[]
): HTMLElementTagNameMap[Name] {
  const element = document.createElement(tag);
  Object.assign(element, typeof properties === "string" ? { className: properties } : properties);
  fill(element, ...children);
  return element;
}

/** Replaces the children. Characters that would hide or reorder text are spelt out. */
export function fill(element: Element, ...children: Child[]): void {
  element.replaceChildren(
    ...children.flatMap((child) =>
      typeof child === "string" ? printable(child.replaceAll("\r\n", "\n")) : child || [],
    ),
  );
}

/** Like `fill`, unless nothing would change, since a new element loses the tap or selection in progress. */
export function refill(element: Element, ...children: Child[]): void {
  const draft = h("div", {}, ...children);
  if (draft.innerHTML !== element.innerHTML) element.replaceChildren(...draft.childNodes);
}

/** Makes these the children, and leaves in place those that already are, with their focus. */
export function arrange(parent: Element, children: Element[]): void {
  for (const child of [...parent.children]) if (!children.includes(child)) child.remove();
  children.forEach((child, index) => {
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index] ?? null);
  });
}
