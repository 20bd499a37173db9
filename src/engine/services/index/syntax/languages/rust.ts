import type { Node } from "web-tree-sitter";
import {
  type Collector,
  each,
  field,
  nameOf,
  type Rules,
  signatureOf,
  typeOf,
  typesOf,
  valueOf,
} from "../collector.ts";
import { EVERYTHING } from "../facts.ts";

function use(tree: Node | null, prefix: string[], file: Collector): void {
  if (!tree) return;
  const along = (text?: string): string[] => [...prefix, ...(text?.split("::") ?? [])];
  if (tree.type === "scoped_use_list")
    return use(field(tree, "list"), along(field(tree, "path")?.text), file);
  if (tree.type === "use_list") return tree.namedChildren.forEach((part) => use(part, prefix, file));
  const route = along((tree.type === "use_as_clause" ? field(tree, "path") : tree)?.text);
  if (route.at(-1) === "self") route.pop();
  const name = route.pop();
  if (name === "*") file.import(EVERYTHING, route.join("::"));
  else if (route.length === 0) file.import(field(tree, "alias")?.text ?? name, name);
  else file.import(field(tree, "alias")?.text ?? name, route.join("::"), name);
}

function bindPattern(pattern: Node | null, file: Collector, type?: string): void {
  const names = pattern?.text.replace(/\b(mut|ref)\s/g, "").match(/\b[a-z_]\w*\b(?!::)/g) ?? [];
  for (const name of names) file.bind(name, pattern?.type === "identifier" ? type : undefined);
}

export const RUST: Rules = {
  use_declaration: (node, file) => use(field(node, "argument"), [], file),
  mod_item(node, file) {
    if (field(node, "body")) file.define(node, nameOf(node), "module");
    else file.import(nameOf(node), `self::${nameOf(node) ?? ""}`);
  },
  ...each(["function_item", "function_signature_item"], (node, file) => {
    const trait = file.scopeKind === "members" ? typeOf(field(node.parent?.parent, "trait")) : undefined;
    file.define(node, nameOf(node), "function", { ...signatureOf(node), bases: trait ? [trait] : undefined });
  }),
  macro_definition: (node, file) => file.define(node, nameOf(node), "function"),
  ...each(["struct_item", "enum_item", "union_item", "trait_item", "type_item"], (node, file) =>
    file.define(node, nameOf(node), "type", {
      type: typeOf(field(node, "type")),
      bases: typesOf(field(node, "bounds")?.namedChildren ?? []),
    }),
  ),
  impl_item(node, file) {
    const type = field(node, "type");
    file.open(node, typeOf(type)?.split(".").at(-1) ?? type?.text);
  },
  ...each(["const_item", "static_item", "field_declaration"], (node, file) =>
    file.declare(node, nameOf(node), typeOf(field(node, "type"))),
  ),
  ...each(["parameter", "let_declaration"], (node, file) =>
    bindPattern(field(node, "pattern"), file, typeOf(field(node, "type")) ?? valueOf(field(node, "value"))),
  ),
  ...each(["closure_expression", "for_expression", "match_arm"], (node, file) => {
    file.open(node);
    const pattern = field(node, "pattern");
    bindPattern(field(node, "parameters") ?? pattern?.firstChild ?? pattern, file);
  }),
  call_expression: (node, file) => file.call(node, field(node, "function")),
  macro_invocation: (node, file) => file.call(node, field(node, "macro")),
  // A macro's arguments are not parsed, yet most are expressions: a name before brackets is a call.
  token_tree(node, file) {
    const name = node.previousSibling;
    if (name?.type !== "identifier" || !node.text.startsWith("(")) return;
    let written = name.text;
    for (let joint = name.previousSibling; joint && /^(\.|::)$/.test(joint.text);) {
      written = `${joint.previousSibling?.text ?? ""}.${written}`;
      joint = joint.previousSibling?.previousSibling ?? null;
    }
    file.call(node, name, written);
  },
  type_identifier: (node, file) => file.mention(node),
};
