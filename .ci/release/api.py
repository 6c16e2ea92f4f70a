"""Lists the public API from rustdoc's JSON, one fact to a line, and compares it with a release's.

usage: api.py FOLDER LISTING     fail unless every line of LISTING is still true
       api.py FOLDER             print the listing, to pin a new release

Items go by their public paths, so moving one behind `pub use` changes nothing. Where an addition
would break a user, one line names the whole set: the variants of an exhaustive enum, the fields of
a struct that a literal can build, and the items that a trait requires.
"""

import json
import sys
from pathlib import Path

CRATES = ("evalkit", "evalkit_providers", "evalkit_macros")

# No user can call `Drop`. The others are the compiler's markers, which change with its version.
IGNORED_TRAITS = {"Drop", "Freeze", "StructuralPartialEq", "TrivialClone", "UnsafeUnpin"}


def tagged(value):
    """An enum as serde writes it: the variant's name, and its content."""
    return (value, None) if isinstance(value, str) else next(iter(value.items()))


def listed(parts, before="", after="", between=", "):
    text = between.join(parts)
    return f"{before}{text}{after}" if text else ""


class Crate:
    def __init__(self, file):
        document = json.loads(file.read_bytes())
        self.index, self.paths = document["index"], document["paths"]
        self.root = self.item(document["root"])

    def item(self, id):
        return self.index[str(id)]

    def origin(self, id):
        """Where an item is defined, which is the same in every crate's JSON."""
        entry = self.paths[str(id)]
        return (*entry["path"], "!" if "macro" in entry["kind"] or "proc" in entry["kind"] else "")


class Api:
    def __init__(self, folder, pinned):
        self.crates = {name: Crate(Path(folder, f"{name}.json")) for name in CRATES}
        self.definitions = {
            crate.origin(id): (crate, item)
            for crate in self.crates.values()
            for id, item in crate.index.items()
            if item["crate_id"] == 0 and id in crate.paths
        }
        self.public = {}
        for name, crate in self.crates.items():
            self.walk(crate, crate.root, name)
        # An item keeps the name that the release listed it by, even if it has gained a shorter one.
        kept = {line.split()[0] for line in pinned if line.split()[1] != "="}
        rank = lambda path: (path not in kept, "prelude" in path, path.count("::"), path)
        self.names = {origin: min(paths, key=rank) for origin, paths in self.public.items()}

    def walk(self, crate, module, path):
        for id in module["inner"]["module"]["items"]:
            item = crate.item(id)
            use = item["inner"].get("use")
            if use and use["is_glob"]:
                self.walk(crate, crate.item(use["id"]), path)
                continue
            origin = crate.origin(use["id"] if use else id)
            home, definition = self.definitions.get(origin, (None, None))
            here = f"{path}::{use['name'] if use else item['name']}"
            if definition and "module" in definition["inner"]:
                self.walk(home, definition, here)
                origin = (here, "module")
            self.public.setdefault(origin, []).append(here + ("!" if origin[-1] == "!" else ""))

    def name(self, origin):
        if origin in self.names:
            return self.names[origin]
        # Other crates move their items too, so their inner modules are left out.
        crate, *modules, name, _ = origin if len(origin) > 2 else (origin[0], "", "")
        if crate in ("std", "core", "alloc"):
            return "::".join(["std", *modules[:1], name])
        return listed(filter(None, [crate.removesuffix("_core"), name]), between="::")

    def lines(self):
        for origin, paths in self.public.items():
            if origin[-1] == "module":
                yield f"{origin[0]} mod"
                continue
            name = self.names[origin] if origin in self.definitions else None
            if name:
                crate, item = self.definitions[origin]
                yield from Writer(self, crate).item(name, item)
            foreign = "::".join(filter(None, [origin[0], origin[-2] if len(origin) > 2 else ""]))
            yield from (f"{path} = {name or foreign}" for path in paths if path != name)
        for crate in self.crates.values():
            for item in crate.index.values():
                if item["crate_id"] == 0 and "impl" in item["inner"]:
                    yield from Writer(self, crate).impl(item["inner"]["impl"])


