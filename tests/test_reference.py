"""docs/api.md has every public name, and each call that it shows is documented in full."""

import inspect
import re

import pytest
from samples import ROOT

import svymi

# Each entry's name, and the text of its mkdocstrings options.
ENTRIES = dict(
    re.findall(r"^::: svymi\.(\w+)\n((?: .*\n)*)", (ROOT / "docs/api.md").read_text("utf-8"), re.M)
)


def shown_methods(owner, options):
    listed = re.search(r" members: (false|\[.*\])", options)
    hidden = re.search(r"!\^\((.*)\)", options)
    for name, member in inspect.getmembers(owner, callable):
        if name.startswith("_") or (hidden and name in hidden[1].split("|")):
            continue
        if listed and name not in re.findall(r"\w+", listed[1]):
            continue
        if "inherited_members: false" in options and name not in vars(owner):
            continue
        if inspect.ismodule(owner) and getattr(member, "__module__", "") != owner.__name__:
            continue
        yield name, member


def gaps(call, *, takes_arguments=True, needs_example=True):
    text, found = call.__doc__ or "", []
    if takes_arguments:
        signature = inspect.signature(call.__init__ if inspect.isclass(call) else call)
        arguments = re.search(r"Args:\n(.*?)(\n\n|$)", text, re.S)
        described = re.findall(r"^ *\**(\w+):", arguments[1], re.M) if arguments else []
        found += [name for name in signature.parameters if name not in ("self", *described)]
        if not inspect.isclass(call) and signature.return_annotation is not None:
            found += [] if "Returns:" in text else ["Returns"]
    return found + ([] if ">>> " in text or not needs_example else ["Examples"])


def test_the_reference_has_every_public_name():
    assert sorted(ENTRIES) == sorted(svymi.__all__)


@pytest.mark.parametrize("name", ENTRIES)
def test_every_public_call_has_its_arguments_its_result_and_an_example(name):
    entry, options, found = getattr(svymi, name), ENTRIES[name], {}
    # A user never makes a protocol or a result. One example shows all of a contract's methods.
    is_protocol = getattr(entry, "_is_protocol", False)
    is_made_by_users = not is_protocol and "merge_init_into_class: false" not in options
    if callable(entry):
        found[name] = gaps(entry, takes_arguments=is_made_by_users)
    if not inspect.isfunction(entry):
        for method, call in shown_methods(entry, options):
            found[method] = gaps(call, needs_example=not (is_protocol or name == "Predictors"))
    assert {call: lacking for call, lacking in found.items() if lacking} == {}


def test_the_check_notices_each_kind_of_gap():
    def call(described, forgotten) -> int:
        """A summary.

        Args:
            described: It is.
        """

    assert gaps(call) == ["forgotten", "Returns", "Examples"]


def test_the_files_and_names_that_contributors_are_sent_to_exist():
    text, source = (ROOT / "CONTRIBUTING.md").read_text("utf-8"), ROOT / "src" / "svymi"
    paths = re.findall(r"`([\w/]+\.(?:pyi?|md))`", text)
    assert [p for p in paths if not (source / p).exists() and not (ROOT / p).exists()] == []
    cited = re.findall(r"`(\w+)`\s+in\s+`([\w/]+\.py)`", text)
    assert len(cited) > 15
    assert [
        (name, path)
        for name, path in cited
        if not re.search(rf"^(def|class) {name}\b", (source / path).read_text("utf-8"), re.M)
    ] == []
