"""Finds the links, paths and names in the Markdown pages that point to nothing."""

import os
import re
from pathlib import Path

from markdown_it import MarkdownIt

INDEX = "docs/README.md"
# Its table says which folder each short form, such as `hostd/`, stands for.
SHORT_FORMS = "docs/internals/architecture.md"
# Pages on which a capitalised word in backticks is a name in our code.
ABOUT_CODE = ("CONTRIBUTING.md", "docs/internals/")
NOT_OUR_PATHS = {
    # Files of an imagined project, which the guides use as examples.
    *("bill.py", "test_bill.py", "settings.py", "local_settings.py"),
    # Kubernetes' Deployments.
    *("deploy/moothall-directory", "deploy/moothall-relay"),
}

_NOT_OURS = {"build", "node_modules", "stored", "__pycache__"}
_TOP = r"(?:\.ci|bench|clients|deploy|docs|examples|helm|lib|proto|requirements|services|tests)"
_SOURCE = (".py", ".ts", ".tsx", ".proto", ".sh")
_NAME = r"[A-Z][a-z]\w*(?:\.\w+)?(?:\(\))?|[a-z_]\w*\(\)"
_DEFINITION = re.compile(
    r"\b(?:class|def|message|enum|rpc|function|interface|type|const) (\w+)"
    r"|^\s*(?:self\.)?(\w+)(?::| =) ",
    re.MULTILINE,
)


class Docs:
    """A repository's pages. Each check yields a file, and the thing in it that is wrong."""

    CHECKS = (
        "broken_links",
        "pages_missing_from_the_index",
        "missing_paths",
        "missing_names",
        "missing_pages_named_in_code",
    )

    def __init__(self, root):
        self.root = root.resolve()
        self.texts = dict(sorted(_read_files(self.root)))
        parser = MarkdownIt("commonmark").enable("table")
        self.pages = {
            name: parser.parse(text) for name, text in self.texts.items() if name.endswith(".md")
        }
        rows = re.findall(r"(?m)^\| `(\w+)/` \| `([\w/]+)` \|", self.texts[SHORT_FORMS])
        self.short_forms = dict(rows)

    def broken_links(self):
        for page in self.pages:
            for link, target, anchor in self._links(page):
                if not (self.root / target).exists() or (
                    anchor and anchor not in _anchors(self.pages.get(target, ()))
                ):
                    yield page, link

    def pages_missing_from_the_index(self):
        listed = {INDEX, *(target for _, target, _ in self._links(INDEX))}
        for page in self.pages:
            if page.startswith("docs/") and page not in listed:
                yield INDEX, page

    def missing_paths(self):
        for page, tokens in self.pages.items():
            for token in _flat(tokens):
                if token.type not in ("code_inline", "fence"):
                    continue
                for word in token.content.split():
                    if self._is_path(word, token.content) and not self._find(word):
                        yield page, word
                for module in re.findall(
                    r" -m ((?:bench|formats|simulation)[\w.]*)", token.content
                ):
                    path = module.replace(".", "/")
                    if not any(
                        self._find(x + path + y) for x in ("", "tests/") for y in ("", ".py")
                    ):
                        yield page, module

    def missing_names(self):
        """A name must be in the file that follows it, as in "`Card` in `cards.py`", or in any."""
        defined = {
            name: {each or other for each, other in _DEFINITION.findall(text)}
            for name, text in self.texts.items()
            if name.endswith(_SOURCE)
        }
        placed = re.compile(
            rf"`({_NAME}|\w+(?=`(?:\s+in\s+|\s+\()`))`(?:(?:\s+in\s+|\s+\()`(\S+?)`)?"
        )
        for page in self.pages:
            for name, path in placed.findall(self.texts[page]):
                if path.endswith(_SOURCE):
                    candidates = [defined.get(self._find(path), set())]
                elif page.startswith(ABOUT_CODE) and re.fullmatch(_NAME, name):
                    candidates = defined.values()
                else:
                    continue
                parts = set(name.removesuffix("()").split("."))
                if not any(parts <= each for each in candidates):
                    yield page, name

    def missing_pages_named_in_code(self):
        for name, text in self.texts.items():
            if name not in self.pages and name != "tests/system/test_docs.py":
                for page in re.findall(r"(?<![\w/])docs/[\w/-]{3,}\.md", text):
                    if page not in self.pages:
                        yield name, page

    def _links(self, page):
        """Each relative link, with the path from the top and the anchor that it leads to."""
        for token in _flat(self.pages[page]):
            links = [token.attrs[each] for each in ("href", "src") if each in token.attrs]
            if token.type.startswith("html_"):
                links = re.findall(r'(?:href|src)="([^"]+)"', token.content)
            for link in links:
                if not re.match(r"\w+:", link):
                    path, _, anchor = link.partition("#")
                    yield link, os.path.normpath(Path(page).parent / path) if path else page, anchor

    def _is_path(self, word, around):
        if word in NOT_OUR_PATHS or not re.fullmatch(r"[\w./-]+", word):
            return False
        first, _, rest = word.partition("/")
        is_source = word == around and word.endswith(_SOURCE)
        is_folder = first in self.short_forms and rest.endswith("/")
        return is_source or is_folder or bool(re.match(rf"{_TOP}/", word))

    def _find(self, path):
        """The path from the top, if it exists as it is written or as a short form."""
        first, _, rest = path.partition("/")
        forms = [path, *([self.short_forms[first] + rest] if first in self.short_forms else [])]
        return next((each for each in forms if (self.root / each).exists()), None)


def _read_files(root):
    for folder, folders, files in os.walk(root):
        folders[:] = [x for x in folders if x == ".ci" or not (x in _NOT_OURS or x[0] == ".")]
        for path in (Path(folder, each) for each in files):
            yield path.relative_to(root).as_posix(), path.read_text("utf-8", errors="replace")


def _flat(tokens):
    for token in tokens:
        yield token
        yield from token.children or ()


def _anchors(tokens):
    """The anchors that GitHub makes of the headings."""
    return {
        re.sub(r"[^\w -]", "", tokens[at + 1].content).lower().replace(" ", "-")
        for at, token in enumerate(tokens)
        if token.type == "heading_open"
    }
