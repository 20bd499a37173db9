// C and C++.
import type { Node } from "web-tree-sitter";
import { each, field, nameOf, type Rules, signatureOf, typeOf, typesOf, valueOf } from "../collector.ts";
import { EVERYTHING } from "../facts.ts";

/** The name inside a declarator, under its pointers, brackets and parameters. */
function declared(declarator: Node | null): { name?: string; isFunction: boolean } {
  let isFunction = false;
  for (let node = declarator; node; node = field(node, "declarator") ?? node.lastNamedChild) {
    if (!node.type.endsWith("declarator")) return { name: node.text, isFunction };
    // Brackets inside the parameters make it a pointer to a function.
    if (node.type === "function_declarator") isFunction = true;
    if (node.type === "parenthesized_declarator") isFunction = false;
  }
  return { isFunction };
}

export const C: Rules = {
  preproc_include: (node, file) => file.import(EVERYTHING, field(node, "path")?.text.slice(1, -1)),
  preproc_function_def: (node, file) => file.define(node, nameOf(node), "function"),
  function_definition(node, file) {
    const route = declared(field(node, "declarator")).name?.replace(/<.*>/s, "").split("::") ?? [];
    file.define(node, route.pop(), "function", { ...signatureOf(node, "type"), owner: route.pop() });
  },
  ...each(["struct_specifier", "class_specifier", "union_specifier", "enum_specifier"], (node, file) => {
    const body = field(node, "body");
    const clause = node.namedChildren.find(({ type }) => type === "base_class_clause");
    const bases = clause?.namedChildren.filter(({ type }) => type !== "access_specifier") ?? [];
    if (body) file.define(node, nameOf(node), "class", { body, bases: typesOf(bases) });
  }),
  ...each(["type_definition", "alias_declaration"], (node, file) =>
    file.define(node, nameOf(node) ?? declared(field(node, "declarator")).name, "type", {
      type: typeOf(field(field(node, "type"), "name") ?? field(node, "type")),
    }),
  ),
  ...each(["declaration", "field_declaration", "parameter_declaration"], (node, file) => {
    const written = typeOf(field(node, "type"));
    for (const declarator of node.childrenForFieldName("declarator")) {
      const { name, isFunction } = declared(declarator);
      const type = written === "auto" ? valueOf(field(declarator, "value")) : written;
      // A prototype defines nothing, and its parameters name nothing.
      if (isFunction) file.open(node);
      else if (node.type === "parameter_declaration") file.bind(name, type);
      else file.declare(node, name, type);
    }
  }),
  lambda_expression: (node, file) => file.open(node),
  call_expression: (node, file) => file.call(node, field(node, "function")),
  new_expression: (node, file) => file.call(node, field(node, "type")),
  type_identifier: (node, file) => file.mention(node),
};