class Writer:
    """Writes the items of one crate's JSON much as Rust does, without the names of parameters."""

    def __init__(self, api, crate):
        self.api, self.crate = api, crate

    def item(self, path, item):
        kind, it = tagged(item["inner"])
        is_open = "non_exhaustive" in json.dumps(item["attrs"])
        match kind:
            case "struct":
                yield f"{path} struct{self.generics(it['generics'])}"
                yield from self.fields(path, it["kind"], is_open)
            case "enum":
                yield f"{path} enum{self.generics(it['generics'])}"
                variants = [self.crate.item(id) for id in it["variants"]]
                for variant in variants:
                    yield from self.item(f"{path}::{variant['name']}", variant)
                if not is_open and not it["has_stripped_variants"]:
                    yield f"{path} has only the variants {listed(v['name'] for v in variants)}"
            case "variant":
                yield f"{path} variant"
                yield from self.fields(path, it["kind"], is_open)
            case "trait":
                bounds = self.bounds(it["bounds"], ": ")
                yield f"{path} {'unsafe ' * it['is_unsafe']}trait{self.generics(it['generics'])}{bounds}"
                if it["is_dyn_compatible"]:
                    yield f"{path} is dyn compatible"
                members = [self.crate.item(id) for id in it["items"]]
                for member in members:
                    yield from self.item(f"{path}::{member['name']}", member)
                required = sorted(m["name"] for m in members if self.is_required(m))
                yield f"{path} requires only {{{listed(required)}}}"
            case "function":
                header = "".join(f"{word} " for word in ("async", "unsafe") if it["header"][f"is_{word}"])
                parameters, conditions = self.parameters(it["generics"]), self.where(it["generics"])
                yield f"{path} {header}fn{parameters}{self.signature(it['sig'])}{conditions}"
                if it["header"]["is_const"]:
                    yield f"{path} is const"
            case "type_alias" | "assoc_type":
                value = f" = {self.type(it['type'])}" if it["type"] else ""
                bounds = self.bounds(it.get("bounds", []), ": ")
                yield f"{path} type{self.generics(it['generics'])}{bounds}{value}"
            case "constant" | "assoc_const" | "static":
                yield f"{path} {'static' if kind == 'static' else 'const'}: {self.type(it['type'])}"
            case "macro":
                yield f"{path} macro"
            case "proc_macro":
                yield f"{path} {'attribute' if it['kind'] == 'attr' else 'macro'}"
            case _:
                sys.exit(f"error: {path} is a `{kind}`, which this script cannot list yet")

    @staticmethod
    def is_required(member):
        kind, it = tagged(member["inner"])
        return not it[{"function": "has_body", "assoc_type": "type", "assoc_const": "value"}[kind]]

    def fields(self, path, shape, is_open):
        kind, it = tagged(shape)
        ids = it["fields"] if isinstance(it, dict) else it or []
        fields = [self.crate.item(id) for id in ids if id is not None]
        for field in fields:
            yield f"{path}.{field['name']} field: {self.type(field['inner']['struct_field'])}"
        has_private = it["has_stripped_fields"] if isinstance(it, dict) else None in ids
        if not is_open and not has_private:
            names = listed(sorted(field["name"] for field in fields))
            form = "nothing" if it is None else f"({names})" if kind == "tuple" else f"{{{names}}}"
            yield f"{path} is built from {form}"

    def impl(self, it):
        trait = it["trait"]
        if it["blanket_impl"] or it["is_negative"]:
            return
        if trait and self.crate.origin(trait["id"])[-2] in IGNORED_TRAITS:
            return
        # Only what a user can name is a promise.
        named = [trait, it["for"].get("resolved_path")]
        origins = [self.crate.origin(path["id"]) for path in named if path]
        if any(origin[0] in CRATES and origin not in self.api.names for origin in origins):
            return
        owner, generics = self.type(it["for"]), self.generics(it["generics"])
        members = [self.crate.item(id) for id in it["items"]]
        if trait:
            head = f"{owner} implements {self.path(trait)}{listed([generics], ' for all ')}"
            yield head
            for member in members:
                if "assoc_type" in member["inner"]:
                    yield from self.item(f"{head}, with {member['name']}", member)
        else:
            for member in members:
                for line in self.item(f"{owner}::{member['name']}", member):
                    yield line + listed([generics], " for all ")

    def signature(self, it):
        inputs = [("self: " if name == "self" else "") + self.type(ty) for name, ty in it["inputs"]]
        return f"({listed(inputs)}){self.output(it['output'])}"

    def output(self, type):
        return f" -> {self.type(type)}" if type else ""

    def generics(self, it):
        return self.parameters(it) + self.where(it)

    def parameters(self, generics):
        def parameter(name, kind, it):
            if kind == "lifetime":
                return name + listed(it["outlives"], ": ", between=" + ")
            if kind == "const":
                return f"const {name}: {self.type(it['type'])}"
            default = f" = {self.type(it['default'])}" if it["default"] else ""
            return "" if it["is_synthetic"] else name + self.bounds(it["bounds"], ": ") + default

        written = (parameter(it["name"], *tagged(it["kind"])) for it in generics["params"])
        return listed(filter(None, written), "<", ">")

    def where(self, generics):
        def condition(kind, it):
            if kind == "lifetime_predicate":
                return it["lifetime"] + listed(it["outlives"], ": ", between=" + ")
            return self.type(it["type"]) + self.bounds(it["bounds"], ": ")

        return listed(sorted(condition(*tagged(it)) for it in generics["where_predicates"]), " where ")

    def bounds(self, bounds, before):
        def bound(kind, it):
            if kind == "trait_bound":
                return "?" * (it["modifier"] == "maybe") + self.path(it["trait"])
            return it if kind == "outlives" else f"use<{listed(tagged(one)[1] for one in it)}>"

        return listed(sorted(bound(*tagged(it)) for it in bounds), before, between=" + ")

    def path(self, it):
        return self.api.name(self.crate.origin(it["id"])) + self.arguments(it["args"])

    def arguments(self, arguments):
        if not arguments:
            return ""
        kind, it = tagged(arguments)
        if kind == "parenthesized":
            return f"({listed(map(self.type, it['inputs']))}){self.output(it['output'])}"
        parts = [self.term(argument) for argument in it["args"]]
        for constraint in it["constraints"]:
            kind, value = tagged(constraint["binding"])
            value = f" = {self.term(value)}" if kind == "equality" else self.bounds(value, ": ")
            parts.append(constraint["name"] + value)
        return listed(parts, "<", ">")

    def term(self, term):
        kind, it = tagged(term)
        return self.type(it) if kind == "type" else it if kind == "lifetime" else it["expr"]

    def type(self, type):
        kind, it = tagged(type)
        match kind:
            case "resolved_path":
                return self.path(it)
            case "generic" | "primitive":
                return it
            case "borrowed_ref":
                lifetime = f"{it['lifetime']} " if it["lifetime"] else ""
                return f"&{lifetime}{'mut ' * it['is_mutable']}{self.type(it['type'])}"
            case "tuple":
                return f"({listed(map(self.type, it))})"
            case "slice":
                return f"[{self.type(it)}]"
            case "array":
                return f"[{self.type(it['type'])}; {it['len']}]"
            case "impl_trait":
                return self.bounds(it, "impl ")
            case "dyn_trait":
                parts = sorted(self.path(one["trait"]) for one in it["traits"])
                return listed(filter(None, [*parts, it["lifetime"]]), "dyn ", between=" + ")
            case "function_pointer":
                return f"fn{self.signature(it['sig'])}"
            case "qualified_path":
                return f"{self.type(it['self_type'])}::{it['name']}"
        sys.exit(f"error: this script cannot write a type of the kind `{kind}` yet")


def main(folder, listing=None):
    pinned = Path(listing).read_text().splitlines() if listing else []
    today = set(Api(folder, pinned).lines())
    if listing is None:
        print(*sorted(today), sep="\n")
        return
    if not pinned:
        sys.exit(f"error: {listing} is empty")
    added = today.difference(pinned)
    if lost := [line for line in pinned if line not in today]:
        subjects = {line.split()[0] for line in lost}
        instead = [line for line in added if line.split()[0] in subjects]
        changes = [f"- {line}" for line in lost] + [f"+ {line}" for line in instead]
        changes.sort(key=lambda line: line.split()[1])
        sys.exit("\n".join([f"error: the public API breaks with {listing}", *changes]))
    print(f"all {len(pinned)} lines of {listing} hold, and {len(added)} are new")


main(*sys.argv[1:])
