import type { Node } from "web-tree-sitter";
import { each, field, nameOf, type Rules, signatureOf, typeOf, valueOf } from "../collector.ts";
import { EVERYTHING } from "../facts.ts";

const namesOf = (node: Node): string[] => node.childrenForFieldName("name").map(({ text }) => text);

export const GO: Rules = {
  // The files of a package see each other's names.
  package_clause: (_node, file) => file.import(EVERYTHING, "."),
  import_spec(node, file) {
    const module = field(node, "path")?.text.slice(1, -1);
    const local = nameOf(node) ?? module?.replace(/\/v\d+$/, "").replace(/.*\//, "");
    file.import(local === "." ? EVERYTHING : local, module);
  },
  ...each(["function_declaration", "method_declaration", "method_elem"], (node, file) =>
    file.define(node, nameOf(node), "function", {
      owner: typeOf(field(field(node, "receiver")?.firstNamedChild, "type")),
      ...signatureOf(node, "result"),
    }),
  ),
  ...each(["type_spec", "type_alias"], (node, file) => {
    const members = field(node, "type")?.descendantsOfType(["field_declaration", "type_elem"]) ?? [];
    const embedded = members.filter((member) => !nameOf(member));
    const bases = embedded.flatMap((member) => typeOf(field(member, "type") ?? member) ?? []);
    file.define(node, nameOf(node), "type", { bases });
  }),
  ...each(["field_declaration", "var_spec", "const_spec"], (node, file) => {
    const type = typeOf(field(node, "type")) ?? valueOf(field(node, "value"));
    for (const name of namesOf(node)) file.declare(node, name, type);
  }),
  parameter_declaration(node, file) {
    for (const name of namesOf(node)) file.bind(name, typeOf(field(node, "type")));
  },
  ...each(["short_var_declaration", "range_clause"], (node, file) => {
    const type = node.type === "range_clause" ? undefined : valueOf(field(node, "right")?.firstNamedChild);
    field(node, "left")?.namedChildren.forEach(({ text }, at) =>
      file.bind(text, at === 0 ? type : undefined),
    );
  }),
  func_literal: (node, file) => file.open(node),
  call_expression: (node, file) => file.call(node, field(node, "function")),
  ...each(["type_identifier", "qualified_type"], (node, file) => file.mention(node)),
};
