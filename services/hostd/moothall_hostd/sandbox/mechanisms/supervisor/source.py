"""The supervisor as one text for `python -c`, so that a command cannot edit what will run."""

from pathlib import Path

_IN_ORDER = ("calls", "attributes", "table", "loopback", "unix", "answers", "main")
_LOADER = """import sys
for name, text in {sources!r}.items():
    module = sys.modules[name] = type(sys)(name)
    exec(compile(text, name, "exec"), vars(module))
module.main()
"""

SUPERVISOR = _LOADER.format(
    sources={
        f"{__package__}.{name}": Path(__file__).with_name(f"{name}.py").read_text(encoding="utf-8")
        for name in _IN_ORDER
    }
)
